//! The jobs and collections that the journal holds, kept in memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    StoreError, error::Result, extent::Extent, journal::CollectionRecord, staging::Appender,
};

/// Names a collection for the life of the store. Later collections have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CollectionId(pub(crate) u64);

/// What a new collection is.
#[derive(Clone, Debug)]
pub struct CollectionSpec {
    pub name: String,
    /// Opaque to the store, and kept for later readers.
    pub coder: Vec<u8>,
    /// When false the rows are deleted on release, and never settle.
    pub keep: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectionState {
    InBlocks,
    /// In a Tonbo table.
    Settled,
    /// The rows are gone; the counts stay.
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CollectionInfo {
    pub id: CollectionId,
    pub name: String,
    pub coder: Vec<u8>,
    /// The first row that can still be read: 0, unless trimming has dropped the rows before it.
    pub first_row: u64,
    /// Like `bytes`, counts every row that was ever added.
    pub rows: u64,
    /// The size of the rows as blocks in memory.
    pub bytes: u64,
    pub state: CollectionState,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub rows: u64,
    pub bytes: u64,
}

/// The start of a growing collection, which every reader has consumed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trimmed {
    pub before_row: u64,
    /// How many extents lie wholly before that row, and the size of their blocks.
    pub extents: usize,
    pub disk_bytes: u64,
}

pub(crate) struct Collection {
    pub job: String,
    pub spec: CollectionSpec,
    pub state: CollectionState,
    pub released_at: Option<SystemTime>,
    /// Counts every commit that the writer has accepted.
    pub committed: Counts,
    /// Counts those that were synced as well. Readers see no more than this.
    pub durable: Counts,
    /// Counts the rows that came before the first extent.
    pub dropped: Counts,
    pub trimmed: Trimmed,
    /// Shared with upkeep, which looks at released collections outside the catalog's lock.
    pub extents: Arc<Vec<Extent>>,
    pub appender: Arc<Appender>,
    /// Another collection links to its blocks, so they are still worth caching after its release.
    pub lent: bool,
    /// Settling it failed, and is not tried again until the store is reopened.
    pub unsettleable: bool,
}

impl Collection {
    pub fn new(job: String, spec: CollectionSpec) -> Self {
        Self {
            job,
            spec,
            state: CollectionState::InBlocks,
            released_at: None,
            committed: Counts::default(),
            durable: Counts::default(),
            dropped: Counts::default(),
            trimmed: Trimmed::default(),
            extents: Arc::default(),
            appender: Arc::default(),
            lent: false,
            unsettleable: false,
        }
    }

    pub fn check_writable(&self) -> Result<()> {
        match self.released_at {
            None => Ok(()),
            Some(_) => Err(StoreError::Released {
                name: self.spec.name.clone(),
            }),
        }
    }

    /// The extents that hold `wanted`, which must lie within `counts`.
    pub fn cut(&self, wanted: Range<u64>, counts: Counts) -> Result<Vec<Extent>> {
        let name = || self.spec.name.clone();
        if wanted.start > wanted.end || wanted.end > counts.rows {
            return Err(StoreError::OutOfRange {
                name: name(),
                wanted,
                rows: counts.rows,
            });
        }
        if self.state == CollectionState::Removed && !wanted.is_empty() {
            return Err(StoreError::Removed { name: name() });
        }
        if wanted.start < self.dropped.rows && !wanted.is_empty() {
            let (name, first_row) = (name(), self.dropped.rows);
            return Err(StoreError::Trimmed { name, first_row });
        }
        Ok(Extent::cut(&self.extents, wanted))
    }

    /// Adds rows at the end.
    pub fn push(&mut self, extent: Extent) {
        self.committed.rows += extent.rows;
        self.committed.bytes += extent.bytes;
        Arc::make_mut(&mut self.extents).push(extent);
    }

    /// Moves the trimmed start on to `before_row`, and returns the extents that this adds to it.
    pub fn trim(&mut self, before_row: u64) -> &[Extent] {
        let trimmed = &mut self.trimmed;
        trimmed.before_row = before_row.min(self.committed.rows).max(trimmed.before_row);
        let rest = &self.extents[trimmed.extents..];
        let added = &rest[..rest.partition_point(|extent| extent.end_row() <= trimmed.before_row)];
        trimmed.extents += added.len();
        trimmed.disk_bytes += added.iter().map(|extent| extent.location.len).sum::<u64>();
        added
    }

