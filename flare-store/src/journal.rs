//! The journal, the store's source of truth: its keys and records, on fjall.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode, config::PartitioningPolicy};
use parking_lot::RwLock;
use prost::Message;

use crate::{CollectionId, StoreError, error::Result};

const CACHE_BYTES: u64 = 2 << 20;
const MEMTABLE_BYTES: u64 = 2 << 20;
/// The cache, the memtable that takes writes and one being flushed.
pub(crate) const MEMORY_BYTES: usize = (CACHE_BYTES + 2 * MEMTABLE_BYTES) as usize;
const OPEN_FILES: usize = 32;

/// The first byte of a key says what it names.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Space {
    /// How often the store was opened.
    Epoch = b'e',
    /// Job id → whether it has finished.
    Job = b'j',
    /// Collection id → [`CollectionRecord`].
    Collection = b'c',
    /// Collection id, first row → [`ExtentRecord`].
    Extent = b'x',
    /// Holder id → a small block.
    Block = b'b',
    /// Holder id of a small block that no extent names, kept while a reader may want it.
    Garbage = b'g',
    /// Job id, key → the caller's record.
    Record = b'r',
    /// Job id, collection id, reader → [`ConsumedRecord`].
    Consumed = b'u',
    /// Job id, key → the caller's state.
    State = b's',
}

impl Space {
    pub fn key(self, numbers: &[u64]) -> Vec<u8> {
        let mut key = vec![self as u8];
        key.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
        key
    }

    pub fn job_key(self, job: &str, rest: &[u8]) -> Result<Vec<u8>> {
        let mut key = self.key(&[job.len() as u64]);
        key.extend(job.as_bytes());
        key.extend(rest);
        match key.len() {
            bytes if bytes > usize::from(u16::MAX) => Err(StoreError::TooLong { bytes }),
            _ => Ok(key),
        }
    }
}

pub(crate) fn consumed_key(job: &str, reader: &str, collection: CollectionId) -> Result<Vec<u8>> {
    let rest = [&collection.0.to_be_bytes(), reader.as_bytes()].concat();
    Space::Consumed.job_key(job, &rest)
}

#[derive(Message)]
pub(crate) struct NumberRecord {
    #[prost(uint64, tag = "1")]
    pub number: u64,
}

#[derive(Message)]
pub(crate) struct JobRecord {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bool, tag = "2")]
    pub finished: bool,
}

#[derive(Message)]
pub(crate) struct CollectionRecord {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub job: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(bytes, tag = "4")]
    pub coder: Vec<u8>,
    #[prost(bool, tag = "5")]
    pub keep: bool,
    /// Microseconds since 1970.
    #[prost(uint64, optional, tag = "6")]
    pub released_at: Option<u64>,
    /// The counts as of the release. Before it they are summed from the extents and what was dropped.
    #[prost(uint64, tag = "7")]
    pub rows: u64,
    #[prost(uint64, tag = "8")]
    pub bytes: u64,
    #[prost(bool, tag = "9")]
    pub settled: bool,
    #[prost(bool, tag = "10")]
    pub removed: bool,
    /// What trimming has dropped from its start.
    #[prost(uint64, tag = "11")]
    pub dropped_rows: u64,
    #[prost(uint64, tag = "12")]
    pub dropped_bytes: u64,
}

#[derive(Message)]
pub(crate) struct ExtentRecord {
    #[prost(uint64, tag = "1")]
    pub collection: u64,
    #[prost(uint64, tag = "2")]
    pub first_row: u64,
    #[prost(uint64, tag = "3")]
    pub rows: u64,
    #[prost(uint64, tag = "4")]
    pub skip: u64,
    #[prost(uint64, tag = "5")]
    pub bytes: u64,
    #[prost(sint64, tag = "6")]
    pub min_timestamp: i64,
    #[prost(enumeration = "crate::holder::Kind", tag = "7")]
    pub kind: i32,
    #[prost(uint64, tag = "8")]
    pub holder: u64,
    #[prost(uint64, tag = "9")]
    pub position: u64,
    #[prost(uint64, tag = "10")]
    pub len: u64,
    #[prost(fixed64, tag = "11")]
    pub checksum: u64,
}

#[derive(Message)]
pub(crate) struct ConsumedRecord {
    /// Start and end of each range, in order; no two ranges touch.
    #[prost(uint64, repeated, tag = "1")]
    bounds: Vec<u64>,
}

