//! GroupByKey as elements arrive: the open windows of many keys, and which need a look next.

use std::collections::HashMap;
use std::sync::Arc;

use slab::Slab;

use super::key_windows::KeyWindows;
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
    keys: HashMap<Arc<[u8]>, KeyWindows>,
    entries: Slab<Entry>,
    changed: Vec<usize>,
    alarms: AlarmIndex,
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
            alarms: AlarmIndex::default(),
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
                self.join_session(key, start, end, clock)
            }
            _ => None,
        };
        let id = id.unwrap_or_else(|| self.find_or_open(key, window, clock));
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
            let windows = self.keys[&key].windows();
            (key, windows)
        };
        keys.into_iter().map(with_windows).collect()
    }

    /// Makes one window of `sources`.
    pub fn handle_merge(&mut self, key: &[u8], sources: &[Window], result: Window, clock: Clock) {
        let Some(windows) = self.keys.get_mut(key) else {
            return;
        };
        // The result goes first: if it is open already, its panes carry on from where they were.
        let all = [&result].into_iter().chain(sources);
        let mut ids = all.filter_map(|window| windows.remove(window));
        let Some(id) = ids.next() else { return };
        for other in ids {
            let other = remove(&mut self.entries, &mut self.alarms, other);
            self.entries[id].state.absorb(other, &self.strategy);
        }
        windows.insert(result.clone(), id);
        let state = &mut self.entries[id].state;
        state.become_merged(result, &self.strategy, clock);
        self.mark_changed(id);
    }

    /// Emits every pane that is due, and frees the windows that have expired.
    pub fn fire<E>(
        &mut self,
        clock: Clock,
        mut emit: impl FnMut(Pane) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut ids = std::mem::take(&mut self.changed);
        // The id of a window that was merged away may since have been given to another.
        ids.retain(|&id| {
            let entry = self.entries.get_mut(id);
            entry.is_some_and(|entry| std::mem::take(&mut entry.changed))
        });
        ids.extend(self.alarms.due(clock));
        for id in ids {
            let Some(entry) = self.entries.get_mut(id) else {
                continue;
            };
            let (state, strategy) = (&mut entry.state, &self.strategy);
            let expired = state.has_expired(strategy, clock);
            if expired && state.is_new() {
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
                    .update(id, std::mem::replace(&mut entry.alarms, alarms), alarms);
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

    fn mark_changed(&mut self, id: usize) {
        if !std::mem::replace(&mut self.entries[id].changed, true) {
            self.changed.push(id);
        }
    }

    fn find_or_open(&mut self, key: &[u8], window: Window, clock: Clock) -> usize {
        let key = match self.keys.get_key_value(key) {
            Some((key, windows)) => match windows.get(&window) {
                Some(id) => return id,
                None => key.clone(),
            },
            None => Arc::from(key),
        };
        let id = self.entries.insert(Entry {
            key: key.clone(),
            state: WindowState::new(window.clone(), &self.strategy, clock),
            alarms: Alarms::NONE,
            changed: false,
        });
        let windows = self.keys.entry(key).or_insert(KeyWindows::AtMostOne(None));
        windows.insert(window, id);
        id
    }

    /// Makes one session of `start..end` and all that it overlaps, if there are any.
    fn join_session(&mut self, key: &[u8], start: i64, end: i64, clock: Clock) -> Option<usize> {
        let windows = self.keys.get_mut(key)?;
        let (mut first, last, id) = windows.last_overlap(start, end)?;
        if first <= start && end <= last {
            return Some(id);
        }
        windows.remove(&self.entries[id].state.window);
        while first > start
            && let Some((from, _, other)) = windows.last_overlap(start, end)
        {
            let other = remove(&mut self.entries, &mut self.alarms, other);
            windows.remove(&other.window);
            self.entries[id].state.absorb(other, &self.strategy);
            first = from;
        }
        let session = Window::Interval {
            start: start.min(first),
            end: end.max(last),
        };
        windows.insert(session.clone(), id);
        let state = &mut self.entries[id].state;
        state.become_merged(session, &self.strategy, clock);
        Some(id)
    }

    fn free(&mut self, id: usize) {
        let Entry { key, state, .. } = &self.entries[id];
        if let Some(windows) = self.keys.get_mut(key) {
            windows.remove(&state.window);
            if windows.is_empty() {
                self.keys.remove(key);
            }
        }
        remove(&mut self.entries, &mut self.alarms, id);
    }
}

fn remove(entries: &mut Slab<Entry>, alarms: &mut AlarmIndex, id: usize) -> WindowState {
    let entry = entries.remove(id);
    alarms.update(id, entry.alarms, Alarms::NONE);
    entry.state
}
