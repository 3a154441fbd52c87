//! A job's attempted and committed metrics, and their records in the store.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use beam_model_rs::job_management::MetricResults;
use flare_store::{Commit, Store, StoreError};
use parking_lot::Mutex;
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::set::{MetricName, MetricSet};

/// Each metric has one record: a `MetricResults` that holds only it.
const RECORD_PREFIX: &str = "metrics/";

/// The metrics of one job. Clones share them.
#[derive(Clone, Default)]
pub struct JobMetrics(Arc<Mutex<Totals>>);

#[derive(Default)]
struct Totals {
    running: BTreeMap<u64, MetricSet>,
    /// Of bundles that have ended, well or not.
    attempted: MetricSet,
    committed: MetricSet,
    unsaved: BTreeSet<MetricName>,
}

impl JobMetrics {
    /// Reads back what a job's commits recorded.
    pub fn load(store: &Store, job_id: &str) -> Result<Self, StoreError> {
        let mut totals = Totals::default();
        for (_, record) in store.records(job_id, RECORD_PREFIX)? {
            let record = MetricResults::decode(&record[..]).unwrap_or_default();
            record
                .attempted
                .into_iter()
                .for_each(|info| totals.attempted.add(info));
            record
                .committed
                .into_iter()
                .for_each(|info| totals.committed.add(info));
        }
        Ok(Self(Arc::new(Mutex::new(totals))))
    }

    /// Replaces the live figures of a bundle that is still running.
    pub fn observe(&self, bundle: u64, metrics: MetricSet) {
        self.0.lock().running.insert(bundle, metrics);
    }

    /// Counts a failed bundle's last live figures as attempted.
    pub fn fail(&self, bundle: u64) {
        let totals = &mut *self.0.lock();
        if let Some(metrics) = totals.running.remove(&bundle) {
            totals
                .unsaved
                .extend(totals.attempted.merge_changes(&metrics));
        }
    }

    /// Counts a bundle's final figures as attempted and committed, and records what changed.
    ///
    /// Records hold totals, so commits must reach the store in the order of these calls.
    pub fn commit(&self, bundle: u64, metrics: MetricSet, commit: &mut Commit) {
        let totals = &mut *self.0.lock();
        totals.running.remove(&bundle);
        totals
            .unsaved
            .extend(totals.attempted.merge_changes(&metrics));
        totals
            .unsaved
            .extend(totals.committed.merge_changes(&metrics));
        for name in std::mem::take(&mut totals.unsaved) {
            totals.record(&name, commit);
        }
    }

    /// Records every metric of a job that has ended. Bundles still running count as failed.
    pub fn save(&self, commit: &mut Commit) {
        let totals = &mut *self.0.lock();
        for metrics in std::mem::take(&mut totals.running).values() {
            totals.attempted.merge(metrics);
        }
        totals.unsaved.clear();
        for name in totals.attempted.names() {
            totals.record(name, commit);
        }
    }

    /// The metrics as they stand. The attempted ones include running bundles.
    pub fn results(&self) -> MetricResults {
        let totals = self.0.lock();
        let mut attempted = totals.attempted.clone();
        for metrics in totals.running.values() {
            attempted.merge(metrics);
        }
        MetricResults {
            attempted: attempted.infos(),
            committed: totals.committed.infos(),
        }
    }
}

impl Totals {
    fn record(&self, name: &MetricName, commit: &mut Commit) {
        // Hashed, because users choose the labels and they may be of any length.
        let hash = xxh3_128(&name.to_info().encode_to_vec());
        let record = MetricResults {
            attempted: Vec::from_iter(self.attempted.info(name)),
            committed: Vec::from_iter(self.committed.info(name)),
        };
        commit.put(
            &format!("{RECORD_PREFIX}{hash:032x}"),
            record.encode_to_vec(),
        );
    }
}
