//! Blocks that are written out but that the journal does not name: staged ones and spilled ones.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use flare_coders::{Block, BlockBuilder};
use parking_lot::Mutex;

use crate::{
    CollectionId, Reservation, StoreError,
    disk::Disk,
    error::Result,
    extent::{Extent, Location},
    holder::{Holder, Kind, PAGE_BYTES},
    ipc::{self, Encoded},
    journal::{Batch, Space},
};

/// A block up to this size goes into the journal, so its commit takes one sync and no file.
const SMALL_BLOCK_BYTES: u64 = 32 << 10;
/// A file takes no more blocks once it is this long.
const FILE_BYTES: u64 = 64 << 20;
/// A trimmed collection gives its space back a file at a time.
const TRIMMED_FILE_BYTES: u64 = 8 << 20;

/// Hands out places at the end of a series of files, which writers then fill side by side.
#[derive(Default)]
pub(crate) struct Appender {
    /// Weak, so that a file whose blocks were all abandoned is deleted.
    file_and_end: Mutex<(Weak<Holder>, u64)>,
    trimmed: AtomicBool,
}

impl Appender {
    pub fn use_short_files(&self) {
        self.trimmed.store(true, Relaxed);
    }

    fn allot(&self, disk: &Arc<Disk>, kind: Kind, len: u64) -> (Arc<Holder>, u64) {
        let (file, end) = &mut *self.file_and_end.lock();
        let file_bytes = match self.trimmed.load(Relaxed) {
            true => TRIMMED_FILE_BYTES,
            false => FILE_BYTES,
        };
        let current = (*end < file_bytes).then(|| file.upgrade()).flatten();
        let (holder, position) = match current {
            Some(holder) if holder.is_writable() => (holder, *end),
            _ => (Holder::new(disk, kind, disk.new_id()), 0),
        };
        *file = Arc::downgrade(&holder);
        *end = position + len.next_multiple_of(PAGE_BYTES);
        (holder, position)
    }

    fn append(&self, disk: &Arc<Disk>, kind: Kind, block: Encoding) -> Result<Unnamed> {
        let len = block.encoded.len();
        let (holder, position) = self.allot(disk, kind, len);
        let written = Unnamed {
            location: Location {
                holder,
                position,
                len,
                checksum: block.encoded.checksum(),
            },
            committed: false,
        };
        written.location.holder.write_at(position, &block.encoded)?;
        drop(block.memory);
        written.location.cache(block.block, block.resident_bytes);
        Ok(written)
    }
}

/// A block on its way out, with the memory that its encoded copy takes.
struct Encoding {
    block: Block,
    resident_bytes: usize,
    encoded: Encoded,
    memory: Reservation,
}

impl Encoding {
    fn new(disk: &Disk, block: Block) -> Result<Self> {
        let memory = disk.memory.reserve("staged block", block.byte_size());
        let batch = block.to_record_batch();
        let encoded =
            ipc::encode(&batch).map_err(|cause| StoreError::Encoding(cause.to_string()))?;
        Ok(Self {
            block,
            // A slice keeps all of its parent alive.
            resident_bytes: batch.get_array_memory_size(),
            encoded,
            memory,
        })
    }
}

/// A block in a file, whose space is given back on drop unless it was committed.
struct Unnamed {
    location: Location,
    committed: bool,
}

impl Drop for Unnamed {
    fn drop(&mut self) {
        if !self.committed {
            let Location { position, len, .. } = self.location;
            self.location.evict();
            let end = position + len.next_multiple_of(PAGE_BYTES);
            self.location.holder.discard(position..end);
        }
    }
}

/// A block that waits for a [`Commit`](crate::Commit). Dropped without one, it leaves no trace.
pub struct StagedBlock {
    pub(crate) collection: CollectionId,
    rows: u64,
    bytes: u64,
    min_timestamp: i64,
    payload: Payload,
}

enum Payload {
    Empty,
    Small {
        stream: Vec<u8>,
        checksum: u64,
        _memory: Reservation,
    },
    InFile(Unnamed),
}

impl StagedBlock {
    pub(crate) fn new(
        disk: &Arc<Disk>,
        appender: &Appender,
        collection: CollectionId,
        block: Block,
    ) -> Result<Self> {
        let mut staged = Self {
            collection,
            rows: block.len() as u64,
            bytes: block.byte_size() as u64,
            min_timestamp: block.min_timestamp(),
            payload: Payload::Empty,
        };
        if !block.is_empty() {
            let block = Encoding::new(disk, block)?;
            staged.payload = if block.encoded.len() <= SMALL_BLOCK_BYTES {
                Payload::Small {
                    stream: [block.encoded.head.as_slice(), &block.encoded.body].concat(),
                    checksum: block.encoded.checksum(),
                    _memory: block.memory,
                }
            } else {
                Payload::InFile(appender.append(disk, Kind::Blocks, block)?)
            };
        }
        Ok(staged)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The file that must be synced before the journal names this block.
    pub(crate) fn file(&self) -> Option<&Arc<Holder>> {
        match &self.payload {
            Payload::InFile(written) => Some(&written.location.holder),
            _ => None,
        }
    }

    /// Turns the block into an extent that starts at row 0. A small block is added to `batch`.
    pub(crate) fn commit(self, disk: &Arc<Disk>, batch: &mut Batch) -> Option<Extent> {
        let location = match self.payload {
            Payload::Empty => return None,
            Payload::Small {
                stream, checksum, ..
            } => {
                let holder = Holder::new(disk, Kind::Journal, disk.new_id());
                let len = stream.len() as u64;
                batch.insert(Space::Block.key(&[holder.id]), Some(stream));
                Location {
                    holder,
                    position: 0,
                    len,
                    checksum,
                }
            }
            Payload::InFile(mut written) => {
                written.committed = true;
                written.location.clone()
            }
        };
        location.holder.add_bytes(location.len);
        Some(Extent {
            first_row: 0,
            rows: self.rows,
            skip: 0,
            bytes: self.bytes,
            min_timestamp: self.min_timestamp,
            location,
        })
    }
}

/// A block in scratch space, gone on drop and at the next open.
pub struct SpilledBlock(Option<Unnamed>);

impl SpilledBlock {
    pub(crate) fn new(disk: &Arc<Disk>, appender: &Appender, block: Block) -> Result<Self> {
        if block.is_empty() {
            return Ok(Self(None));
        }
        let written = appender.append(disk, Kind::Spill, Encoding::new(disk, block)?)?;
        Ok(Self(Some(written)))
    }

    pub fn load(&self) -> Result<Block> {
        let Some(Unnamed { location, .. }) = &self.0 else {
            return Ok(BlockBuilder::default().finish());
        };
        // A merge reads each block once, so one that left the cache is not put back.
        location.cached().map_or_else(|| location.read(), Ok)
    }
}
