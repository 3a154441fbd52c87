//! The timers of a stateful DoFn, which fire in strict order for each key.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::alarms::AlarmIndex;
use crate::{Alarms, Clock, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Domain {
    EventTime,
    ProcessingTime,
}

/// What a timer is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Purpose {
    /// One of the user's, by the index of its family and its encoded dynamic tag.
    User { family: usize, tag: Arc<[u8]> },
    /// Ends the window for this key, after every timer of the user's that is set for that time.
    Expiry,
}

/// Setting a timer replaces the one of the same id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimerId {
    pub key: Arc<[u8]>,
    pub window: Arc<[u8]>,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timer {
    pub domain: Domain,
    pub fire_at: Timestamp,
    /// The timestamp of its output, at which it holds the watermark.
    pub hold: Timestamp,
    pub pane: Arc<[u8]>,
}

/// A window and a purpose. Ordered by window first, so that a window's timers are together.
type Name = (Arc<[u8]>, Purpose);

/// Domain, time, whether it is an expiry, and the order of setting.
type Turn = (Domain, Timestamp, bool, u64);

#[derive(Debug, Default)]
struct KeyTimers {
    by_name: BTreeMap<Name, (Turn, Timer)>,
    by_turn: BTreeMap<Turn, Name>,
}

#[derive(Debug)]
pub struct Timers {
    keys: HashMap<Arc<[u8]>, KeyTimers>,
    /// Each key's earliest times. Holds are counted timer by timer.
    alarms: AlarmIndex<Arc<[u8]>>,
    sequence: u64,
}

impl Default for Timers {
    fn default() -> Self {
        Self {
            keys: HashMap::new(),
            alarms: AlarmIndex::new(),
            sequence: 0,
        }
    }
}

impl Timers {
    pub fn contains(&self, id: &TimerId) -> bool {
        let name = (id.window.clone(), id.purpose.clone());
        self.keys
            .get(&id.key)
            .is_some_and(|timers| timers.by_name.contains_key(&name))
    }

    /// Sets the timer, or clears it for `None`.
    pub fn set(&mut self, id: TimerId, timer: Option<Timer>) {
        let timers = self.keys.entry(id.key.clone()).or_default();
        let mut before = timers.alarms();
        let name = (id.window, id.purpose);
        if let Some((turn, old)) = timers.by_name.remove(&name) {
            timers.by_turn.remove(&turn);
            before.hold = old.hold;
        }
        let mut hold = Timestamp::END;
        if let Some(timer) = timer {
            self.sequence += 1;
            let turn = (
                timer.domain,
                timer.fire_at,
                name.1 == Purpose::Expiry,
                self.sequence,
            );
            hold = timer.hold;
            timers.by_turn.insert(turn, name.clone());
            timers.by_name.insert(name, (turn, timer));
        }
        self.alarms.update(
            &id.key,
            before,
            Alarms {
                hold,
                ..timers.alarms()
            },
        );
        if timers.by_name.is_empty() {
            self.keys.remove(&id.key);
        }
    }

    /// The timers that a key has in a window.
    pub fn in_window(&self, key: &Arc<[u8]>, window: &Arc<[u8]>) -> Vec<(TimerId, Timer)> {
        let Some(timers) = self.keys.get(key) else {
            return Vec::new();
        };
        let first = Purpose::User {
            family: 0,
            tag: Arc::default(),
        };
        let found = timers
            .by_name
            .range((window.clone(), first)..=(window.clone(), Purpose::Expiry));
        found
            .map(|(name, (_, timer))| (id_of(key, name), timer.clone()))
            .collect()
    }

    /// At most `limit` timers to fire, and only the first of each key: its callback may set an
    /// earlier one than the next, or clear that. They stay set until the caller clears them.
    pub fn due(&self, clock: Clock, limit: usize) -> Vec<(TimerId, Timer)> {
        let mut seen = HashSet::new();
        let keys = self.alarms.due(clock).filter(|&key| seen.insert(key));
        keys.take(limit)
            .filter_map(|key| {
                let timers = &self.keys[key];
                let event = timers
                    .first(Domain::EventTime)
                    .filter(|(turn, _)| turn.1 < clock.input);
                let processing = timers.first(Domain::ProcessingTime);
                let processing = processing.filter(|(turn, _)| turn.1 <= clock.now);
                // An expiry would discard a processing-time timer whose time has come.
                let (_, name) = match event {
                    Some((&(_, _, false, _), _)) => event,
                    _ => processing.or(event),
                }?;
                Some((id_of(key, name), timers.by_name[name].1.clone()))
            })
            .collect()
    }

    pub fn alarms(&self) -> Alarms {
        self.alarms.earliest()
    }
}

impl KeyTimers {
    fn first(&self, domain: Domain) -> Option<(&Turn, &Name)> {
        let first = self
            .by_turn
            .range((domain, Timestamp::START, false, 0)..)
            .next();
        first.filter(|(turn, _)| turn.0 == domain)
    }

    fn alarms(&self) -> Alarms {
        let time = |domain| {
            self.first(domain)
                .map_or(Timestamp::END, |(turn, _)| turn.1)
        };
        Alarms {
            hold: Timestamp::END,
            event: time(Domain::EventTime),
            processing: time(Domain::ProcessingTime),
        }
    }
}

fn id_of(key: &Arc<[u8]>, (window, purpose): &Name) -> TimerId {
    TimerId {
        key: key.clone(),
        window: window.clone(),
        purpose: purpose.clone(),
    }
}
