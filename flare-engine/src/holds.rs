//! The timestamps that keep a watermark from advancing.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::Timestamp;

#[derive(Debug, Default)]
pub(crate) struct Holds(BTreeMap<Timestamp, usize>);

impl Holds {
    pub fn add(&mut self, at: Timestamp) {
        if at != Timestamp::END {
            *self.0.entry(at).or_default() += 1;
        }
    }

    pub fn release(&mut self, at: Timestamp) {
        if let Entry::Occupied(mut count) = self.0.entry(at) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    pub fn earliest(&self) -> Timestamp {
        self.0.keys().next().copied().unwrap_or(Timestamp::END)
    }
}
