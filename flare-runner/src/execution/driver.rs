//! The event loop of one job: starts the bundles that the scheduler offers, and reports back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use flare_engine::{
    BundleId, Failure, Intake, MAX_ATTEMPTS, PoolId, Scheduler, StageId, StageSpec, Timestamp,
};
use flare_fnapi::{JobWorkers, LaunchError};
use flare_graph::{EdgeId, Node, NodeId, NodeKind};
use flare_store::{CollectionId, Commit};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, block_in_place};
use tokio_util::sync::CancellationToken;

use super::collections::Collections;
use super::context::{Bundle, Committed, Context, Update, processing_time};
use super::error::{BundleError, ExecutionError};
use super::worker::{SideInputs, WorkerNode, WorkerPool};
use super::{Execution, Outcome, runner_nodes};

/// Worker pools are numbered from 0; runner nodes share this one.
const RUNNER_POOL: PoolId = PoolId(usize::MAX);
const QUEUED_UPDATES: usize = 64;

enum Finished {
    Slot(PoolId, usize, Result<(), LaunchError>),
    Bundle(BundleId, StageId, u32, Result<Committed, BundleError>),
}

struct Driver {
    context: Arc<Context>,
    scheduler: Scheduler<CollectionId>,
    pools: Vec<Arc<WorkerPool>>,
    worker_nodes: BTreeMap<StageId, Arc<WorkerNode>>,
    updates: mpsc::Receiver<Update>,
    tasks: JoinSet<Finished>,
}

pub async fn drive(
    job: Execution,
    workers: &JobWorkers,
    cancel: CancellationToken,
) -> Result<Outcome, ExecutionError> {
    let mut driver = Driver::new(job, workers)?;
    let _stop_blocking_work = driver.context.stopped.clone().drop_guard();
    driver.connect_slots();
    let outcome = cancel
        .run_until_cancelled(driver.run())
        .await
        .unwrap_or(Ok(Outcome::Cancelled));
    driver.context.stopped.cancel();
    driver.tasks.shutdown().await;

    let job = &driver.context.job;
    let mut commit = Commit::new(&job.job_id);
    job.metrics.save(&mut commit);
    let saved = job.store.commit(commit).await;
    let outcome = outcome?;
    saved?;
    Ok(outcome)
}

impl Driver {
    fn new(job: Execution, workers: &JobWorkers) -> Result<Self, ExecutionError> {
        let mut pools = Vec::new();
        let mut pool_ids = BTreeMap::new();
        for environment in job.plan.environments.keys() {
            let pool = workers.pool(environment).ok_or_else(|| {
                ExecutionError::Bug(format!("environment {environment} has no workers"))
            })?;
            pool_ids.insert(environment, PoolId(pools.len()));
            pools.push(Arc::new(WorkerPool::new(pool)));
        }

        let mut specs = Vec::new();
        let mut worker_nodes = BTreeMap::new();
        for (index, node) in job.plan.nodes.iter().enumerate() {
            let mut pool = RUNNER_POOL;
            if let NodeKind::Worker(stage) = &node.kind {
                pool = pool_ids[&stage.environment_id];
                let workers_pool = pools[pool.0].clone();
                let worker_node = WorkerNode::new(stage, workers_pool, &workers.endpoint());
                worker_nodes.insert(StageId(index), Arc::new(worker_node));
            }
            specs.push(stage_spec(node, pool));
        }

        let collections =
            block_in_place(|| Collections::create(&job.store, &job.job_id, &job.plan))?;
        let (sender, updates) = mpsc::channel(QUEUED_UPDATES);
        Ok(Self {
            context: Arc::new(Context {
                job,
                collections,
                side_inputs: SideInputs::default(),
                updates: sender,
                stopped: CancellationToken::new(),
            }),
            scheduler: Scheduler::new(specs),
            pools,
            worker_nodes,
            updates,
            tasks: JoinSet::new(),
        })
    }

    /// A slot takes bundles only once its worker is up, so none waits on a slow starter.
    fn connect_slots(&mut self) {
        for slot in 0..available_parallelism().map_or(1, usize::from) {
            self.scheduler.handle_slot_ready(RUNNER_POOL, slot);
        }
        for (index, pool) in self.pools.iter().enumerate() {
            for slot in 0..pool.workers.slots() {
                let workers = pool.workers.clone();
                self.tasks.spawn(async move {
                    Finished::Slot(PoolId(index), slot, workers.worker(slot).await.map(drop))
                });
            }
        }
    }

