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

/// The alarms of many owners, such as windows or keys.
#[derive(Debug)]
pub(crate) struct AlarmIndex<Id> {
    event: BTreeSet<(Timestamp, Id)>,
    processing: BTreeSet<(Timestamp, Id)>,
    holds: Holds,
}

impl<Id: Clone + Ord> AlarmIndex<Id> {
    pub fn new() -> Self {
        Self {
            event: BTreeSet::new(),
            processing: BTreeSet::new(),
            holds: Holds::default(),
        }
    }

    /// Replaces an owner's alarms.
    pub fn update(&mut self, id: &Id, old: Alarms, new: Alarms) {
        let domains = [
            (&mut self.event, old.event, new.event),
            (&mut self.processing, old.processing, new.processing),
        ];
        for (index, old, new) in domains.into_iter().filter(|(_, old, new)| old != new) {
            if old != Timestamp::END {
                index.remove(&(old, id.clone()));
            }
            if new != Timestamp::END {
                index.insert((new, id.clone()));
            }
        }
        if old.hold != new.hold {
            self.holds.release(old.hold);
            self.holds.add(new.hold);
        }
    }

    /// Earliest first in each domain. An owner that is due in both comes twice.
    pub fn due(&self, clock: Clock) -> impl Iterator<Item = &Id> {
        let event = self
            .event
            .iter()
            .take_while(move |(at, _)| *at < clock.input);
        let processing = self
            .processing
            .iter()
            .take_while(move |(at, _)| *at <= clock.now);
        event.chain(processing).map(|(_, id)| id)
    }

    pub fn earliest(&self) -> Alarms {
        let first =
            |index: &BTreeSet<(Timestamp, Id)>| index.first().map_or(Timestamp::END, |at| at.0);
        Alarms {
            hold: self.holds.earliest(),
            event: first(&self.event),
            processing: first(&self.processing),
        }
    }
}
