//! The event loop of one job: starts the bundles that the scheduler offers, and reports back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use flare_engine::{Failure, MAX_ATTEMPTS, PoolId, ProcessingTime, Scheduler, StageId, Timestamp};
use flare_fnapi::{JobWorkers, LaunchError};
use flare_graph::{EdgeId, Node, NodeKind, WorkerStage};
use flare_store::{CollectionId, Commit};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, block_in_place};
use tokio_util::sync::CancellationToken;

use super::collections::Collections;
use super::context::{Bundle, Context, Effects, Span, Update, time_of_day};
use super::error::{BundleError, ExecutionError};
use super::nodes::{Executor, Nodes, RUNNER_POOL, cores};
use super::script::Script;
use super::side_input::SideInputs;
use super::trimming::Trimmer;
use super::worker::WorkerPool;
use super::{Execution, Outcome};

const QUEUED_UPDATES: usize = 64;
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

enum Finished {
    Slot(PoolId, usize, Result<(), LaunchError>),
    Bundle(Bundle, Result<Effects, BundleError>),
}

struct Driver {
    context: Arc<Context>,
    scheduler: Scheduler<CollectionId>,
    executors: Vec<Executor>,
    pools: Vec<Arc<WorkerPool>>,
    script: Option<Script>,
    trimmer: Trimmer,
    trimmed_at: Instant,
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
    let outcome = cancel.run_until_cancelled(driver.run()).await;
    driver.context.stopped.cancel();
    driver.tasks.shutdown().await;

    let job = &driver.context.job;
    let mut commit = Commit::new(&job.job_id);
    job.metrics.save(&mut commit);
    let saved = job.store.commit(commit).await;
    let outcome = outcome.unwrap_or(Ok(Outcome::Cancelled))?;
    saved?;
    Ok(outcome)
}

impl Driver {
    fn new(job: Execution, workers: &JobWorkers) -> Result<Self, ExecutionError> {
        let nodes = Nodes::new(&job.plan, workers)?;
        let collections =
            block_in_place(|| Collections::create(&job.store, &job.job_id, &job.plan))?;
        let script = Script::new(&job.plan);
        let mut scheduler = Scheduler::new(nodes.specs);
        if script.is_some() {
            scheduler.processing_time = ProcessingTime::Stopped(time_of_day());
        }
        let trimmer = Trimmer::new(collections.unbounded(&job.plan));
        let (sender, updates) = mpsc::channel(QUEUED_UPDATES);
        Ok(Self {
            context: Arc::new(Context {
                side_inputs: SideInputs::new(&job.plan),
                job,
                collections,
                updates: sender,
                processing_time: Mutex::new(scheduler.processing_time),
                stopped: CancellationToken::new(),
            }),
            scheduler,
            executors: nodes.executors,
            pools: nodes.pools,
            script,
            trimmer,
            trimmed_at: Instant::now(),
            updates,
            tasks: JoinSet::new(),
        })
    }

    /// A slot takes bundles only once its worker is up, so none waits on a slow starter.
    fn connect_slots(&mut self) {
        for slot in 0..cores() {
            self.scheduler.handle_slot_ready(RUNNER_POOL, slot);
        }
        for (index, pool) in self.pools.iter().enumerate() {
            for slot in 0..pool.slots {
                let workers = pool.workers.clone();
                self.tasks.spawn(async move {
                    Finished::Slot(PoolId(index), slot, workers.worker(slot).await.map(drop))
                });
            }
        }
    }

