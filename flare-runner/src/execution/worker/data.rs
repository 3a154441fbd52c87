//! Moves a bundle's elements and timers between the runner and the worker.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use flare_coders::{Block, Scanner};
use flare_fnapi::{BundleInput, BundleOutput, Channel};
use flare_graph::WorkerStage;
use flare_store::StagedBlock;
use tokio::task::block_in_place;

use crate::execution::context::Context;
use crate::execution::error::BundleError;

/// Encoded timers, by the index of their family.
pub type TimerBytes = BTreeMap<usize, Vec<u8>>;

pub struct Input {
    pub blocks: Box<dyn Iterator<Item = Result<Block, BundleError>> + Send>,
    pub timers: TimerBytes,
}

#[derive(Default)]
pub struct Output {
    pub blocks: Vec<StagedBlock>,
    pub timers: TimerBytes,
}

/// Small blocks are sent together, since a worker queues only a few chunks for each bundle.
const MIN_CHUNK_BYTES: usize = 512 << 10;

/// Sends the input, stopping early if a split lowers `element_limit`.
pub async fn feed(
    stage: &WorkerStage,
    Input {
        mut blocks,
        mut timers,
    }: Input,
    mut input: BundleInput,
    element_limit: &AtomicU64,
) -> Result<(), BundleError> {
    let mut sent = 0;
    while sent < element_limit.load(Ordering::Relaxed) {
        let mut chunk = Vec::new();
        block_in_place(|| {
            while chunk.len() < MIN_CHUNK_BYTES
                && let Some(block) = blocks.next().transpose()?
            {
                sent += block.len() as u64;
                block.encode_into(&mut chunk);
            }
            Ok::<_, BundleError>(())
        })?;
        if chunk.is_empty() {
            break;
        }
        input.send(&stage.source_id, chunk.into()).await?;
    }
    input.finish(&stage.source_id).await?;

    if let Some(stateful) = &stage.stateful {
        for (index, family) in stateful.timer_families.iter().enumerate() {
            if let Some(due) = timers.remove(&index) {
                input
                    .send_timers(&stateful.transform_id, &family.id, due.into())
                    .await?;
            }
            input
                .finish_timers(&stateful.transform_id, &family.id)
                .await?;
        }
    }
    Ok(())
}

/// Stages the elements that the worker puts out, and collects the timers that it sets.
pub async fn drain(
    context: &Context,
    stage: &WorkerStage,
    mut from_worker: BundleOutput,
) -> Result<Output, BundleError> {
    let (plan, store) = (&context.job.plan, &context.job.store);
    let sinks = stage.sinks.iter().map(|(id, edge)| {
        let scanner = Scanner::new(plan.edges[edge.0].coder.clone());
        (id.as_str(), (context.collections.edge(*edge), scanner))
    });
    let mut sinks: BTreeMap<_, _> = sinks.collect();
    let unknown = |id: &str| BundleError::Protocol(format!("output for unknown '{id}'"));
    let mut output = Output::default();
    while let Some(chunk) = from_worker.next().await {
        match chunk? {
            (Channel::Timers { family_id, .. }, bytes) => {
                let mut families = stage.stateful.iter().flat_map(|dofn| &dofn.timer_families);
                let index = families.position(|family| family.id == family_id);
                let timers = output
                    .timers
                    .entry(index.ok_or_else(|| unknown(&family_id))?);
                timers.or_default().extend_from_slice(&bytes);
            }
            (Channel::Sink(sink), bytes) => block_in_place(|| {
                let (collection, scanner) =
                    sinks.get_mut(sink.as_str()).ok_or_else(|| unknown(&sink))?;
                let mut full = Vec::new();
                scanner.push(&bytes, &mut full)?;
                for block in full {
                    output.blocks.push(store.stage(*collection, block)?);
                }
                Ok::<_, BundleError>(())
            })?,
        }
    }
    for (collection, scanner) in sinks.into_values() {
        if let Some(block) = scanner.finish()? {
            output
                .blocks
                .push(block_in_place(|| store.stage(collection, block))?);
        }
    }
    Ok(output)
}
