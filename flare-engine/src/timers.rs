//! The timers of a stateful DoFn, which fire in strict order for each key.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use slab::Slab;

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

#[derive(Debug)]
struct Key {
    bytes: Arc<[u8]>,
    /// Its earliest times. Holds are counted timer by timer.
    alarms: Alarms,
}

/// Keys are numbered and share the trees: most have a timer or two, and a node has room for many.
#[derive(Debug, Default)]
pub struct Timers {
    numbers: HashMap<Arc<[u8]>, usize>,
    keys: Slab<Key>,
    by_name: BTreeMap<(usize, Name), (Turn, Timer)>,
    by_turn: BTreeMap<(usize, Turn), Name>,
    alarms: AlarmIndex,
    sequence: u64,
}

impl Timers {
    pub fn contains(&self, id: &TimerId) -> bool {
        self.numbers.get(&id.key).is_some_and(|&key| {
            let name = (id.window.clone(), id.purpose.clone());
            self.by_name.contains_key(&(key, name))
        })
    }

    /// Sets the timer, or clears it for `None`.
    pub fn set(&mut self, id: TimerId, timer: Option<Timer>) {
        let key = *self.numbers.entry(id.key).or_insert_with_key(|bytes| {
            self.keys.insert(Key {
                bytes: bytes.clone(),
                alarms: Alarms::NONE,
            })
        });
        let name = (key, (id.window, id.purpose));
        let hold = timer.as_ref().map_or(Timestamp::END, |timer| timer.hold);
        let replaced = match timer {
            Some(timer) => {
                self.sequence += 1;
                let is_expiry = name.1.1 == Purpose::Expiry;
                let turn = (timer.domain, timer.fire_at, is_expiry, self.sequence);
                self.by_turn.insert((key, turn), name.1.clone());
                self.by_name.insert(name, (turn, timer))
            }
            None => self.by_name.remove(&name),
        };
        let mut before = self.keys[key].alarms;
        if let Some((turn, old)) = replaced {
            self.by_turn.remove(&(key, turn));
            before.hold = old.hold;
        }
        let time = |domain| self.first(key, domain).map_or(Timestamp::END, |at| at.0.1);
        let after = Alarms {
            hold: Timestamp::END,
            event: time(Domain::EventTime),
            processing: time(Domain::ProcessingTime),
        };
        self.alarms.update(key, before, Alarms { hold, ..after });
        self.keys[key].alarms = after;
        if after == Alarms::NONE {
            self.numbers.remove(&self.keys.remove(key).bytes);
        }
    }

    /// The timers that a key has in a window.
    pub fn in_window(&self, key: &Arc<[u8]>, window: &Arc<[u8]>) -> Vec<(TimerId, Timer)> {
        let Some(&key) = self.numbers.get(key) else {
            return Vec::new();
        };
        let name = |purpose| (key, (window.clone(), purpose));
        let first = Purpose::User {
            family: 0,
            tag: Arc::default(),
        };
        let found = self.by_name.range(name(first)..=name(Purpose::Expiry));
        found
            .map(|((_, name), (_, timer))| (self.id(key, name), timer.clone()))
            .collect()
    }

    /// At most `limit` timers to fire, and only the first of each key: its callback may set an
    /// earlier one than the next, or clear that. They stay set until the caller clears them.
    pub fn due(&self, clock: Clock, limit: usize) -> Vec<(TimerId, Timer)> {
        let mut seen = HashSet::new();
        let keys = self.alarms.due(clock).filter(|&key| seen.insert(key));
        keys.take(limit)
            .filter_map(|key| {
                let event = self.first(key, Domain::EventTime);
                let event = event.filter(|(turn, _)| turn.1 < clock.input);
                let processing = self.first(key, Domain::ProcessingTime);
                let processing = processing.filter(|(turn, _)| turn.1 <= clock.now);
                // An expiry would discard a processing-time timer whose time has come.
                let (_, name) = match event {
                    Some((_, (_, Purpose::User { .. }))) => event,
                    _ => processing.or(event),
                }?;
                let (_, timer) = &self.by_name[&(key, name.clone())];
                Some((self.id(key, name), timer.clone()))
            })
            .collect()
    }

    /// The due event-time timers that follow `first`, a key's next, without a change of window or
    /// family. A worker that minds what their callbacks set and clear can take them all at once.
    pub fn due_after(
        &self,
        first: &TimerId,
        clock: Clock,
    ) -> impl Iterator<Item = (TimerId, Timer)> {
        let family = |purpose: &Purpose| match purpose {
            Purpose::User { family, .. } => Some(*family),
            Purpose::Expiry => None,
        };
        let name = (first.window.clone(), first.purpose.clone());
        let start = self.numbers.get(&first.key).and_then(|&key| {
            let (turn, _) = self.by_name.get(&(key, name))?;
            (turn.0 == Domain::EventTime && !turn.2).then_some((key, *turn))
        });
        let later = start.into_iter().flat_map(move |start| {
            let due_until = (start.0, (Domain::EventTime, clock.input, false, 0));
            self.by_turn.range(start..due_until.max(start)).skip(1)
        });
        later
            .take_while(move |(_, (window, purpose))| {
                *window == first.window && family(purpose) == family(&first.purpose)
            })
            .map(|(&(key, _), name)| {
                (
                    self.id(key, name),
                    self.by_name[&(key, name.clone())].1.clone(),
                )
            })
    }

    pub fn alarms(&self) -> Alarms {
        self.alarms.earliest()
    }

    fn first(&self, key: usize, domain: Domain) -> Option<(Turn, &Name)> {
        let from = (key, (domain, Timestamp::START, false, 0));
        let (&(owner, turn), name) = self.by_turn.range(from..).next()?;
        (owner == key && turn.0 == domain).then_some((turn, name))
    }

    fn id(&self, key: usize, (window, purpose): &Name) -> TimerId {
        TimerId {
            key: self.keys[key].bytes.clone(),
            window: window.clone(),
            purpose: purpose.clone(),
        }
    }
}
