//! A store in a temporary directory with a clock of its own, and rows that can be told apart.

use std::{
    fs,
    ops::{Deref, Range},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use flare_coders::{Block, BlockBuilder, Row};
use flare_store::{
    Appended, CollectionId, CollectionSpec, CollectionState, Commit, Store, StoreConfig, StoreError,
};
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
/// Value sizes: a few tiny rows go into the journal, and 256 big ones make a mebibyte.
pub const TINY: usize = 8;
pub const BIG: usize = 4096;

/// Small enough for a table to get an SST for every 2 MiB.
pub fn config() -> StoreConfig {
    StoreConfig {
        memory_bytes: 64 * MIB,
        ..StoreConfig::default()
    }
}

pub struct Fixture {
    pub store: Store,
    pub config: StoreConfig,
    now: Arc<Mutex<SystemTime>>,
    pub dir: TempDir,
}

impl Deref for Fixture {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(config())
    }

    pub fn with(config: StoreConfig) -> Self {
        // Tonbo's own scan cannot find its files under a name like this.
        let dir = TempDir::with_prefix("Application Support é #1 %20").unwrap();
        let now = Arc::new(Mutex::new(SystemTime::UNIX_EPOCH));
        let store = open(dir.path(), config, &now);
        Self {
            store,
            config,
            now,
            dir,
        }
    }

    pub fn reopen(&mut self) {
        self.store.close();
        self.store = open(self.dir.path(), self.config, &self.now);
    }

    pub fn advance(&self, time: Duration) {
        *self.now.lock().unwrap() += time;
    }

    /// The entries of a folder of the store, in name order.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir.path().join(folder)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    pub fn states(&self, job: &str) -> Vec<CollectionState> {
        let collections = self.collections(job).into_iter();
        collections.map(|collection| collection.state).collect()
    }
}

fn open(dir: &Path, config: StoreConfig, now: &Arc<Mutex<SystemTime>>) -> Store {
    let now = now.clone();
    Store::open_with_clock(dir, config, Arc::new(move || *now.lock().unwrap())).unwrap()
}

pub fn create<const N: usize>(store: &Store, job: &str, keep: [bool; N]) -> [CollectionId; N] {
    let spec = |(index, keep)| CollectionSpec {
        name: format!("edge {index}"),
        coder: vec![index as u8],
        keep,
    };
    let specs = keep.into_iter().enumerate().map(spec).collect();
    let ids = store.create_collections(job, specs).unwrap();
    ids.try_into().unwrap()
}

/// A row for each of `numbers`, in which every column follows from the number.
pub fn block(numbers: Range<u64>, value_bytes: usize) -> Block {
    let mut builder = BlockBuilder::default();
    for number in numbers {
        with_row(number, value_bytes, |row| builder.push(row).unwrap());
    }
    builder.finish()
}

fn with_row(number: u64, value_bytes: usize, action: impl FnOnce(Row)) {
    action(Row {
        key: &number.to_be_bytes(),
        value: &vec![number as u8; value_bytes],
        timestamp: number as i64 / 3 - 5,
        window: &(number / 7).to_be_bytes(),
        pane: &[15],
    });
}

/// The numbers of the rows in `blocks`, after checking their other columns.
pub fn numbers(
    blocks: impl IntoIterator<Item = Result<Block, StoreError>>,
) -> Result<Vec<u64>, StoreError> {
    let mut numbers = Vec::new();
    for block in blocks {
        for row in block?.rows() {
            let number = u64::from_be_bytes(row.key.try_into().unwrap());
            with_row(number, row.value.len(), |wanted| assert_eq!(row, wanted));
            numbers.push(number);
        }
    }
    Ok(numbers)
}

/// Asserts that `rows` of the collection hold the rows numbered `wanted`.
#[track_caller]
pub fn check(store: &Store, id: CollectionId, rows: Range<u64>, wanted: impl Iterator<Item = u64>) {
    let found = numbers(store.read(id, rows)).unwrap();
    assert_eq!(found, Vec::from_iter(wanted));
}

pub fn read_error(store: &Store, id: CollectionId, rows: Range<u64>) -> String {
    numbers(store.read(id, rows)).unwrap_err().to_string()
}

/// Commits the rows numbered `numbers`, 256 to a block.
pub fn append(
    store: &Store,
    job: &str,
    id: CollectionId,
    numbers: Range<u64>,
    value_bytes: usize,
) -> Vec<Appended> {
    let mut commit = Commit::new(job);
    for start in numbers.clone().step_by(256) {
        let block = block(start..numbers.end.min(start + 256), value_bytes);
        commit.append(store.stage(id, block).unwrap());
    }
    store.commit(commit).wait().unwrap()
}

pub fn link(
    store: &Store,
    job: &str,
    to: CollectionId,
    from: CollectionId,
    rows: Range<u64>,
) -> Result<Vec<Appended>, StoreError> {
    let mut commit = Commit::new(job);
    commit.link(to, from, rows);
    store.commit(commit).wait()
}

/// A finished job with one kept collection of `rows` big rows.
pub fn finished_job(store: &Store, job: &str, rows: u64) -> CollectionId {
    let [id] = create(store, job, [true]);
    append(store, job, id, 0..rows, BIG);
    store.finish_job(job).unwrap();
    id
}
