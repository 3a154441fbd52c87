//! A set of slots on one environment's workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flare_fnapi::Pool;

pub struct WorkerPool {
    pub workers: Arc<Pool>,
    pub slots: usize,
    /// Slots with nothing to run, which running bundles may split for.
    idle_slots: AtomicUsize,
}

impl WorkerPool {
    pub fn new(workers: Arc<Pool>, slots: usize) -> Self {
        Self {
            workers,
            slots,
            idle_slots: AtomicUsize::new(0),
        }
    }

    pub fn set_idle_slots(&self, count: usize) {
        self.idle_slots.store(count, Ordering::Relaxed);
    }

    pub(super) fn has_idle_slot(&self) -> bool {
        self.idle_slots.load(Ordering::Relaxed) > 0
    }
}