impl ConsumedRecord {
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let (pairs, _) = self.bounds.as_chunks();
        pairs.iter().map(|&[start, end]| start..end).collect()
    }

    pub fn add(&mut self, rows: Range<u64>) {
        if rows.is_empty() {
            return;
        }
        // An odd index falls inside a range, whose own bound then stands in for the new one.
        let first = self.bounds.partition_point(|&bound| bound < rows.start);
        let last = self.bounds.partition_point(|&bound| bound <= rows.end);
        let start = first.is_multiple_of(2).then_some(rows.start);
        let end = last.is_multiple_of(2).then_some(rows.end);
        self.bounds
            .splice(first..last, start.into_iter().chain(end));
    }
}

/// Writes that take effect together: the last value for each key, or `None` to delete it.
pub(crate) type Batch = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub(crate) struct Journal {
    path: PathBuf,
    /// `None` once closed, so that handles which outlive the store do not keep fjall's lock.
    open: RwLock<Option<(Database, Keyspace)>>,
}

impl Journal {
    pub fn open(path: PathBuf) -> Result<Self> {
        let open = || {
            let database = Database::builder(&path)
                .cache_size(CACHE_BYTES)
                .max_cached_files(Some(OPEN_FILES))
                .worker_threads(1)
                .open()?;
            // A large table's whole filter would not fit in the cache, and be read for every key.
            let below_first_level = || PartitioningPolicy::new([false, true]);
            let options = || {
                KeyspaceCreateOptions::default()
                    .max_memtable_size(MEMTABLE_BYTES)
                    .filter_block_partitioning_policy(below_first_level())
                    .index_block_partitioning_policy(below_first_level())
            };
            let keyspace = database.keyspace("journal", options)?;
            Ok((database, keyspace))
        };
        let open = RwLock::new(Some(open().map_err(|cause| failure(&path, cause))?));
        Ok(Self { path, open })
    }

    pub fn close(&self) {
        self.open.write().take();
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with(|_, keyspace| Ok(keyspace.get(key)?.map(|value| value.to_vec())))
    }

    /// The record under `key`, or its default.
    pub fn get_record<R: Message + Default>(&self, key: &[u8]) -> Result<R> {
        self.decode(&self.get(key)?.unwrap_or_default())
    }

    /// The entries whose keys start with `prefix`, in key order.
    pub fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.with(|_, keyspace| {
            let entries = keyspace.prefix(prefix).map(|entry| entry.into_inner());
            entries
                .map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec())))
                .collect()
        })
    }

    /// The entries within `keys`, in key order, read as the iterator advances.
    pub fn range(
        &self,
        keys: Range<Vec<u8>>,
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'_>> {
        let entries =
            self.with(|_, keyspace| Ok((!keys.is_empty()).then(|| keyspace.range(keys))))?;
        Ok(entries.into_iter().flatten().map(|entry| {
            let (key, value) = entry.into_inner().map_err(|e| failure(&self.path, e))?;
            Ok((key.to_vec(), value.to_vec()))
        }))
    }

    pub fn scan_records<R: Message + Default>(&self, space: Space) -> Result<Vec<R>> {
        let entries = self.scan(&space.key(&[]))?;
        entries
            .iter()
            .map(|(_, value)| self.decode(value))
            .collect()
    }

    pub fn decode<R: Message + Default>(&self, value: &[u8]) -> Result<R> {
        R::decode(value).map_err(|cause| StoreError::corrupt(&self.path, cause))
    }

    /// Applies `batch` atomically. Without `sync` it becomes durable with the next synced write.
    pub fn write(&self, batch: Batch, sync: bool) -> Result<()> {
        self.with(|database, keyspace| {
            let mut writes = database.batch().durability(Some(PersistMode::Buffer));
            for (key, value) in batch {
                match value {
                    Some(value) => writes.insert(keyspace, key, value),
                    None => writes.remove(keyspace, key),
                }
            }
            writes.commit()?;
            if sync {
                database.persist(PersistMode::SyncData)?;
            }
            Ok(())
        })
    }

    fn with<T>(&self, action: impl FnOnce(&Database, &Keyspace) -> fjall::Result<T>) -> Result<T> {
        let open = self.open.read();
        let (database, keyspace) = open.as_ref().ok_or(StoreError::Closed)?;
        action(database, keyspace).map_err(|cause| failure(&self.path, cause))
    }
}

fn failure(path: &Path, cause: fjall::Error) -> StoreError {
    StoreError::Journal {
        path: path.to_owned(),
        cause: match cause {
            fjall::Error::Io(cause) => cause.to_string(),
            other => other.to_string(),
        },
    }
}
