//! Extents, the runs of rows that make up a collection, and how their blocks are loaded.

use std::{ops::Range, sync::Arc};

use flare_coders::Block;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    CollectionId, StoreError,
    cache::CacheKey,
    error::Result,
    holder::{Holder, Kind},
    ipc,
    journal::{ExtentRecord, Space},
    table,
};

/// Where the bytes of one block are.
#[derive(Clone)]
pub(crate) struct Location {
    pub holder: Arc<Holder>,
    /// The offset in a file of blocks, or the number of an SST in a table.
    pub position: u64,
    pub len: u64,
    pub checksum: u64,
}

impl Location {
    fn cache_key(&self) -> CacheKey {
        (self.holder.id, self.position)
    }

    pub fn cache(&self, block: Block, bytes: usize) {
        let memory = &self.holder.disk.memory;
        memory.cache_block(self.cache_key(), block, bytes);
    }

    pub fn evict(&self) {
        self.holder.disk.memory.evict(self.cache_key());
    }

    pub fn cached(&self) -> Option<Block> {
        self.holder.disk.memory.cached_block(self.cache_key())
    }

    /// The block, through the cache.
    fn load(&self) -> Result<Block> {
        if let Some(block) = self.cached() {
            return Ok(block);
        }
        let block = self.read()?;
        let bytes = match self.holder.kind {
            Kind::Table => block.to_record_batch().get_array_memory_size(),
            _ => self.len as usize,
        };
        self.cache(block.clone(), bytes);
        Ok(block)
    }

    /// The block, from disk and checked.
    pub fn read(&self) -> Result<Block> {
        let holder = &self.holder;
        let (path, bytes) = match holder.kind {
            Kind::Journal => {
                let bytes = holder.disk.journal.get(&Space::Block.key(&[holder.id]))?;
                (holder.path(), bytes.unwrap_or_default())
            }
            Kind::Blocks | Kind::Spill => (holder.path(), holder.read_at(self.position, self.len)?),
            Kind::Table => table::read_sst(&holder.path(), self.position)?,
        };
        if xxh3_64(&bytes) != self.checksum {
            let cause = match holder.kind {
                Kind::Table => "it fails its checksum".to_owned(),
                _ => format!("the block at byte {} fails its checksum", self.position),
            };
            return Err(StoreError::corrupt(&path, cause));
        }
        match holder.kind {
            Kind::Table => table::decode_sst(bytes),
            _ => ipc::decode(bytes),
        }
        .map_err(|cause| StoreError::corrupt(&path, cause))
    }
}

/// Consecutive rows of a collection that lie in one block. Linked collections share the block.
#[derive(Clone)]
pub(crate) struct Extent {
    pub first_row: u64,
    pub rows: u64,
    /// The rows of the block that come before these.
    pub skip: u64,
    pub bytes: u64,
    pub min_timestamp: i64,
    pub location: Location,
}

impl Extent {
    pub fn end_row(&self) -> u64 {
        self.first_row + self.rows
    }

    /// The parts of `extents` that hold `rows`. A part of an extent gets its share of the bytes and
    /// keeps its minimum timestamp, a safe bound, which spares reading the block.
    pub fn cut(extents: &[Self], rows: Range<u64>) -> Vec<Self> {
        if rows.is_empty() {
            return Vec::new();
        }
        let first = extents.partition_point(|extent| extent.end_row() <= rows.start);
        let last = extents.partition_point(|extent| extent.first_row < rows.end);
        let cut = |extent: &Self| {
            let first_row = extent.first_row.max(rows.start);
            let rows = extent.end_row().min(rows.end) - first_row;
            Self {
                first_row,
                rows,
                skip: extent.skip + (first_row - extent.first_row),
                bytes: (u128::from(extent.bytes) * u128::from(rows) / u128::from(extent.rows))
                    as u64,
                ..extent.clone()
            }
        };
        extents[first..last].iter().map(cut).collect()
    }

    pub fn load(&self) -> Result<Block> {
        self.slice(self.location.load()?)
    }

    /// Like `load`, but leaves the cache alone.
    pub fn read(&self) -> Result<Block> {
        self.slice(self.location.read()?)
    }

    fn slice(&self, block: Block) -> Result<Block> {
        let rows = self.skip as usize..(self.skip + self.rows) as usize;
        if rows.end > block.len() {
            let path = self.location.holder.path();
            return Err(StoreError::corrupt(&path, "a block lacks rows"));
        }
        Ok(block.slice(rows))
    }

    pub fn key(&self, collection: CollectionId) -> Vec<u8> {
        Space::Extent.key(&[collection.0, self.first_row])
    }

    pub fn to_record(&self, collection: CollectionId) -> ExtentRecord {
        ExtentRecord {
            collection: collection.0,
            first_row: self.first_row,
            rows: self.rows,
            skip: self.skip,
            bytes: self.bytes,
            min_timestamp: self.min_timestamp,
            kind: self.location.holder.kind.into(),
            holder: self.location.holder.id,
            position: self.location.position,
            len: self.location.len,
            checksum: self.location.checksum,
        }
    }

    pub fn from_record(record: &ExtentRecord, holder: Arc<Holder>) -> Self {
        Self {
            first_row: record.first_row,
            rows: record.rows,
            skip: record.skip,
            bytes: record.bytes,
            min_timestamp: record.min_timestamp,
            location: Location {
                holder,
                position: record.position,
                len: record.len,
                checksum: record.checksum,
            },
        }
    }
}
