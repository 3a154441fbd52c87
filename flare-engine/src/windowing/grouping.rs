//! GroupByKey as elements arrive: the open windows of many keys, and which need a look next.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use slab::Slab;

use super::window_state::WindowState;
use super::{Pane, Strategy, Window};
use crate::alarms::AlarmIndex;
use crate::{Alarms, Clock, Timestamp};

/// Who merges windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Never,
    /// Overlapping intervals merge as elements arrive.
    Sessions,
    /// The caller asks the SDK about [`Grouping::unmerged`] and calls [`Grouping::handle_merge`].
    Custom,
}

#[derive(Debug)]
struct Entry {
    key: Arc<[u8]>,
    state: WindowState,
    alarms: Alarms,
    changed: bool,
}

/// One bundle is [`Grouping::fire`] for the time that has passed, then its elements, then
/// [`Grouping::fire`] again, all at one [`Clock`].
#[derive(Debug)]
pub struct Grouping {
    strategy: Strategy,
    /// Each key's entries, in the order of their windows.
    keys: HashMap<Arc<[u8]>, VecDeque<usize>>,
    entries: Slab<Entry>,
    changed: Vec<usize>,
    alarms: AlarmIndex<usize>,
    dropped: Dropped,
}

/// Elements that were turned away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Their window had expired.
    pub late: u64,
    /// Their window's trigger had finished.
    pub closed: u64,
}

