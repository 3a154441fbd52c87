//! What all of a job's bundles share, and the one way they commit.

use std::time::{SystemTime, UNIX_EPOCH};

use flare_coders::Block;
use flare_engine::{BundleId, Residual, Timestamp};
use flare_graph::{EdgeId, Node};
use flare_store::{Appended, CollectionId, Commit, StagedBlock, StoreError};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Execution;
use super::collections::Collections;
use super::error::BundleError;
use super::worker::SideInputs;

pub type Span = flare_engine::Span<CollectionId>;
pub type Bundle = flare_engine::Bundle<CollectionId>;

pub struct Context {
    pub job: Execution,
    pub collections: Collections,
    pub side_inputs: SideInputs,
    pub updates: mpsc::Sender<Update>,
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
}

/// What a bundle made durable.
#[derive(Default)]
pub struct Committed {
    pub outputs: Vec<(EdgeId, Span)>,
    pub residuals: Vec<Residual<CollectionId>>,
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

    pub fn read(
        &self,
        spans: Vec<Span>,
    ) -> impl Iterator<Item = Result<Block, BundleError>> + Send + use<> {
        let (store, stopped) = (self.job.store.clone(), self.stopped.clone());
        spans
            .into_iter()
            .flat_map(move |span| store.read(span.collection, span.rows))
            .map(move |block| match stopped.is_cancelled() {
                true => Err(BundleError::Stopped),
                false => Ok(block?),
            })
    }

    /// Starts a commit in which `node` consumes `input`.
    pub fn begin_commit(&self, node: &Node, input: &[Span]) -> Commit {
        let mut commit = Commit::new(&self.job.job_id);
        for span in input {
            commit.consume(&node.name, span.collection, span.rows.clone());
        }
        commit
    }

    /// Adds `roots` to the commit, and waits until all of it is durable.
    pub async fn commit(
        &self,
        node: &Node,
        mut commit: Commit,
        roots: Vec<StagedRoot>,
    ) -> Result<Committed, StoreError> {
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
            Some((edge, span(rows)))
        });
        Ok(Committed {
            outputs: outputs.collect(),
            residuals: residuals.collect(),
        })
    }

    pub async fn update(&self, update: Update) -> Result<(), BundleError> {
        let sent = self.updates.send(update).await;
        sent.map_err(|_| BundleError::Stopped)
    }
}

fn span(appended: Appended) -> Span {
    Span {
        collection: appended.collection,
        rows: appended.rows,
        bytes: appended.bytes,
        hold: Timestamp::from_millis(appended.min_timestamp),
    }
}

pub fn processing_time() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp::from_millis(since_epoch.unwrap_or_default().as_millis() as i64)
}
