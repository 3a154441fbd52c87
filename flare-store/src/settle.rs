//! Copies a collection into a table of its own, and proves the copy before anything relies on it.

use std::{slice, sync::Arc, thread};

use flare_coders::Block;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    StoreError,
    disk::{self, Disk},
    error::Result,
    extent::{Extent, Location},
    holder::{Holder, Kind},
    table::{self, TableWriter},
};

/// The Bloom filter that Tonbo puts in every SST.
const SST_OVERHEAD_BYTES: u64 = 1 << 20;
/// The table of a smaller collection would be mostly overhead.
const SMALLEST_BYTES: u64 = 2 * SST_OVERHEAD_BYTES;
/// Each flush adds a list of all SSTs to Tonbo's manifest, which so grows with their square.
const MOST_SSTS: u64 = 512;
/// Tonbo holds several copies of a batch, and never flushes one of over 2 GiB.
const LARGEST_BLOCK_BYTES: u64 = 64 << 20;
/// A batch is one SST. Its size bounds the memory of settling and how soon it yields to a job.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 32 << 10;
/// A batch is in memory as blocks, as Tonbo's input, log frame and sorted copy, and as read back.
const COPIES_OF_BATCH: usize = 6;
/// What Tonbo's indexes take for each row of a batch, however small.
const MEMORY_PER_ROW: usize = 2 << 10;

/// Says between batches whether to go on.
type Proceed<'a> = &'a (dyn Fn() -> Result<bool> + Sync);

/// About the most that a table of these rows would take, or `None` if they belong in their blocks.
pub(crate) fn table_bytes(extents: &[Extent]) -> Option<u64> {
    let bounded = |extent: &Extent| extent.location.len <= LARGEST_BLOCK_BYTES;
    let bytes: u64 = extents.iter().map(|extent| extent.bytes).sum();
    let rows = extents.last()?.end_row();
    let ssts = (rows / BATCH_ROWS as u64).max(bytes / BATCH_BYTES as u64) + 2;
    let suits = bytes >= SMALLEST_BYTES && ssts <= MOST_SSTS && extents.iter().all(bounded);
    suits.then_some(bytes + ssts * SST_OVERHEAD_BYTES)
}

/// Returns the extents of a durable table with the same rows, or `None` if told not to proceed. The
/// table is deleted unless the journal comes to name it.
pub(crate) fn write_table(
    disk: &Arc<Disk>,
    extents: &[Extent],
    proceed: Proceed,
) -> Result<Option<Vec<Extent>>> {
    let holder = Holder::new(disk, Kind::Table, disk.new_id());
    // A thread of its own can give up its priority, and keeps a panic in Tonbo from ending upkeep.
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("store-settle".into());
        let settling = thread.spawn_scoped(scope, || {
            // Only Linux has a priority for each thread. Without it, settling is merely less polite.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(19);
            copy(&holder, extents, proceed)
        });
        let settling = settling.map_err(StoreError::io("start a thread for", &holder.path()))?;
        let panicked = |_| Err(table::failure(&holder.path(), "Tonbo panicked"));
        settling.join().unwrap_or_else(panicked)
    })
}

fn copy(holder: &Arc<Holder>, extents: &[Extent], proceed: Proceed) -> Result<Option<Vec<Extent>>> {
    let path = holder.path();
    let memory = &holder.disk.memory;
    let max_bytes = (memory.limit() / 64).clamp(SMALLEST_BYTES as usize, BATCH_BYTES);
    let total_rows = extents.last().map_or(0, Extent::end_row);
    let mut source = Source {
        extents: extents.iter(),
        rest: None,
    };
    let mut table = TableWriter::create(&path)?;
    let mut settled = Vec::new();
    let mut first_row = 0;
    while first_row < total_rows {
        if !proceed()? {
            return Ok(None);
        }
        // Tonbo keeps its last batch in its log for good, uncompressed. So that batch is one row.
        let max_rows = ((total_rows - first_row - 1) as usize).clamp(1, BATCH_ROWS);
        let batch = source.take(max_rows, max_bytes)?;
        let working_bytes = batch.bytes * COPIES_OF_BATCH + batch.rows * MEMORY_PER_ROW;
        let _memory = memory.reserve("settling", working_bytes);
        settled.push(write_batch(holder, &mut table, first_row, &batch.blocks)?);
        first_row += batch.rows as u64;
    }
    table.finish()?;

    for (path, _) in disk::tree(&path)? {
        disk::sync(&path)?;
    }
    disk::sync(&holder.disk.folder(Kind::Table))?;
    holder.add_bytes(disk::allocated_bytes(&path)?);
    Ok(Some(settled))
}

/// The rows that are still to be copied.
struct Source<'a> {
    extents: slice::Iter<'a, Extent>,
    /// What the last batch left of a block.
    rest: Option<Block>,
}

#[derive(Default)]
struct Batch {
    blocks: Vec<Block>,
    rows: usize,
    /// Counted row by row, because a block's constant columns are written out for Tonbo.
    bytes: usize,
}

impl Source<'_> {
    fn take(&mut self, max_rows: usize, max_bytes: usize) -> Result<Batch> {
        let mut batch = Batch::default();
        let is_full = |batch: &Batch| batch.rows >= max_rows || batch.bytes >= max_bytes;
        while !is_full(&batch)
            && let Some(block) = self.next_block().transpose()?
        {
            let mut taken = block.len();
            for (index, row) in block.rows().enumerate() {
                if is_full(&batch) {
                    taken = index;
                    self.rest = Some(block.slice(index..block.len()));
                    break;
                }
                batch.rows += 1;
                batch.bytes += row.key.len() + row.value.len() + row.window.len() + row.pane.len();
            }
            batch.blocks.push(block.slice(0..taken));
        }
        Ok(batch)
    }

    fn next_block(&mut self) -> Option<Result<Block>> {
        let rest = self.rest.take().map(Ok);
        rest.or_else(|| self.extents.next().map(Extent::read))
    }
}

/// Writes one SST and reads it back the way readers will.
fn write_batch(
    holder: &Arc<Holder>,
    table: &mut TableWriter,
    first_row: u64,
    batch: &[Block],
) -> Result<Extent> {
    let position = table.append(first_row, batch)?;
    let (path, sst) = table::read_sst(&holder.path(), position)?;
    let location = Location {
        holder: holder.clone(),
        position,
        len: sst.len() as u64,
        checksum: xxh3_64(&sst),
    };
    let copy = table::decode_sst(sst).map_err(|cause| StoreError::corrupt(&path, cause))?;
    if !copy.rows().eq(batch.iter().flat_map(Block::rows)) {
        return Err(table::failure(&path, "its rows read back differently"));
    }
    Ok(Extent {
        first_row,
        rows: copy.len() as u64,
        skip: 0,
        bytes: copy.byte_size() as u64,
        min_timestamp: copy.min_timestamp(),
        location,
    })
}