    async fn run(&mut self) -> Result<Outcome, ExecutionError> {
        let drain = self.context.job.drain.clone();
        loop {
            self.free_what_is_consumed();
            if self.scheduler.is_done() {
                // Sources may have seen the drain before this loop did.
                return Ok(if drain.is_cancelled() {
                    Outcome::Drained
                } else {
                    Outcome::Done
                });
            }
            let now = time_of_day();
            while let Some(bundle) = self.scheduler.poll_bundle(now) {
                self.start(bundle);
            }
            if self.script.is_some() && self.scheduler.script_may_step(now) {
                self.step_script().await?;
                continue;
            }
            for (index, pool) in self.pools.iter().enumerate() {
                pool.set_idle_slots(self.scheduler.idle_slots(PoolId(index)));
            }

            let wakeup = self.scheduler.poll_wakeup(now);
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
                () = drain.cancelled(), if !self.scheduler.hurrying => self.scheduler.hurrying = true,
                () = tokio::time::sleep(time_until(wakeup, now)), if wakeup.is_some() => {}
            }
        }
    }

    fn start(&mut self, bundle: Bundle) {
        let context = self.context.clone();
        let executor = self.executors[bundle.stage.0].clone();
        self.tasks.spawn(async move {
            let started = Instant::now();
            let result = executor.run(&context, &bundle).await;
            tracing::debug!(
                job = context.job.job_id,
                stage = context.node(&bundle).name,
                slot = bundle.slot,
                rows = bundle.input.iter().map(Span::len).sum::<u64>(),
                took = ?started.elapsed(),
                "a bundle ended"
            );
            Finished::Bundle(bundle, result)
        });
    }

    async fn step_script(&mut self) -> Result<(), ExecutionError> {
        if let Some(script) = &mut self.script {
            let stepped = script.step(&self.context, &mut self.scheduler).await;
            let stage = "TestStream".to_owned();
            if !stepped.map_err(|cause| ExecutionError::Stage { stage, cause })? {
                self.script = None;
            }
            *self.context.processing_time.lock() = self.scheduler.processing_time;
        }
        Ok(())
    }

    fn handle_update(&mut self, update: Update) {
        match update {
            Update::Processed(bundle) => self.scheduler.handle_processed(bundle),
            Update::Paged { values, until } => self.trimmer.handle_paged(values, until),
            Update::Split {
                bundle,
                kept,
                residuals,
            } => {
                let handed_back = residuals.iter().map(|residual| &residual.span);
                self.trimmer.handle_scheduled(handed_back.chain(&kept));
                self.scheduler.handle_split(bundle, kept, residuals);
            }
        }
    }

    fn handle_finished(&mut self, finished: Finished) -> Result<(), ExecutionError> {
        match finished {
            Finished::Slot(pool, slot, connected) => {
                connected?;
                self.scheduler.handle_slot_ready(pool, slot);
            }
            Finished::Bundle(bundle, Ok(effects)) => {
                let outputs = effects.outputs.iter().map(|(_, span)| span);
                let residuals = effects.residuals.iter().map(|residual| &residual.span);
                self.trimmer.handle_scheduled(outputs.chain(residuals));
                self.scheduler.handle_commit(bundle.id, effects);
            }
            Finished::Bundle(bundle, Err(error)) => self.handle_failure(&bundle, error)?,
        }
        Ok(())
    }

    fn handle_failure(
        &mut self,
        bundle: &Bundle,
        error: BundleError,
    ) -> Result<(), ExecutionError> {
        let job = &self.context.job;
        job.metrics.fail(bundle.id.0);
        let stage = describe(self.context.node(bundle));
        let cause = match error {
            // Only these are of a kind that another attempt may get past.
            BundleError::Worker(_) | BundleError::WorkerLost(_) => error.to_string(),
            BundleError::Launch(error) => return Err(error.into()),
            cause => return Err(ExecutionError::Stage { stage, cause }),
        };
        if self.scheduler.handle_failure(bundle.id) == Failure::OutOfAttempts {
            return Err(ExecutionError::OutOfAttempts { stage, cause });
        }
        let attempt = bundle.attempt;
        (job.report)(format!(
            "{stage} failed on attempt {attempt} of {MAX_ATTEMPTS} and is retried:\n{cause}"
        ));
        Ok(())
    }

    fn free_what_is_consumed(&mut self) {
        let Context {
            job,
            collections,
            side_inputs,
            ..
        } = &*self.context;
        while let Some(edge) = self.scheduler.poll_consumed_edge() {
            let edge = EdgeId(edge.0);
            side_inputs.forget(edge);
            job.store.release(collections.edge(edge));
            if let Some(auxiliary) = collections.auxiliary(job.plan.edges[edge.0].producer) {
                job.store.release(auxiliary);
            }
        }
        if self.trimmed_at.elapsed() >= TRIM_INTERVAL {
            self.trimmed_at = Instant::now();
            for (collection, before_row) in self.trimmer.poll_trims(self.scheduler.unconsumed()) {
                job.store.trim(collection, before_row);
            }
            side_inputs.free_old_windows(|reader| self.scheduler.watermark(StageId(reader.0)));
        }
    }
}

/// Any of a stage's fused steps may be the one that failed, so it is not named by the first alone.
fn describe(node: &Node) -> String {
    match &node.kind {
        NodeKind::Worker(WorkerStage { steps, .. }) if steps.len() > 1 => {
            format!("Stage '{}' to '{}'", steps[0], steps[steps.len() - 1])
        }
        _ => format!("Stage '{}'", node.name),
    }
}

fn time_until(wakeup: Option<Timestamp>, now: Timestamp) -> Duration {
    let millis = wakeup.map_or(0, |wakeup| wakeup.millis().saturating_sub(now.millis()));
    Duration::from_millis(millis.max(0) as u64)
}
