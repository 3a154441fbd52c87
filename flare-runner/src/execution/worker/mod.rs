//! Runs the bundles of a worker node on SDK workers, and commits them.

mod call;
mod data;
mod pool;
mod process;
mod roots;
mod splitter;
mod state;
mod stateful;

use std::sync::Arc;

use beam_model_rs::fn_execution::ProcessBundleDescriptor;
use beam_model_rs::pipeline::ApiServiceDescriptor;
use flare_coders::Block;
use flare_engine::Splitting;
use flare_graph::{Stateful, WorkerStage};
use tokio::task::block_in_place;

pub use call::Call;
use data::Input;
pub use pool::WorkerPool;
use process::Processed;
use splitter::StartUp;
use stateful::Lane;

use super::context::{Bundle, Context, Effects, Update};
use super::error::BundleError;
use super::metrics::{DROPPED_LATE, MetricSet};
use super::user_state::BundleState;

pub struct WorkerNode {
    stage: WorkerStage,
    pool: Arc<WorkerPool>,
    descriptor: Arc<ProcessBundleDescriptor>,
    drain_descriptor: Option<Arc<ProcessBundleDescriptor>>,
    splitting: Splitting,
    may_split: bool,
    start_up: parking_lot::Mutex<StartUp>,
    /// Used only by a stateful stage.
    lanes: Vec<tokio::sync::Mutex<Lane>>,
}

impl WorkerNode {
    pub fn new(
        stage: &WorkerStage,
        pool: Arc<WorkerPool>,
        endpoint: &ApiServiceDescriptor,
        lanes: usize,
        ordered: bool,
    ) -> Self {
        Self {
            stage: stage.clone(),
            pool,
            descriptor: Arc::new(stage.descriptor(endpoint)),
            drain_descriptor: stage.drain_descriptor(endpoint).map(Arc::new),
            splitting: match &stage.splittable {
                None => Splitting::BetweenElements,
                Some(dofn) if dofn.unbounded => Splitting::Unbounded,
                Some(_) => Splitting::Bounded,
            },
            may_split: !ordered && stage.stateful.is_none(),
            start_up: Default::default(),
            lanes: (0..lanes).map(|_| Default::default()).collect(),
        }
    }

    pub async fn run(
        self: Arc<Self>,
        context: &Arc<Context>,
        bundle: &Bundle,
    ) -> Result<Effects, BundleError> {
        if let Some(dofn) = &self.stage.stateful {
            return self.run_stateful(context, bundle, dofn).await;
        }
        let input = Input {
            blocks: Box::new(context.read(bundle.input.clone())),
            timers: Default::default(),
        };
        let worker = self.pool.workers.worker(bundle.slot).await?;
        let processed = self.process(context, bundle, &worker, input, None).await?;
        commit(context, bundle, processed, MetricSet::default(), None).await
    }

    async fn run_stateful(
        self: &Arc<Self>,
        context: &Arc<Context>,
        bundle: &Bundle,
        dofn: &Stateful,
    ) -> Result<Effects, BundleError> {
        let job = &context.job;
        let mut lane = self.lanes[bundle.lane].lock().await;
        let work = block_in_place(|| lane.work(context, bundle, dofn, self.lanes.len()))?;
        let input_bytes = work.blocks.iter().map(Block::byte_size).sum();
        let _input_memory = job.store.memory().reserve("stateful input", input_bytes);
        let state = BundleState::new(job.store.clone(), &job.job_id, &dofn.step_name);
        let state = Arc::new(state.with_descriptor(self.descriptor.clone()));

        let mut processed = Processed {
            input: bundle.input.clone(),
            ..Processed::default()
        };
        if !(work.blocks.is_empty() && work.timers.is_empty()) {
            let input = Input {
                blocks: Box::new(work.blocks.into_iter().map(Ok)),
                timers: work.timers,
            };
            let worker = self.pool.workers.worker(bundle.slot).await?;
            let token = lane.take_cache(&worker, bundle);
            let user_state = Some((state.clone(), token));
            processed = self
                .process(context, bundle, &worker, input, user_state)
                .await?;
            lane.keep_cache(&worker, token);
        }

        let set = &processed.output.timers;
        let alarms = block_in_place(|| lane.finish(context, bundle, dofn, work.due, set, &state))?;
        let mut metrics = MetricSet::default();
        metrics.count(&dofn.step_name, DROPPED_LATE, work.dropped_late);
        let effects = commit(context, bundle, processed, metrics, Some(&state)).await?;
        Ok(Effects { alarms, ..effects })
    }
}

async fn commit(
    context: &Context,
    bundle: &Bundle,
    processed: Processed,
    mut metrics: MetricSet,
    state: Option<&BundleState>,
) -> Result<Effects, BundleError> {
    context.update(Update::Processed(bundle.id)).await?;
    let (job, node, response) = (&context.job, context.node(bundle), processed.response);
    // What was split off may have been trimmed by now.
    let bundle = &Bundle {
        input: processed.input,
        ..bundle.clone()
    };
    let roots = roots::stage_residuals(context, bundle, &response.residual_roots)?;
    metrics.merge(&MetricSet::from_infos(
        &response.monitoring_infos,
        &job.plan,
    ));
    let mut commit = context.bundle_commit(bundle, processed.output.blocks, metrics);
    if let Some(state) = state {
        state.write_to(&mut commit);
    }
    let effects = context.commit(node, commit, roots).await?;

    // The bundle stands whatever happens now: Beam makes finalization best effort.
    if let Some(control) = processed.control.filter(|_| response.requires_finalization)
        && let Err(error) = control.finalize().await
    {
        let stage = &node.name;
        (job.report)(format!(
            "A finalization callback of stage '{stage}' failed:\n{error}"
        ));
    }
    Ok(effects)
}
