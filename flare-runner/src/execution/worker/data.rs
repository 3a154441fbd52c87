//! Moves a bundle's elements between the store and the worker.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use flare_coders::{Block, Scanner};
use flare_fnapi::{BundleInput, BundleOutput};
use flare_graph::WorkerStage;
use flare_store::StagedBlock;
use tokio::task::block_in_place;

use crate::execution::context::{Bundle, Context};
use crate::execution::error::BundleError;

/// Sends the input, stopping early if a split lowers `element_limit`.
pub async fn feed(
    context: &Context,
    stage: &WorkerStage,
    bundle: &Bundle,
    mut input: BundleInput,
    element_limit: &AtomicU64,
) -> Result<(), BundleError> {
    let mut blocks = context.read(bundle.input.clone());
    let mut sent = 0;
    while sent < element_limit.load(Ordering::Relaxed) {
        let mut encoded = Vec::new();
        let rows = block_in_place(|| {
            let block = blocks.next().transpose()?;
            let block = block.inspect(|block| block.encode_into(&mut encoded));
            Ok::<_, BundleError>(block.as_ref().map(Block::len))
        })?;
        let Some(rows) = rows else { break };
        sent += rows as u64;
        input.send(&stage.source_id, encoded.into()).await?;
    }
    Ok(input.finish(&stage.source_id).await?)
}

/// Stages everything the worker puts out.
pub async fn drain(
    context: &Context,
    stage: &WorkerStage,
    mut output: BundleOutput,
) -> Result<Vec<StagedBlock>, BundleError> {
    let (plan, store) = (&context.job.plan, &context.job.store);
    let sinks = stage.sinks.iter().map(|(id, edge)| {
        let scanner = Scanner::new(plan.edges[edge.0].coder.clone());
        (id.as_str(), (context.collections.edge(*edge), scanner))
    });
    let mut sinks: BTreeMap<_, _> = sinks.collect();
    let mut staged = Vec::new();
    while let Some(chunk) = output.next().await {
        let (sink, bytes) = chunk?;
        let (collection, scanner) = sinks
            .get_mut(sink.as_str())
            .ok_or_else(|| BundleError::Protocol(format!("data for unknown sink '{sink}'")))?;
        block_in_place(|| {
            let mut full = Vec::new();
            scanner.push(&bytes, &mut full)?;
            for block in full {
                staged.push(store.stage(*collection, block)?);
            }
            Ok::<_, BundleError>(())
        })?;
    }
    for (collection, scanner) in sinks.into_values() {
        if let Some(block) = scanner.finish()? {
            staged.push(block_in_place(|| store.stage(collection, block))?);
        }
    }
    Ok(staged)
}