    async fn run(&mut self) -> Result<Outcome, ExecutionError> {
        loop {
            self.release_consumed_edges();
            if self.scheduler.is_done() {
                return Ok(Outcome::Done);
            }
            let now = processing_time();
            while let Some(bundle) = self.scheduler.poll_bundle(now) {
                self.start(bundle);
            }
            for (index, pool) in self.pools.iter().enumerate() {
                pool.set_idle_slots(self.scheduler.idle_slots(PoolId(index)));
            }

            let wakeup = self.scheduler.poll_wakeup();
            if self.tasks.is_empty() && wakeup.is_none() {
                return Err(ExecutionError::Bug("no stage can advance".into()));
            }
            tokio::select! {
                Some(update) = self.updates.recv() => self.handle_update(update),
                Some(finished) = self.tasks.join_next() => {
                    // A bundle's splits must be known before its end is.
                    while let Ok(update) = self.updates.try_recv() {
                        self.handle_update(update);
                    }
                    let finished = finished.map_err(|panic| ExecutionError::Bug(panic.to_string()));
                    self.handle_finished(finished?)?;
                }
                () = tokio::time::sleep(time_until(wakeup, now)), if wakeup.is_some() => {}
            }
        }
    }

    fn start(&mut self, bundle: Bundle) {
        let context = self.context.clone();
        let worker_node = self.worker_nodes.get(&bundle.stage).cloned();
        self.tasks.spawn(async move {
            let result = match worker_node {
                Some(node) => node.run(&context, &bundle).await,
                None => runner_nodes::run(&context, &bundle).await,
            };
            Finished::Bundle(bundle.id, bundle.stage, bundle.attempt, result)
        });
    }

    fn handle_update(&mut self, update: Update) {
        match update {
            Update::Processed(bundle) => self.scheduler.handle_processed(bundle),
            Update::Split {
                bundle,
                kept,
                residuals,
            } => self.scheduler.handle_split(bundle, kept, residuals),
        }
    }

    fn handle_finished(&mut self, finished: Finished) -> Result<(), ExecutionError> {
        match finished {
            Finished::Slot(pool, slot, connected) => {
                connected?;
                self.scheduler.handle_slot_ready(pool, slot);
            }
            Finished::Bundle(bundle, _, _, Ok(Committed { outputs, residuals })) => {
                let outputs = outputs.into_iter();
                let outputs = outputs.map(|(edge, span)| (flare_engine::EdgeId(edge.0), span));
                self.scheduler
                    .handle_commit(bundle, outputs.collect(), residuals);
            }
            Finished::Bundle(bundle, stage, attempt, Err(error)) => {
                let job = &self.context.job;
                job.metrics.fail(bundle.0);
                let stage = format!("Stage '{}'", job.plan.nodes[stage.0].name);
                let cause = match error {
                    // Only these are of a kind that another attempt may get past.
                    BundleError::Worker(_) | BundleError::WorkerLost(_) => error.to_string(),
                    BundleError::Launch(error) => return Err(error.into()),
                    cause => return Err(ExecutionError::Stage { stage, cause }),
                };
                if self.scheduler.handle_failure(bundle) == Failure::OutOfAttempts {
                    return Err(ExecutionError::OutOfAttempts { stage, cause });
                }
                (job.report)(format!(
                    "{stage} failed on attempt {attempt} of {MAX_ATTEMPTS} and is retried:\n{cause}"
                ));
            }
        }
        Ok(())
    }

    fn release_consumed_edges(&mut self) {
        let context = &self.context;
        while let Some(edge) = self.scheduler.poll_consumed_edge() {
            let edge = EdgeId(edge.0);
            let producer: NodeId = context.job.plan.edges[edge.0].producer;
            context.side_inputs.forget(edge);
            context.job.store.release(context.collections.edge(edge));
            if let Some(auxiliary) = context.collections.auxiliary(producer) {
                context.job.store.release(auxiliary);
            }
        }
    }
}

fn stage_spec(node: &Node, pool: PoolId) -> StageSpec {
    let engine_edge = |edge: &EdgeId| flare_engine::EdgeId(edge.0);
    let (intake, side_inputs) = match &node.kind {
        // Bounded input is never late, even when a DoFn moves timestamps back, so groups close
        // only at the end.
        NodeKind::Impulse | NodeKind::GroupByKey(_) => (Intake::Once, &[][..]),
        NodeKind::Flatten | NodeKind::Reshuffle => (Intake::Whole, &[][..]),
        NodeKind::Worker(stage) => (Intake::Divided, &stage.side_inputs[..]),
    };
    let side_inputs = side_inputs.iter().map(|side| engine_edge(&side.edge));
    StageSpec {
        inputs: node.inputs.iter().map(engine_edge).collect(),
        side_inputs: side_inputs.collect(),
        outputs: node.outputs.iter().map(engine_edge).collect(),
        intake,
        pool,
    }
}

fn time_until(wakeup: Option<Timestamp>, now: Timestamp) -> Duration {
    let millis = wakeup.map_or(0, |wakeup| wakeup.millis().saturating_sub(now.millis()));
    Duration::from_millis(millis.max(0) as u64)
}
