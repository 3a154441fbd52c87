//! Sorted runs: making one from blocks in memory, and keeping it in the store's scratch space.

use flare_coders::{Block, BlockBuilder, Row};
use flare_store::{SpilledBlock, Store};

use super::Sorter;
use super::order::Ranks;
use crate::execution::error::BundleError;

/// Small, since a merge holds one block of every run.
pub const RUN_BLOCK_BYTES: usize = 256 << 10;

/// A row's ranks, and its index among the rows being sorted.
type Entry = (Ranks, u32);

/// What sorting takes for each row, beyond the row's own bytes.
pub const ROW_OVERHEAD: usize = size_of::<Row>() + size_of::<Entry>();

/// Rows in order, in blocks none of which is empty.
#[derive(Default)]
pub struct Run {
    pub blocks: Vec<SpilledBlock>,
    largest_block: usize,
}

impl Run {
    pub(super) fn largest_block(&self) -> usize {
        self.largest_block
    }
}

pub struct RunWriter<'a> {
    store: &'a Store,
    builder: BlockBuilder,
    run: Run,
}

impl<'a> RunWriter<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            builder: BlockBuilder::default(),
            run: Run::default(),
        }
    }

    pub fn push(&mut self, row: Row) -> Result<(), BundleError> {
        if self.builder.is_full() || self.builder.byte_size() + row.value.len() > RUN_BLOCK_BYTES {
            self.flush()?;
        }
        Ok(self.builder.push(row)?)
    }

    pub fn finish(mut self) -> Result<Run, BundleError> {
        self.flush()?;
        Ok(self.run)
    }

    fn flush(&mut self) -> Result<(), BundleError> {
        if !self.builder.is_empty() {
            let block = self.builder.finish();
            self.run.largest_block = self.run.largest_block.max(block.byte_size());
            self.run.blocks.push(self.store.spill(block)?);
        }
        Ok(())
    }
}

/// Sorts the rows of `blocks` into one run for each partition.
pub fn sort(sorter: Sorter, blocks: &[Block], partitions: usize) -> Result<Vec<Run>, BundleError> {
    let order = sorter.order;
    let mut rows = Vec::with_capacity(blocks.iter().map(Block::len).sum());
    let mut entries: Vec<Vec<Entry>> = vec![Vec::new(); partitions];
    for row in blocks.iter().flat_map(Block::rows) {
        let ranks = order.ranks(&row);
        entries[order.partition(ranks, partitions)].push((ranks, rows.len() as u32));
        rows.push(row);
    }
    let key = |&(ranks, index): &Entry| {
        let row: &Row = &rows[index as usize];
        order.ranked(ranks, row.key, row.window)
    };
    entries
        .into_iter()
        .map(|mut entries| {
            entries.sort_unstable();
            // Only colliding hashes leave rows out of order.
            if !entries.is_sorted_by_key(key) {
                entries.sort_by_key(key);
            }
            let mut writer = RunWriter::new(sorter.store);
            for (_, index) in entries {
                writer.push(rows[index as usize])?;
            }
            writer.finish()
        })
        .collect()
}
