//! Copies a collection into a table of its own, and proves the copy before anything relies on it.

use std::{sync::Arc, thread};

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

/// An SST takes at least 1 MB, so a smaller collection would grow by settling.
const SMALLEST_BYTES: u64 = 2 << 20;
/// Tonbo holds several copies of a batch, and never flushes one of over 2 GiB.
const LARGEST_BLOCK_BYTES: u64 = 64 << 20;
/// A batch is one SST. Its size bounds the memory of settling and how soon it yields to a job.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 256 << 10;
/// A batch is in memory as blocks, as Tonbo's input, log frame and sorted copy, and as read back.
const COPIES_OF_BATCH: usize = 6;

/// Says between batches whether to go on.
type Proceed<'a> = &'a (dyn Fn() -> Result<bool> + Sync);

/// Whether a table is a better place for these rows than their blocks.
pub(crate) fn suits(extents: &[Extent]) -> bool {
    let bounded = |extent: &Extent| extent.location.len <= LARGEST_BLOCK_BYTES;
    let bytes: u64 = extents.iter().map(|extent| extent.bytes).sum();
    bytes >= SMALLEST_BYTES && extents.iter().all(bounded)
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
    let batch_bytes = (memory.limit() / 64).clamp(SMALLEST_BYTES as usize, BATCH_BYTES);
    let mut table = TableWriter::create(&path)?;
    let mut settled: Vec<Extent> = Vec::new();
    let mut blocks = extents.iter().map(Extent::read);
    let mut rest: Option<Block> = None;
    while blocks.len() > 0 || rest.is_some() {
        if !proceed()? {
            return Ok(None);
        }
        let (mut batch, mut rows, mut bytes) = (Vec::new(), 0, 0);
        let has_room = |rows, bytes| rows < BATCH_ROWS && bytes < batch_bytes;
        while has_room(rows, bytes)
            && let Some(block) = rest.take().map(Ok).or_else(|| blocks.next()).transpose()?
        {
            // Counted row by row, because a block's constant columns are written out for Tonbo.
            let mut taken = 0;
            for row in block.rows() {
                if !has_room(rows + taken, bytes) {
                    rest = Some(block.slice(taken..block.len()));
                    break;
                }
                taken += 1;
                bytes += row.key.len() + row.value.len() + row.window.len() + row.pane.len();
            }
            rows += taken;
            batch.push(block.slice(0..taken));
        }
        let _memory = memory.reserve("settling", bytes * COPIES_OF_BATCH);
        let first_row = settled.last().map_or(0, Extent::end_row);
        settled.push(write_batch(holder, &mut table, first_row, &batch)?);
    }
    table.finish()?;

    for (path, _) in disk::tree(&path)? {
        disk::sync(&path)?;
    }
    disk::sync(&holder.disk.folder(Kind::Table))?;
    holder.add_bytes(disk::allocated_bytes(&path)?);
    Ok(Some(settled))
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
