//! The one memory budget, which large buffers share with the block cache.

use std::sync::Arc;

use flare_coders::Block;
use parking_lot::Mutex;

use crate::cache::{BlockCache, CacheKey};

/// The operating system caches block files too, so a larger cache would mostly hold second copies.
const MAX_CACHE_BYTES: usize = 64 << 20;

/// Accounts for large buffers. Cached blocks use only what no reservation wants.
#[derive(Clone)]
pub struct MemoryBudget {
    limit: usize,
    ledger: Arc<Mutex<Ledger>>,
}

struct Ledger {
    reserved: usize,
    cache: BlockCache,
}

impl MemoryBudget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let cache = BlockCache::new((limit / 8).min(MAX_CACHE_BYTES));
        let ledger = Arc::new(Mutex::new(Ledger { reserved: 0, cache }));
        Self { limit, ledger }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The bytes that reservations hold now.
    pub fn reserved(&self) -> usize {
        self.ledger.lock().reserved
    }

    /// The bytes that cached blocks hold now.
    pub fn cached(&self) -> usize {
        self.ledger.lock().cache.bytes()
    }

    /// Reserves `bytes` if they fit beside the other reservations, evicting cached blocks for them.
    pub fn try_reserve(&self, name: &'static str, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.reserve(name, 0);
        reservation.try_grow(bytes).then_some(reservation)
    }

    /// Reserves `bytes` even past the limit: for one bounded buffer that progress needs.
    pub fn reserve(&self, name: &'static str, bytes: usize) -> Reservation {
        let granted = self.take(bytes, usize::MAX);
        Reservation {
            budget: self.clone(),
            name,
            size: if granted { bytes } else { 0 },
        }
    }

    fn take(&self, bytes: usize, ceiling: usize) -> bool {
        let mut ledger = self.ledger.lock();
        match ledger.reserved.checked_add(bytes) {
            Some(total) if total <= ceiling => {
                ledger.reserved = total;
                ledger.cache.shrink_to(self.limit.saturating_sub(total));
                true
            }
            _ => false,
        }
    }

    pub(crate) fn cached_block(&self, key: CacheKey) -> Option<Block> {
        self.ledger.lock().cache.get(key)
    }

    /// Offers the cache a block that keeps `bytes` of memory alive.
    pub(crate) fn cache_block(&self, key: CacheKey, block: Block, bytes: usize) {
        let mut ledger = self.ledger.lock();
        let room = self.limit.saturating_sub(ledger.reserved);
        ledger.cache.insert(key, block, bytes, room);
    }

    pub(crate) fn evict(&self, key: CacheKey) {
        self.ledger.lock().cache.remove(key);
    }
}

/// A named share of the budget, freed on drop.
pub struct Reservation {
    budget: MemoryBudget,
    name: &'static str,
    size: usize,
}

impl Reservation {
    pub fn size(&self) -> usize {
        self.size
    }

    /// Adds `bytes` if they fit. When they do not, the caller spills or pushes back.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let granted = self.budget.take(bytes, self.budget.limit);
        if granted {
            self.size += bytes;
        } else {
            tracing::trace!(name = self.name, self.size, bytes, "memory budget is full");
        }
        granted
    }

    /// Gives back `bytes`, or all it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.size);
        self.size -= bytes;
        self.budget.ledger.lock().reserved -= bytes;
    }

    pub fn free(&mut self) {
        self.shrink(self.size);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.free();
    }
}
