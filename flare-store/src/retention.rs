//! Decides which released collections are removed, and which are worth settling.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{CollectionId, CollectionState, catalog::Catalog, extent::Extent, settle};

#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub bytes: u64,
    pub age: Duration,
}

/// A released collection that still has its rows.
pub(crate) struct Retained {
    pub id: CollectionId,
    pub extents: Arc<Vec<Extent>>,
    released_at: SystemTime,
    may_settle: bool,
}

impl Retained {
    pub fn list(catalog: &Catalog) -> Vec<Self> {
        let finished = |job| catalog.jobs.get(job).is_some_and(|job| job.finished);
        let collections = catalog.collections.iter();
        collections
            .filter(|(_, collection)| collection.state != CollectionState::Removed)
            .filter_map(|(&id, collection)| {
                Some(Self {
                    id,
                    released_at: collection.released_at?,
                    extents: collection.extents.clone(),
                    may_settle: collection.state == CollectionState::InBlocks
                        && !collection.unsettleable
                        && finished(&collection.job),
                })
            })
            .collect()
    }
}

#[derive(Default)]
pub(crate) struct Verdict {
    pub remove: Vec<CollectionId>,
    /// Newest first: those are the last that retention will take.
    pub settle: Vec<Retained>,
    /// The time until age removes the next collection.
    pub next_expiry: Option<Duration>,
}

impl Retention {
    pub fn keeps_nothing(&self) -> bool {
        self.bytes == 0 || self.age.is_zero()
    }

    /// Keeps the newest collections that fit. A file that several share is counted once.
    pub fn judge(&self, mut retained: Vec<Retained>, now: SystemTime) -> Verdict {
        retained.sort_by_key(|collection| Reverse((collection.released_at, collection.id)));
        let mut verdict = Verdict::default();
        let mut counted = HashSet::new();
        let mut total = 0;
        for collection in retained {
            let age = now.duration_since(collection.released_at);
            let time_left = self.age.saturating_sub(age.unwrap_or_default());
            let holders = collection.extents.iter().map(|e| &e.location.holder);
            let sizes: HashMap<_, _> = holders.map(|holder| (holder.id, holder.bytes())).collect();
            // One that could never fit goes alone, and does not push the older ones out first.
            let too_large = sizes.values().sum::<u64>() > self.bytes;
            if self.keeps_nothing() || time_left.is_zero() || too_large {
                verdict.remove.push(collection.id);
                continue;
            }
            let room = self.bytes.saturating_sub(total);
            for (holder, bytes) in sizes {
                if counted.insert(holder) {
                    total += bytes;
                }
            }
            if total > self.bytes {
                verdict.remove.push(collection.id);
                continue;
            }
            verdict.next_expiry = Some(time_left);
            let expires_soon = time_left < self.age / 10;
            // A table can be larger than its blocks, and must not get its own rows removed.
            let table_fits =
                || settle::table_bytes(&collection.extents).is_some_and(|table| table <= room);
            if collection.may_settle && !expires_soon && table_fits() {
                verdict.settle.push(collection);
            }
        }
        verdict
    }
}
