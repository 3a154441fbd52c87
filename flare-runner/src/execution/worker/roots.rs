//! The parts of elements that a splittable DoFn hands back, written out to be processed later.

use beam_model_rs::fn_execution::{BundleApplication, DelayedBundleApplication};
use bytes::Bytes;
use flare_coders::Scanner;
use flare_engine::Timestamp;
use flare_graph::{NodeId, NodeKind};
use tokio::task::block_in_place;

use crate::execution::context::{Bundle, Context, StagedRoot, time_of_day};
use crate::execution::error::BundleError;

pub fn stage_residuals(
    context: &Context,
    bundle: &Bundle,
    residuals: &[DelayedBundleApplication],
) -> Result<Vec<StagedRoot>, BundleError> {
    let now = time_of_day().millis();
    let mut roots = Vec::new();
    for residual in residuals {
        let delay = residual.requested_time_delay.unwrap_or_default();
        let resume_at =
            Timestamp::from_millis(now.saturating_add(millis(delay.seconds, delay.nanos)));
        if let Some(application) = &residual.application {
            roots.extend(stage_root(context, bundle, application, resume_at)?);
        }
    }
    Ok(roots)
}

pub fn stage_root(
    context: &Context,
    bundle: &Bundle,
    root: &BundleApplication,
    resume_at: Timestamp,
) -> Result<Vec<StagedRoot>, BundleError> {
    let collection = context.collections.auxiliary(NodeId(bundle.stage.0));
    let collection = collection.ok_or_else(|| {
        BundleError::Protocol(
            "part of an element came back from a DoFn that is not splittable".into(),
        )
    })?;
    let mut scanner = Scanner::new(context.input_coder(bundle).clone());
    let mut blocks = Vec::new();
    scanner.push(&as_stored(context, bundle, root)?, &mut blocks)?;
    blocks.extend(scanner.finish()?);

    let watermarks = root.output_watermarks.values();
    let hold = watermarks.map(|at| millis(at.seconds, at.nanos)).min();
    let hold = hold.map_or(Timestamp::START, Timestamp::from_millis);
    let stage = |block| {
        Ok(StagedRoot {
            block: block_in_place(|| context.job.store.stage(collection, block))?,
            hold,
            resume_at,
        })
    };
    blocks.into_iter().map(stage).collect()
}

/// Java writes a root's custom window without the framing that the stage's input has.
fn as_stored(
    context: &Context,
    bundle: &Bundle,
    root: &BundleApplication,
) -> Result<Bytes, BundleError> {
    let dofn = match &context.node(bundle).kind {
        NodeKind::Worker(stage) => stage.splittable.as_ref(),
        _ => None,
    };
    let Some(dofn) = dofn.filter(|dofn| dofn.bare_windows) else {
        return Ok(root.element.clone());
    };
    block_in_place(|| {
        for block in context.read(bundle.input.clone()) {
            if let Some(framed) =
                dofn.frame_root(&root.element, block?.rows().map(|row| row.window))
            {
                return Ok(framed.into());
            }
        }
        Err(BundleError::Protocol(
            "a split in a window that was not sent".into(),
        ))
    })
}

fn millis(seconds: i64, nanos: i32) -> i64 {
    let whole = seconds.saturating_mul(1000);
    whole.saturating_add(i64::from(nanos / 1_000_000))
}
