//! The store's public face.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, SystemTime},
};

use flare_coders::Block;
use parking_lot::Mutex;

use crate::{
    ActivityGuard, CollectionId, CollectionInfo, CollectionSpec, Commit, Committing, MemoryBudget,
    Reservation, SpilledBlock, StagedBlock, StoreError,
    catalog::Catalog,
    disk::{self, Disk},
    error::Result,
    holder::Kind,
    journal::{self, ConsumedRecord, Space},
    recovery,
    retention::Retention,
    staging::Appender,
    state,
    upkeep::{self, Upkeep},
    writer::{self, Change, Writer},
};

#[derive(Clone, Copy, Debug)]
pub struct StoreConfig {
    /// The size of the one memory budget.
    pub memory_bytes: u64,
    /// The most disk space that released collections keep. 0 keeps nothing.
    pub retention_bytes: u64,
    /// How long a collection is kept after its release. Zero keeps nothing.
    pub retention_age: Duration,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            memory_bytes: 2 << 30,
            retention_bytes: 2 << 30,
            retention_age: Duration::from_secs(7 * 24 * 3600),
        }
    }
}

/// Tells the store the time, for retention by age.
pub type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// The bytes that each part takes on disk, and the work that is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub journal_bytes: u64,
    pub block_bytes: u64,
    pub table_bytes: u64,
    pub spill_bytes: u64,
    /// The number of collections that wait to settle.
    pub pending_settles: usize,
}

impl Usage {
    pub fn disk_bytes(&self) -> u64 {
        self.journal_bytes + self.block_bytes + self.table_bytes + self.spill_bytes
    }
}

/// What the store's handles and threads share.
pub(crate) struct Shared {
    pub disk: Arc<Disk>,
    /// Never held over I/O.
    pub catalog: Mutex<Catalog>,
    pub writer: Writer,
    pub upkeep: Arc<Upkeep>,
    pub retention: Retention,
    pub clock: Clock,
    spills: Appender,
    _journal_memory: Reservation,
}

/// Closes the store when its last handle is dropped.
struct Owner {
    shared: Arc<Shared>,
    writer_thread: Mutex<Option<JoinHandle<()>>>,
}

impl Owner {
    fn close(&self) {
        let shared = &self.shared;
        let mut writer_thread = self.writer_thread.lock();
        shared.upkeep.close();
        shared.writer.stop();
        if let Some(thread) = writer_thread.take() {
            let _ = thread.join();
        }
        shared.upkeep.drop_garbage();
        shared.disk.journal.close();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}

/// A handle on the Element Store. Methods block unless they say otherwise.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    owner: Arc<Owner>,
}

impl Store {
    /// Opens the store in `dir`, or creates it. The caller keeps other processes out of `dir`.
    pub fn open(dir: &Path, config: StoreConfig) -> Result<Self> {
        Self::open_with_clock(dir, config, Arc::new(SystemTime::now))
    }

    pub fn open_with_clock(dir: &Path, config: StoreConfig, clock: Clock) -> Result<Self> {
        let memory = MemoryBudget::new(config.memory_bytes.try_into().unwrap_or(usize::MAX));
        // Even the smallest budget leaves most of itself to the job.
        let journal_bytes = journal::MEMORY_BYTES.min(memory.limit() / 8);
        let journal_memory = memory.reserve("journal", journal_bytes);
        let disk = Arc::new(Disk::open(dir, memory)?);
        let catalog = Mutex::new(recovery::recover(&disk)?);
        let (sender, requests) = mpsc::channel();
        let shared = Arc::new(Shared {
            disk,
            catalog,
            writer: Writer(sender),
            upkeep: Arc::default(),
            retention: Retention {
                bytes: config.retention_bytes,
                age: config.retention_age,
            },
            clock,
            spills: Appender::default(),
            _journal_memory: journal_memory,
        });

        let write = |shared: &Shared| writer::run(shared, requests);
        let writer_thread = spawn("store-writer", dir, &shared, write)?;
        let owner = Arc::new(Owner {
            shared: shared.clone(),
            writer_thread: Mutex::new(Some(writer_thread)),
        });
        spawn("store-upkeep", dir, &shared, upkeep::run)?;
        Ok(Self { shared, owner })
    }

    pub fn memory(&self) -> &MemoryBudget {
        &self.shared.disk.memory
    }

    /// Durably adds empty collections to `job`.
    pub fn create_collections(
        &self,
        job: &str,
        specs: Vec<CollectionSpec>,
    ) -> Result<Vec<CollectionId>> {
        let new_id = |_| CollectionId(self.shared.disk.new_id());
        let ids: Vec<_> = specs.iter().map(new_id).collect();
        let collections = ids.iter().copied().zip(specs).collect();
        self.change(Change::Create(job.to_owned(), collections))?;
        Ok(ids)
    }

    /// The collections of `job`, in creation order. Never blocks.
    pub fn collections(&self, job: &str) -> Vec<CollectionInfo> {
        let catalog = self.shared.catalog.lock();
        let ids = catalog.jobs.get(job).into_iter();
        ids.flat_map(|job| &job.collections)
            .filter_map(|&id| Some(catalog.collections.get(&id)?.info(id)))
            .collect()
    }

    /// Writes `block` out, unsynced and invisible until a commit appends it.
    pub fn stage(&self, collection: CollectionId, block: Block) -> Result<StagedBlock> {
        let appender = {
            let catalog = self.shared.catalog.lock();
            let collection = catalog.get(collection)?;
            collection.check_writable()?;
            collection.appender.clone()
        };
        StagedBlock::new(&self.shared.disk, &appender, collection, block)
    }