    /// Takes out the first `count` of its trimmed extents.
    pub fn drop_oldest(&mut self, count: usize) -> Vec<Extent> {
        let oldest = Vec::from_iter(Arc::make_mut(&mut self.extents).drain(..count));
        self.trimmed.extents -= count;
        for extent in &oldest {
            self.trimmed.disk_bytes -= extent.location.len;
            self.dropped.rows += extent.rows;
            self.dropped.bytes += extent.bytes;
        }
        oldest
    }

    pub fn info(&self, id: CollectionId) -> CollectionInfo {
        CollectionInfo {
            id,
            name: self.spec.name.clone(),
            coder: self.spec.coder.clone(),
            first_row: self.dropped.rows.min(self.durable.rows),
            rows: self.durable.rows,
            bytes: self.durable.bytes,
            state: self.state,
        }
    }

    pub fn to_record(&self, id: CollectionId) -> CollectionRecord {
        let micros = |time: SystemTime| {
            let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
            since_1970.unwrap_or_default().as_micros() as u64
        };
        CollectionRecord {
            id: id.0,
            job: self.job.clone(),
            name: self.spec.name.clone(),
            coder: self.spec.coder.clone(),
            keep: self.spec.keep,
            released_at: self.released_at.map(micros),
            rows: self.committed.rows,
            bytes: self.committed.bytes,
            settled: self.state == CollectionState::Settled,
            removed: self.state == CollectionState::Removed,
            dropped_rows: self.dropped.rows,
            dropped_bytes: self.dropped.bytes,
        }
    }

    pub fn from_record(record: CollectionRecord, extents: Vec<Extent>) -> Self {
        let spec = CollectionSpec {
            name: record.name,
            coder: record.coder,
            keep: record.keep,
        };
        let mut collection = Self::new(record.job, spec);
        collection.dropped = Counts {
            rows: record.dropped_rows,
            bytes: record.dropped_bytes,
        };
        collection.committed = collection.dropped;
        for extent in extents {
            collection.push(extent);
        }
        if let Some(micros) = record.released_at {
            collection.released_at = Some(SystemTime::UNIX_EPOCH + Duration::from_micros(micros));
            collection.committed = Counts {
                rows: record.rows,
                bytes: record.bytes,
            };
        }
        collection.durable = collection.committed;
        if record.removed {
            collection.state = CollectionState::Removed;
        } else if record.settled {
            collection.state = CollectionState::Settled;
        }
        collection
    }
}

#[derive(Default)]
pub(crate) struct Job {
    pub finished: bool,
    /// The journal is known to hold none of its state.
    pub stateless: bool,
    pub collections: BTreeSet<CollectionId>,
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub jobs: BTreeMap<String, Job>,
    pub collections: BTreeMap<CollectionId, Collection>,
    /// The collections that were trimmed and are not yet released.
    pub trimming: BTreeSet<CollectionId>,
}

impl Catalog {
    pub fn insert(&mut self, id: CollectionId, collection: Collection) {
        let job = self.jobs.entry(collection.job.clone()).or_default();
        job.collections.insert(id);
        self.collections.insert(id, collection);
    }

    /// Whether `job` has finished, and retention has removed all its rows.
    pub fn is_spent(&self, job: &str) -> bool {
        let is_removed = |id| {
            self.get(id)
                .is_ok_and(|it| it.state == CollectionState::Removed)
        };
        let job = self.jobs.get(job);
        job.is_some_and(|job| job.finished && job.collections.iter().copied().all(is_removed))
    }

    /// The disk space that each collection in `trimming` keeps for rows that no reader needs.
    pub fn trimmed_bytes(&self) -> impl Iterator<Item = (u64, CollectionId)> {
        let bytes = |&id| Some((self.collections.get(&id)?.trimmed.disk_bytes, id));
        self.trimming.iter().filter_map(bytes)
    }

    pub fn total_trimmed_bytes(&self) -> u64 {
        self.trimmed_bytes().map(|(bytes, _)| bytes).sum()
    }

    pub fn get(&self, id: CollectionId) -> Result<&Collection> {
        let found = self.collections.get(&id);
        found.ok_or(StoreError::UnknownCollection(id))
    }

    pub fn get_mut(&mut self, id: CollectionId) -> Result<&mut Collection> {
        let found = self.collections.get_mut(&id);
        found.ok_or(StoreError::UnknownCollection(id))
    }
}
