//! The work behind running jobs: deleting files and state, applying retention and starting settles.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::{
    CollectionState, StoreError,
    error::Result,
    extent::Extent,
    retention::{Retained, Verdict},
    settle, state,
    store::Shared,
    writer::Change,
};

/// The wall clock can jump, and a sleeping machine stops timers, so long waits are cut short.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Upkeep {
    state: Mutex<State>,
    changed: Condvar,
    /// Held through a pass, so that no collection is settled twice at once.
    turn: Mutex<()>,
}

#[derive(Default)]
struct State {
    requested: bool,
    activities: usize,
    closed: bool,
    /// Deleting large files is slow, so the writer leaves it to upkeep by handing them over.
    garbage: Vec<Arc<Vec<Extent>>>,
}

impl Upkeep {
    /// Asks for a pass, which will drop `garbage`.
    pub fn request(&self, garbage: Vec<Arc<Vec<Extent>>>) {
        let mut state = self.state.lock();
        state.requested = true;
        state.garbage.extend(garbage);
        self.changed.notify_one();
    }

    /// Has `garbage` dropped without a pass, which would look at every retained collection.
    pub fn discard(&self, garbage: Vec<Arc<Vec<Extent>>>) {
        self.state.lock().garbage.extend(garbage);
        self.changed.notify_one();
    }

    /// Tells the thread to end, without waiting for it.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_one();
    }

    pub fn drop_garbage(&self) {
        let garbage = mem::take(&mut self.state.lock().garbage);
        drop(garbage);
    }

    fn may_settle(&self) -> bool {
        let state = self.state.lock();
        state.activities == 0 && !state.closed
    }

    /// Drops garbage until a pass is due. False once the store is closed.
    fn wait(&self, timeout: Duration) -> bool {
        let due = Instant::now() + timeout;
        loop {
            let mut state = self.state.lock();
            let idle =
                |state: &mut State| !state.requested && !state.closed && state.garbage.is_empty();
            self.changed.wait_while_until(&mut state, idle, due);
            if mem::take(&mut state.requested) || state.closed || Instant::now() >= due {
                return !state.closed;
            }
            drop(state);
            let _turn = self.turn.lock();
            self.drop_garbage();
        }
    }
}

/// Held by each running job. Settling runs only while none is held.
pub struct ActivityGuard(Arc<Upkeep>);

impl ActivityGuard {
    pub(crate) fn new(upkeep: &Arc<Upkeep>) -> Self {
        upkeep.state.lock().activities += 1;
        Self(upkeep.clone())
    }
}

impl Drop for ActivityGuard {
    fn drop(&mut self) {
        self.0.state.lock().activities -= 1;
        self.0.request(Vec::new());
    }
}

pub(crate) fn run(shared: &Shared) {
    loop {
        let turn = shared.upkeep.turn.lock();
        match pass(shared) {
            Ok(()) | Err(StoreError::Closed) => {}
            Err(error) => tracing::warn!("storage upkeep failed: {error}"),
        }
        let next_expiry = verdict(shared).next_expiry.unwrap_or(LONGEST_WAIT);
        drop(turn);
        if !shared.upkeep.wait(next_expiry.min(LONGEST_WAIT)) {
            return;
        }
    }
}

/// Makes a pass on the caller's thread, after any that is under way.
pub(crate) fn run_now(shared: &Shared) -> Result<()> {
    let _turn = shared.upkeep.turn.lock();
    pass(shared)
}

/// Applies retention, then settles until nothing is left or a job starts. A collection that fails to
/// settle stays in its blocks and does not hold up the rest; the first such failure is returned.
fn pass(shared: &Shared) -> Result<()> {
    let mut outcome = state::sweep(shared);
    while let Some(next) = tidy(shared)?.settle.into_iter().next()
        && shared.upkeep.may_settle()
    {
        let proceed = || {
            tidy(shared)?;
            let state = shared.catalog.lock().get(next.id)?.state;
            Ok(state == CollectionState::InBlocks && shared.upkeep.may_settle())
        };
        match settle::write_table(&shared.disk, &next.extents, &proceed) {
            Ok(Some(table)) => {
                shared.writer.send(Change::Settle(next.id, table)).wait()?;
            }
            Ok(None) => {}
            Err(error) => {
                shared.catalog.lock().get_mut(next.id)?.unsettleable = true;
                outcome = outcome.and(Err(error));
            }
        }
    }
    outcome
}

pub(crate) fn verdict(shared: &Shared) -> Verdict {
    let catalog = shared.catalog.lock();
    let (retained, trimmed_bytes) = (Retained::list(&catalog), catalog.total_trimmed_bytes());
    drop(catalog);
    shared
        .retention
        .judge(retained, trimmed_bytes, (shared.clock)())
}

/// Removes what retention no longer keeps, and deletes the files that nothing names.
fn tidy(shared: &Shared) -> Result<Verdict> {
    let mut verdict = verdict(shared);
    if !verdict.remove.is_empty() {
        let remove = Change::Remove(mem::take(&mut verdict.remove));
        shared.writer.send(remove).wait()?;
    }
    shared.upkeep.drop_garbage();
    Ok(verdict)
}
