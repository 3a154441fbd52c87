//! Runs one bundle of a worker node on an SDK worker, and commits it.

mod data;
mod side_input;
mod splitter;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use beam_model_rs::fn_execution::process_bundle_request::{CacheToken, cache_token};
use beam_model_rs::fn_execution::{ProcessBundleDescriptor, ProcessBundleResponse};
use beam_model_rs::pipeline::ApiServiceDescriptor;
use flare_fnapi::{BundleControl, BundleSpec, Pool, Worker, WorkerError};
use flare_graph::WorkerStage;
use flare_store::StagedBlock;
use tokio_util::sync::CancellationToken;

pub use side_input::SideInputs;
use splitter::Splitter;
use state::StageState;

use super::context::{Bundle, Committed, Context, Span, Update};
use super::error::BundleError;
use super::metrics::MetricSet;

/// The workers of one environment.
pub struct WorkerPool {
    pub workers: Arc<Pool>,
    /// Slots with nothing to run, which running bundles may split for.
    idle_slots: AtomicUsize,
}

impl WorkerPool {
    pub fn new(workers: Arc<Pool>) -> Self {
        Self {
            workers,
            idle_slots: AtomicUsize::new(0),
        }
    }

    pub fn set_idle_slots(&self, count: usize) {
        self.idle_slots.store(count, Ordering::Relaxed);
    }

    fn has_idle_slot(&self) -> bool {
        self.idle_slots.load(Ordering::Relaxed) > 0
    }
}

pub struct WorkerNode {
    stage: WorkerStage,
    pool: Arc<WorkerPool>,
    descriptor: Arc<ProcessBundleDescriptor>,
    cache_tokens: Vec<CacheToken>,
}

/// A bundle that its worker has finished, ready to commit.
struct Processed {
    /// What is left of the input after splits.
    input: Vec<Span>,
    outputs: Vec<StagedBlock>,
    response: ProcessBundleResponse,
    control: BundleControl,
}

impl WorkerNode {
    pub fn new(
        stage: &WorkerStage,
        pool: Arc<WorkerPool>,
        endpoint: &ApiServiceDescriptor,
    ) -> Self {
        // A side input is complete before it is read, so one token serves for the whole job.
        let cache_tokens = stage.side_inputs.iter().map(|side| CacheToken {
            token: format!("side input {}", side.edge.0).into(),
            r#type: Some(cache_token::Type::SideInput(cache_token::SideInput {
                transform_id: side.transform_id.clone(),
                side_input_id: side.side_input_id.clone(),
            })),
        });
        Self {
            stage: stage.clone(),
            pool,
            descriptor: Arc::new(stage.descriptor(endpoint)),
            cache_tokens: cache_tokens.collect(),
        }
    }

    pub async fn run(
        self: Arc<Self>,
        context: &Arc<Context>,
        bundle: &Bundle,
    ) -> Result<Committed, BundleError> {
        let worker = self.pool.workers.worker(bundle.slot).await?;
        let processed = match self.process(context, bundle, &worker).await {
            Err(BundleError::Worker(WorkerError::Disconnected)) => {
                let loss = self.pool.workers.describe_loss(&worker).await;
                return Err(BundleError::WorkerLost(loss));
            }
            processed => processed?,
        };
        context.update(Update::Processed(bundle.id)).await?;
        self.commit(context, bundle, processed).await
    }

    async fn process(
        self: &Arc<Self>,
        context: &Arc<Context>,
        bundle: &Bundle,
        worker: &Arc<Worker>,
    ) -> Result<Processed, BundleError> {
        let state = StageState {
            context: context.clone(),
            node: self.clone(),
        };
        let spec = BundleSpec {
            descriptor: self.descriptor.clone(),
            cache_tokens: self.cache_tokens.clone(),
            state: Arc::new(state),
        };
        let running = worker.start_bundle(spec).await?;
        let element_limit = AtomicU64::new(u64::MAX);
        let answered = CancellationToken::new();
        let splitter = Splitter::new(context, self, bundle, &running.control, &element_limit);

        let feed = data::feed(context, &self.stage, bundle, running.input, &element_limit);
        let respond = async {
            let response = running.response.await;
            answered.cancel();
            Ok(response)
        };
        // A worker's failure also shows on its data streams, but only the response explains it.
        let (fed, outputs, response, input) = tokio::try_join!(
            async { defer_worker_error(feed.await) },
            async { defer_worker_error(data::drain(context, &self.stage, running.output).await) },
            respond,
            async { defer_worker_error(splitter.watch(&answered).await) },
        )?;
        let response = response?;
        fed?;
        Ok(Processed {
            input: input?,
            outputs: outputs?,
            response,
            control: running.control,
        })
    }

    async fn commit(
        &self,
        context: &Context,
        bundle: &Bundle,
        processed: Processed,
    ) -> Result<Committed, BundleError> {
        let (job, node, response) = (&context.job, context.node(bundle), processed.response);
        let roots = splitter::stage_residuals(context, bundle, &response.residual_roots)?;
        let mut commit = context.begin_commit(node, &processed.input);
        for block in processed.outputs {
            commit.append(block);
        }
        let metrics = MetricSet::from_infos(&response.monitoring_infos, &job.plan);
        job.metrics.commit(bundle.id.0, metrics, &mut commit);
        let committed = context.commit(node, commit, roots).await?;

        // The bundle stands whatever happens now: Beam makes finalization best effort.
        if response.requires_finalization
            && let Err(error) = processed.control.finalize().await
        {
            let stage = &node.name;
            (job.report)(format!(
                "A finalization callback of stage '{stage}' failed:\n{error}"
            ));
        }
        Ok(committed)
    }
}

fn defer_worker_error<T>(
    result: Result<T, BundleError>,
) -> Result<Result<T, WorkerError>, BundleError> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(BundleError::Worker(error)) => Ok(Err(error)),
        Err(fatal) => Err(fatal),
    }
}