impl Grouping {
    pub fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            keys: HashMap::new(),
            entries: Slab::new(),
            changed: Vec::new(),
            alarms: AlarmIndex::new(),
            dropped: Dropped::default(),
        }
    }

    /// `value` may come in parts, which are joined. Late elements are dropped only when firing,
    /// since a merge can bring them into a window that is still open.
    pub fn handle_element(
        &mut self,
        key: &[u8],
        window: Window,
        timestamp: Timestamp,
        value: &[&[u8]],
        clock: Clock,
    ) {
        let id = match (self.strategy.merge, &window) {
            (Merge::Sessions, &Window::Interval { start, end }) => {
                self.session(key, start, end, clock)
            }
            _ => self.find_or_open(key, window, clock),
        };
        let state = &mut self.entries[id].state;
        if state.is_closed() {
            self.dropped.closed += 1;
        } else {
            state.add(timestamp, value, &self.strategy, clock);
            self.mark_changed(id);
        }
    }

    /// The keys that have had elements since the last firing, each with all of its windows.
    pub fn unmerged(&self) -> Vec<(Arc<[u8]>, Vec<Window>)> {
        let changed = self.changed.iter().filter_map(|&id| self.entries.get(id));
        let mut keys: Vec<_> = changed.map(|entry| entry.key.clone()).collect();
        keys.sort_unstable();
        keys.dedup();
        let with_windows = |key: Arc<[u8]>| {
            let windows = self.keys[&key].iter().map(|&id| self.window(id).clone());
            let windows = windows.collect();
            (key, windows)
        };
        keys.into_iter().map(with_windows).collect()
    }

    /// Makes one window of `sources`.
    pub fn handle_merge(&mut self, key: &[u8], sources: &[Window], result: Window, clock: Clock) {
        let mut merged = None;
        for window in sources.iter().chain([&result]) {
            if let Some(id) = self.unlist(key, window) {
                merged = Some(self.absorb(merged, id));
            }
        }
        if let Some(id) = merged {
            self.entries[id].state.become_merged(result, clock);
            self.list(id);
            self.mark_changed(id);
        }
    }

    /// Emits every pane that is due, and frees the windows that have expired.
    pub fn fire<E>(
        &mut self,
        clock: Clock,
        mut emit: impl FnMut(Pane) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut ids = std::mem::take(&mut self.changed);
        ids.extend(self.alarms.due(clock));
        for id in ids {
            let Some(entry) = self.entries.get_mut(id) else {
                continue;
            };
            let (state, strategy) = (&mut entry.state, &self.strategy);
            let expired = state.has_expired(strategy, clock);
            if std::mem::take(&mut entry.changed) && expired {
                self.dropped.late += state.count();
            } else {
                state.evaluate(&entry.key, strategy, clock, &mut emit)?;
            }
            // A closed window merges with nothing, so later elements start one of their own.
            if expired || (state.is_closed() && strategy.merge != Merge::Never) {
                self.free(id);
            } else {
                let alarms = state.alarms(strategy, clock);
                self.alarms
                    .update(&id, std::mem::replace(&mut entry.alarms, alarms), alarms);
            }
        }
        Ok(())
    }

    pub fn alarms(&self) -> Alarms {
        self.alarms.earliest()
    }

    pub fn take_dropped(&mut self) -> Dropped {
        std::mem::take(&mut self.dropped)
    }

    pub fn open_windows(&self) -> usize {
        self.entries.len()
    }

    fn window(&self, id: usize) -> &Window {
        &self.entries[id].state.window
    }

    fn mark_changed(&mut self, id: usize) {
        if !std::mem::replace(&mut self.entries[id].changed, true) {
            self.changed.push(id);
        }
    }

    fn find_or_open(&mut self, key: &[u8], window: Window, clock: Clock) -> usize {
        let known = self.keys.get_key_value(key);
        if let Some((_, ids)) = known
            && let Ok(at) = position(ids, &self.entries, &window)
        {
            return ids[at];
        }
        let id = self.entries.insert(Entry {
            key: known.map_or_else(|| key.into(), |(key, _)| key.clone()),
            state: WindowState::new(window, &self.strategy, clock),
            alarms: Alarms::NONE,
            changed: false,
        });
        self.list(id);
        id
    }

    /// The session that `start..end` joins. Sessions never overlap, so growing one in place keeps
    /// them in order; ones that only touch stay apart.
    fn session(&mut self, key: &[u8], start: i64, end: i64, clock: Clock) -> usize {
        let bounds = |id: &usize| match self.entries[*id].state.window {
            Window::Interval { start, end } => (start, end),
            _ => (i64::MAX, i64::MAX),
        };
        let overlap = self.keys.get_mut(key).and_then(|ids| {
            let first = ids.partition_point(|id| bounds(id).1 <= start);
            let last = ids
                .partition_point(|id| bounds(id).0 < end)
                .checked_sub(1)?;
            (first <= last).then_some((ids, first, last))
        });
        let Some((ids, first, last)) = overlap else {
            return self.find_or_open(key, Window::Interval { start, end }, clock);
        };
        let session = Window::Interval {
            start: start.min(bounds(&ids[first]).0),
            end: end.max(bounds(&ids[last]).1),
        };
        let id = ids[first];
        let others: Vec<_> = ids.drain(first + 1..=last).collect();
        for other in others {
            self.absorb(Some(id), other);
        }
        self.entries[id].state.become_merged(session, clock);
        id
    }

    /// Moves the unlisted entry `other` into `survivor`, if there is one yet.
    fn absorb(&mut self, survivor: Option<usize>, other: usize) -> usize {
        let Some(id) = survivor else { return other };
        let entry = self.entries.remove(other);
        self.alarms.update(&other, entry.alarms, Alarms::NONE);
        self.entries[id].state.absorb(entry.state, &self.strategy);
        id
    }

    fn list(&mut self, id: usize) {
        let entry = &self.entries[id];
        let ids = self.keys.entry(entry.key.clone()).or_default();
        let (Ok(at) | Err(at)) = position(ids, &self.entries, &entry.state.window);
        ids.insert(at, id);
    }

    fn unlist(&mut self, key: &[u8], window: &Window) -> Option<usize> {
        let ids = self.keys.get_mut(key)?;
        let id = ids.remove(position(ids, &self.entries, window).ok()?);
        if ids.is_empty() {
            self.keys.remove(key);
        }
        id
    }

    fn free(&mut self, id: usize) {
        let (key, window) = (self.entries[id].key.clone(), self.window(id).clone());
        self.unlist(&key, &window);
        self.alarms
            .update(&id, self.entries.remove(id).alarms, Alarms::NONE);
    }
}

fn position(ids: &VecDeque<usize>, entries: &Slab<Entry>, window: &Window) -> Result<usize, usize> {
    ids.binary_search_by(|&id| entries[id].state.window.cmp(window))
}
