//! What stored state asks of time: to hold the watermark, and to be woken.

use std::collections::BTreeSet;

use crate::holds::Holds;
use crate::{Clock, Timestamp};

/// [`Timestamp::END`] stands for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarms {
    /// The output watermark may not pass this.
    pub hold: Timestamp,
    /// Due once the input watermark is past this.
    pub event: Timestamp,
    /// Due once processing time reaches this.
    pub processing: Timestamp,
}

impl Alarms {
    pub const NONE: Self = Self {
        hold: Timestamp::END,
        event: Timestamp::END,
        processing: Timestamp::END,
    };
}

/// The alarms of many numbered owners, such as windows or keys.
#[derive(Debug, Default)]
pub(crate) struct AlarmIndex {
    event: BTreeSet<(Timestamp, usize)>,
    processing: BTreeSet<(Timestamp, usize)>,
    holds: Holds,
}

impl AlarmIndex {
    /// Replaces an owner's alarms.
    pub fn update(&mut self, id: usize, old: Alarms, new: Alarms) {
        let domains = [
            (&mut self.event, old.event, new.event),
            (&mut self.processing, old.processing, new.processing),
        ];
        for (index, old, new) in domains.into_iter().filter(|(_, old, new)| old != new) {
            if old != Timestamp::END {
                index.remove(&(old, id));
            }
            if new != Timestamp::END {
                index.insert((new, id));
            }
        }
        if old.hold != new.hold {
            self.holds.release(old.hold);
            self.holds.add(new.hold);
        }
    }

    /// Earliest first in each domain. An owner that is due in both comes twice.
    pub fn due(&self, clock: Clock) -> impl Iterator<Item = usize> {
        let event = self
            .event
            .iter()
            .take_while(move |(at, _)| *at < clock.input);
        let processing = self
            .processing
            .iter()
            .take_while(move |(at, _)| *at <= clock.now);
        event.chain(processing).map(|(_, id)| *id)
    }

    pub fn earliest(&self) -> Alarms {
        let first =
            |index: &BTreeSet<(Timestamp, usize)>| index.first().map_or(Timestamp::END, |at| at.0);
        Alarms {
            hold: self.holds.earliest(),
            event: first(&self.event),
            processing: first(&self.processing),
        }
    }
}
