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

pub(crate) struct Collection {
    pub job: String,
    pub spec: CollectionSpec,
    pub state: CollectionState,
    pub released_at: Option<SystemTime>,
    /// Counts every commit that the writer has accepted.
    pub committed: Counts,
    /// Counts those that were synced as well. Readers see no more than this.
    pub durable: Counts,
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
        Ok(Extent::cut(&self.extents, wanted))
    }

    /// Adds rows at the end.
    pub fn push(&mut self, extent: Extent) {
        self.committed.rows += extent.rows;
        self.committed.bytes += extent.bytes;
        Arc::make_mut(&mut self.extents).push(extent);
    }

    pub fn info(&self, id: CollectionId) -> CollectionInfo {
        CollectionInfo {
            id,
            name: self.spec.name.clone(),
            coder: self.spec.coder.clone(),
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
        }
    }

    pub fn from_record(record: CollectionRecord, extents: Vec<Extent>) -> Self {
        let spec = CollectionSpec {
            name: record.name,
            coder: record.coder,
            keep: record.keep,
        };
        let mut collection = Self::new(record.job, spec);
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
    pub collections: BTreeSet<CollectionId>,
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub jobs: BTreeMap<String, Job>,
    pub collections: BTreeMap<CollectionId, Collection>,
}

impl Catalog {
    pub fn insert(&mut self, id: CollectionId, collection: Collection) {
        let job = self.jobs.entry(collection.job.clone()).or_default();
        job.collections.insert(id);
        self.collections.insert(id, collection);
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
