//! What all of a job's bundles share, and the one way they commit.

use std::time::{SystemTime, UNIX_EPOCH};

use flare_coders::{Block, ElementCoder};
use flare_engine::{BundleId, ProcessingTime, Residual, Timestamp};
use flare_graph::Node;
use flare_store::{Appended, CollectionId, Commit, StagedBlock, StoreError};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Execution;
use super::collections::Collections;
use super::error::BundleError;
use super::metrics::MetricSet;
use super::side_input::SideInputs;

pub type Span = flare_engine::Span<CollectionId>;
pub type Bundle = flare_engine::Bundle<CollectionId>;

pub type Effects = flare_engine::Effects<CollectionId>;

pub struct Context {
    pub job: Execution,
    pub collections: Collections,
    pub side_inputs: SideInputs,
    pub updates: mpsc::Sender<Update>,
    pub processing_time: Mutex<ProcessingTime>,
    /// Stops work on blocking threads, which aborting a task does not reach.
    pub stopped: CancellationToken,
}

/// What a bundle tells the driver before it ends.
pub enum Update {
    Split {
        bundle: BundleId,
        kept: Vec<Span>,
        residuals: Vec<Residual<CollectionId>>,
    },
    Processed(BundleId),
    /// `values` are needed for as long as the output rows before `until` are.
    Paged {
        values: Vec<Span>,
        until: Span,
    },
}

/// A part of an element that is still to be processed, not yet committed.
pub struct StagedRoot {
    pub block: StagedBlock,
    pub hold: Timestamp,
    pub resume_at: Timestamp,
}

impl Context {
    pub fn node(&self, bundle: &Bundle) -> &Node {
        &self.job.plan.nodes[bundle.stage.0]
    }

    pub fn input_coder(&self, bundle: &Bundle) -> &ElementCoder {
        &self.job.plan.edges[self.node(bundle).inputs[0].0].coder
    }

    /// The collection of a runner node's one output.
    pub fn output(&self, bundle: &Bundle) -> CollectionId {
        self.collections.edge(self.node(bundle).outputs[0])
    }

    /// Begins every read at once, since a split may let rows be trimmed before they are reached.
    pub fn read(
        &self,
        spans: Vec<Span>,
    ) -> impl Iterator<Item = Result<Block, BundleError>> + Send + use<> {
        let stopped = self.stopped.clone();
        let begin = |span: Span| self.job.store.read(span.collection, span.rows);
        let reads: Vec<_> = spans.into_iter().map(begin).collect();
        reads
            .into_iter()
            .flatten()
            .map(move |block| match stopped.is_cancelled() {
                true => Err(BundleError::Stopped),
                false => Ok(block?),
            })
    }

    /// Starts a commit in which the bundle's lane consumes its input.
    pub fn begin_commit(&self, bundle: &Bundle) -> Commit {
        let reader = format!("{}#{}", self.node(bundle).name, bundle.lane);
        let mut commit = Commit::new(&self.job.job_id);
        for span in &bundle.input {
            commit.consume(&reader, span.collection, span.rows.clone());
        }
        commit
    }

    /// The commit of a whole bundle, to which more may be added.
    pub fn bundle_commit(
        &self,
        bundle: &Bundle,
        outputs: Vec<StagedBlock>,
        metrics: MetricSet,
    ) -> Commit {
        let mut commit = self.begin_commit(bundle);
        outputs.into_iter().for_each(|block| commit.append(block));
        self.job.metrics.commit(bundle.id.0, metrics, &mut commit);
        commit
    }

    /// Adds `roots` to the commit, and waits until all of it is durable.
    pub async fn commit(
        &self,
        node: &Node,
        mut commit: Commit,
        roots: Vec<StagedRoot>,
    ) -> Result<Effects, StoreError> {
        let mut timings = Vec::new();
        for root in roots {
            commit.append(root.block);
            timings.push((root.hold, root.resume_at));
        }
        let mut appended = self.job.store.commit(commit).await?;
        let roots = appended.split_off(appended.len() - timings.len());

        let residuals = roots.into_iter().zip(timings);
        let residuals = residuals.map(|(rows, (hold, resume_at))| Residual {
            span: Span { hold, ..span(rows) },
            resume_at,
        });
        let outputs = appended.into_iter().filter_map(|rows| {
            let mut edges = node.outputs.iter().copied();
            let edge = edges.find(|&edge| self.collections.edge(edge) == rows.collection)?;
            Some((flare_engine::EdgeId(edge.0), span(rows)))
        });
        Ok(Effects {
            outputs: outputs.collect(),
            residuals: residuals.collect(),
            ..Effects::default()
        })
    }

    pub async fn update(&self, update: Update) -> Result<(), BundleError> {
        let sent = self.updates.send(update).await;
        sent.map_err(|_| BundleError::Stopped)
    }
}

pub fn span(appended: Appended) -> Span {
    Span {
        collection: appended.collection,
        rows: appended.rows,
        bytes: appended.bytes,
        hold: Timestamp::from_millis(appended.min_timestamp),
    }
}

pub fn time_of_day() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp::from_millis(since_epoch.unwrap_or_default().as_millis() as i64)
}
