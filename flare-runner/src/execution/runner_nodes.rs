//! Bundles of the nodes that run inside FlareDB.

use std::sync::Arc;

use flare_coders::wire::NO_FIRING_PANE;
use flare_coders::{BlockBuilder, MIN_TIMESTAMP, Row};
use flare_graph::NodeKind;
use flare_store::{CollectionId, StagedBlock};
use tokio::task::{block_in_place, spawn_blocking};

use super::context::{Bundle, Committed, Context};
use super::error::BundleError;
use super::group_by_key::group_by_key;

pub async fn run(context: &Arc<Context>, bundle: &Bundle) -> Result<Committed, BundleError> {
    let node = context.node(bundle);
    let output = context.collections.edge(node.outputs[0]);
    let mut commit = context.begin_commit(node, &bundle.input);
    match &node.kind {
        NodeKind::Impulse => commit.append(block_in_place(|| impulse(context, output))?),
        NodeKind::Flatten | NodeKind::Reshuffle => {
            for span in &bundle.input {
                commit.link(output, span.collection, span.rows.clone());
            }
        }
        NodeKind::GroupByKey(spec) => {
            let (context, bundle, spec) = (context.clone(), bundle.clone(), *spec);
            let grouped = spawn_blocking(move || group_by_key(&context, &bundle, &spec)).await;
            let blocks =
                grouped.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            for block in blocks? {
                commit.append(block);
            }
        }
        NodeKind::Worker(_) => unreachable!("the driver gives worker nodes to their workers"),
    }
    Ok(context.commit(node, commit, Vec::new()).await?)
}

/// One empty byte string, in the global window at the beginning of time.
fn impulse(context: &Context, output: CollectionId) -> Result<StagedBlock, BundleError> {
    let mut builder = BlockBuilder::default();
    builder.push(Row {
        key: &[],
        value: &[0],
        timestamp: MIN_TIMESTAMP,
        window: &[],
        pane: NO_FIRING_PANE,
    })?;
    Ok(context.job.store.stage(output, builder.finish())?)
}
