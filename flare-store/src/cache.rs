//! The block cache: least recently used, with a protected half that a scan cannot flush.

use std::collections::{BTreeMap, HashMap};

use flare_coders::Block;

/// A holder's id, and the block's position in it.
pub(crate) type CacheKey = (u64, u64);

/// One read is what every block gets from its consumer; a second means reuse, as of a side input.
const HITS_TO_PROTECT: u8 = 2;

pub(crate) struct BlockCache {
    capacity: usize,
    entries: HashMap<CacheKey, Entry>,
    probation: Queue,
    protected: Queue,
    uses: u64,
}

struct Entry {
    block: Block,
    bytes: usize,
    hits: u8,
    last_use: u64,
}

#[derive(Default)]
struct Queue {
    by_last_use: BTreeMap<u64, CacheKey>,
    bytes: usize,
}

impl Queue {
    fn oldest(&self) -> Option<CacheKey> {
        self.by_last_use.values().next().copied()
    }
}

impl BlockCache {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            entries: HashMap::new(),
            probation: Queue::default(),
            protected: Queue::default(),
            uses: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.probation.bytes + self.protected.bytes
    }

    pub fn get(&mut self, key: CacheKey) -> Option<Block> {
        let entry = self.take(key)?;
        let block = entry.block.clone();
        let hits = entry.hits.saturating_add(1);
        self.put(key, entry.block, entry.bytes, hits);
        while self.protected.bytes > self.capacity / 2
            && let Some(oldest) = self.protected.oldest()
            && let Some(demoted) = self.take(oldest)
        {
            self.put(oldest, demoted.block, demoted.bytes, 0);
        }
        Some(block)
    }

    /// Caches a block within `room` bytes in all, unless it would crowd out many others.
    pub fn insert(&mut self, key: CacheKey, block: Block, bytes: usize, room: usize) {
        let room = room.min(self.capacity);
        if bytes <= room / 2 && !self.entries.contains_key(&key) {
            self.shrink_to(room - bytes);
            self.put(key, block, bytes, 0);
        }
    }

    pub fn remove(&mut self, key: CacheKey) {
        self.take(key);
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes() > bytes
            && let Some(key) = self.probation.oldest().or(self.protected.oldest())
        {
            self.remove(key);
        }
    }

    fn put(&mut self, key: CacheKey, block: Block, bytes: usize, hits: u8) {
        self.uses += 1;
        let last_use = self.uses;
        let queue = self.queue(hits);
        queue.by_last_use.insert(last_use, key);
        queue.bytes += bytes;
        let entry = Entry {
            block,
            bytes,
            hits,
            last_use,
        };
        self.entries.insert(key, entry);
    }

    fn take(&mut self, key: CacheKey) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        let queue = self.queue(entry.hits);
        queue.by_last_use.remove(&entry.last_use);
        queue.bytes -= entry.bytes;
        Some(entry)
    }

    fn queue(&mut self, hits: u8) -> &mut Queue {
        if hits >= HITS_TO_PROTECT {
            &mut self.protected
        } else {
            &mut self.probation
        }
    }
}

#[cfg(test)]
mod tests {
    use flare_coders::BlockBuilder;

    use super::*;

    fn write_and_read(cache: &mut BlockCache, id: u64, reads: usize) {
        cache.insert((id, 0), BlockBuilder::default().finish(), 10, usize::MAX);
        for _ in 0..reads {
            assert!(cache.get((id, 0)).is_some());
        }
    }

    #[test]
    fn a_scan_does_not_flush_reused_blocks() {
        let mut cache = BlockCache::new(100);
        write_and_read(&mut cache, 0, 2);
        (1..50).for_each(|id| write_and_read(&mut cache, id, 1));
        assert_eq!(cache.bytes(), 100);
        assert!(cache.get((0, 0)).is_some());
        assert!(cache.get((1, 0)).is_none());
    }

    #[test]
    fn reused_blocks_leave_room_for_new_ones() {
        let mut cache = BlockCache::new(100);
        (0..20).for_each(|id| write_and_read(&mut cache, id, 3));
        (20..25).for_each(|id| write_and_read(&mut cache, id, 0));
        assert!((20..25).all(|id| cache.get((id, 0)).is_some()));
    }
}