    /// Applies `commit` atomically, after those of earlier calls. Never blocks.
    pub fn commit(&self, commit: Commit) -> Committing {
        self.shared.writer.send(Change::Commit(commit))
    }

    /// The blocks that hold `rows`, which must be durable. The call never blocks; each step of the
    /// iterator does. Settling and retention do not disturb a read that has begun.
    pub fn read(
        &self,
        collection: CollectionId,
        rows: Range<u64>,
    ) -> impl Iterator<Item = Result<Block>> + Send + use<> {
        let catalog = self.shared.catalog.lock();
        let found = catalog.get(collection);
        let (extents, error) = match found.and_then(|found| found.cut(rows, found.durable)) {
            Ok(extents) => (extents, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        let blocks = extents.into_iter().map(|extent| extent.load());
        error.into_iter().chain(blocks)
    }

    /// The rows of `collection` that commits say `reader` has consumed: merged, and in order.
    pub fn consumed(
        &self,
        job: &str,
        reader: &str,
        collection: CollectionId,
    ) -> Result<Vec<Range<u64>>> {
        let key = journal::consumed_key(job, reader, collection)?;
        let record: ConsumedRecord = self.shared.disk.journal.get_record(&key)?;
        Ok(record.ranges())
    }

    pub fn record(&self, job: &str, key: &str) -> Result<Option<Vec<u8>>> {
        let key = Space::Record.job_key(job, key.as_bytes())?;
        self.shared.disk.journal.get(&key)
    }

    /// The records of `job` whose keys start with `prefix`, by whole key and in key order.
    pub fn records(&self, job: &str, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let start = Space::Record.job_key(job, prefix.as_bytes())?;
        let entries = self.shared.disk.journal.scan(&start)?.into_iter();
        let name = |key: &[u8]| String::from_utf8_lossy(&key[start.len() - prefix.len()..]).into();
        Ok(entries.map(|(key, value)| (name(&key), value)).collect())
    }

    /// The value that commits gave `key` in the state of `job`. A commit's state may be visible
    /// shortly before it is durable.
    pub fn state(&self, job: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = Space::State.job_key(job, key)?;
        self.shared.disk.journal.get(&key)
    }

    /// The keys and values of the state of `job` within `keys`, in key order, read one by one.
    pub fn state_range(
        &self,
        job: &str,
        keys: Range<&[u8]>,
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'_>> {
        state::range(&self.shared.disk.journal, job, keys)
    }

    /// Every job that has a collection or a commit, or that was finished, ordered by id.
    pub fn jobs(&self) -> Result<Vec<String>> {
        Ok(self.shared.catalog.lock().jobs.keys().cloned().collect())
    }

    /// Moves `block` to scratch space.
    pub fn spill(&self, block: Block) -> Result<SpilledBlock> {
        SpilledBlock::new(&self.shared.disk, &self.shared.spills, block)
    }

    /// Says that `collection` is complete and that every reader has consumed it, so retention may
    /// remove it. Takes effect after the commits of earlier calls. Never blocks.
    pub fn release(&self, collection: CollectionId) {
        self.shared.writer.send(Change::Release(collection));
    }

    /// Says that every reader has consumed the rows before `before_row`, so retention may drop them
    /// while the collection goes on growing. Takes effect after the commits of earlier calls, and
    /// needs no sync. Never blocks.
    pub fn trim(&self, collection: CollectionId, before_row: u64) {
        self.shared
            .writer
            .send(Change::Trim(collection, before_row));
    }

    /// Holds settling off until the guard is dropped. Never blocks.
    pub fn activity(&self) -> ActivityGuard {
        ActivityGuard::new(&self.shared.upkeep)
    }

    /// Durably marks `job` as terminal: all its collections are released, and may settle. Its state
    /// is deleted in the background.
    pub fn finish_job(&self, job: &str) -> Result<()> {
        self.change(Change::FinishJob(job.to_owned()))
    }

    /// Deletes a finished job with its records and counts, but not while retention keeps any of its
    /// rows. A crash may bring it back, whole.
    pub fn forget_job(&self, job: &str) -> Result<()> {
        if !self.shared.catalog.lock().is_spent(job) {
            return Ok(());
        }
        // Nothing would find the state once its job is gone.
        state::delete(&self.shared.disk.journal, job)?;
        self.change(Change::ForgetJob(job.to_owned()))
    }

    /// Does now what the store does in the background: applies retention and, unless an
    /// [`ActivityGuard`] is held, settles all that is pending.
    pub fn settle_now(&self) -> Result<()> {
        self.change(Change::Barrier)?;
        upkeep::run_now(&self.shared)
    }

    pub fn usage(&self) -> Result<Usage> {
        let bytes = |kind| disk::allocated_bytes(&self.shared.disk.folder(kind));
        Ok(Usage {
            journal_bytes: bytes(Kind::Journal)?,
            block_bytes: bytes(Kind::Blocks)?,
            table_bytes: bytes(Kind::Table)?,
            spill_bytes: bytes(Kind::Spill)?,
            pending_settles: upkeep::verdict(&self.shared).settle.len(),
        })
    }

    /// Finishes the commits made so far and closes the store for every handle. A settle under way is
    /// abandoned, not waited for.
    pub fn close(&self) {
        self.owner.close();
    }

    fn change(&self, change: Change) -> Result<()> {
        self.shared.writer.send(change).wait().map(drop)
    }
}

fn spawn(
    name: &str,
    dir: &Path,
    shared: &Arc<Shared>,
    work: impl FnOnce(&Shared) + Send + 'static,
) -> Result<JoinHandle<()>> {
    let shared = shared.clone();
    let thread = thread::Builder::new().name(name.to_owned());
    let started = thread.spawn(move || work(&shared));
    started.map_err(StoreError::io("start a thread for", dir))
}
