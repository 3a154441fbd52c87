//! The task that takes one job from preparation to its end. Nothing else changes a job's state.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use flare_fnapi::{JobContext, JobWorkers, LaunchError, WorkerPlan};
use flare_graph::NodeKind;
use futures::FutureExt;
use tokio::sync::oneshot;

use super::record::{Ending, State};
use super::{Job, Jobs, RunRequest};
use crate::admin::log_entry::Level;
use crate::artifacts::{self, CachedArtifact, Staged};
use crate::error::{Error, Result, blocking};
use crate::execution::{Execution, Outcome, has_refreshing_global_side_input};

/// How long a prepared job waits to be run.
const PREPARATION_LIFETIME: Duration = Duration::from_secs(60 * 60);
const ORPHANED: &str = "Cancelling the job, because the program that submitted it has ended. \
                        To let jobs outlive their programs, start the server with `flare up`.";

struct Driver {
    jobs: Arc<Jobs>,
    job: Arc<Job>,
}

pub(super) async fn drive(jobs: Arc<Jobs>, job: Arc<Job>, run: oneshot::Receiver<RunRequest>) {
    let driver = Driver { jobs, job };
    tokio::select! {
        biased;
        () = driver.job.cancel.cancelled() => driver.discard(driver.interrupted()),
        Ok(request) = run => driver.run(request).await,
        () = tokio::time::sleep(PREPARATION_LIFETIME) => {
            driver.discard(Ending::Failed("The job was prepared but never run.".into()));
        }
    }
    let jobs = driver.jobs.clone();
    drop(driver);
    if !jobs.lifetime.is_stopping() {
        let tidied = blocking(move || {
            jobs.cache.evict()?;
            jobs.archive.prune(|id| jobs.live.lock().contains_key(id))
        });
        if let Err(error) = tidied.await {
            tracing::warn!("cannot remove old artifacts and jobs: {error}");
        }
    }
}

impl Driver {
    /// Ends a job that never started. It leaves no record; only those who follow it hear why.
    fn discard(&self, ending: Ending) {
        self.jobs.live.lock().remove(&self.job.id);
        self.job.record.send_modify(|record| record.end(ending));
        self.job.cancel.cancel();
    }

    async fn run(
        &self,
        RunRequest {
            client,
            staged,
            accepted,
        }: RunRequest,
    ) {
        let busy = self.jobs.lifetime.hold();
        let log = self.job.log.clone();
        let context = JobContext {
            job_id: self.job.id.clone(),
            options: self.job.options.clone(),
            side_inputs_change: has_refreshing_global_side_input(&self.job.plan),
            client,
            log: Arc::new(move |line| log.relay(line)),
        };
        let admitted = contain(self.admit(context, staged)).await;
        let (plan, _artifacts) = match admitted.unwrap_or_else(|panic| Err(Error::Refused(panic))) {
            Ok(admitted) => admitted,
            Err(refusal) => {
                self.discard(Ending::Failed(refusal.to_string()));
                let _ = accepted.send(Err(refusal));
                return;
            }
        };

        let activity = self.jobs.archive.store.activity();
        let mut workers = None;
        let work = contain(self.start_and_execute(plan, accepted, &mut workers));
        let ending = self
            .watch_for_requests(work)
            .await
            .unwrap_or_else(Ending::Failed);
        let on_record = self.finish(ending).await;
        drop(busy);

        if let Some(workers) = workers {
            workers.shutdown().await;
        }
        drop(activity);
        let (archive, id) = (self.jobs.archive.clone(), self.job.id.clone());
        // A job whose end could not be stored stays in memory, the only place that knows of it.
        if on_record {
            if let Err(error) = blocking(move || archive.release(&id)).await {
                tracing::warn!("cannot release job {}: {error}", self.job.id);
            }
            self.jobs.live.lock().remove(&self.job.id);
        }
    }

    /// Refuses a job whose workers cannot run here.
    async fn admit(
        &self,
        context: JobContext,
        staged: Option<Staged>,
    ) -> Result<(WorkerPlan, Vec<CachedArtifact>)> {
        let Staged {
            environments,
            artifacts,
        } = match staged {
            Some(staged) => staged,
            None => artifacts::unstaged(self.job.plan.environments.clone(), &self.job.options)?,
        };
        let plan = self.jobs.host.prepare(context, environments).await;
        let plan = plan.map_err(|error| self.refusal(error))?;
        tokio::fs::create_dir(self.jobs.archive.folder(&self.job.id)).await?;
        for notice in plan.notices() {
            self.job.log.say(Level::Info, notice);
        }
        for warning in self.job.plan.warnings() {
            self.job.log.say(Level::Warning, warning);
        }
        Ok((plan, artifacts))
    }

    /// Users know an environment only by the transforms that run in it.
    fn refusal(&self, error: LaunchError) -> Error {
        let step = self
            .job
            .plan
            .nodes
            .iter()
            .find_map(|node| match (&node.kind, &error) {
                (NodeKind::Worker(stage), LaunchError::Refused { environment_id, .. })
                    if stage.environment_id == *environment_id =>
                {
                    stage.steps.first()
                }
                _ => None,
            });
        match step {
            Some(step) => Error::Refused(format!("transform {step:?} cannot run: {error}")),
            None => error.into(),
        }
    }

    /// Leaves the workers in `workers`, for stopping them must not delay the job's end.
    async fn start_and_execute(
        &self,
        plan: WorkerPlan,
        accepted: oneshot::Sender<Result<()>>,
        workers: &mut Option<Arc<JobWorkers>>,
    ) -> Ending {
        let Self { jobs, job } = self;
        let log = job.log.clone();
        let starting = plan.start(move |reason| log.say(Level::Warning, reason));
        let recording = async {
            let recorded = self.record_submission().await;
            let failure = recorded.as_ref().err().map(Error::to_string);
            let _ = accepted.send(recorded);
            failure
        };
        let (failure, started) = tokio::join!(recording, job.cancel.run_until_cancelled(starting));
        let workers = match started {
            Some(Ok(started)) => workers.insert(Arc::new(started)),
            Some(Err(error)) => return Ending::Failed(error.to_string()),
            None => return self.interrupted(),
        };
        if let Some(failure) = failure {
            return Ending::Failed(failure);
        }
        *job.workers.lock() = Arc::downgrade(workers);
        if !job.cancel.is_cancelled() && !job.drain.is_cancelled() {
            self.enter(State::Running);
        }

        let log = job.log.clone();
        let execution = Execution {
            job_id: job.id.clone(),
            plan: job.plan.clone(),
            store: jobs.archive.store.clone(),
            metrics: job.metrics.clone(),
            report: Arc::new(move |warning| log.say(Level::Warning, warning)),
            drain: job.drain.clone(),
        };
        match execution.run(workers, job.cancel.clone()).await {
            Ok(Outcome::Done) => Ending::Done,
            Ok(Outcome::Drained) => Ending::Drained,
            Err(error) if !job.cancel.is_cancelled() => Ending::Failed(error.to_string()),
            // A client that cancels may take its workers away at the same moment.
            Ok(Outcome::Cancelled) | Err(_) => self.interrupted(),
        }
    }

    async fn record_submission(&self) -> Result<()> {
        self.job
            .record
            .send_modify(|record| record.enter(State::Starting));
        let (archive, job) = (self.jobs.archive.clone(), self.job.clone());
        let record = archive.save(&job.record.borrow());
        blocking(move || archive.save_submission(&job.id, &job.pipeline, &job.options)).await?;
        record.await?;
        Ok(())
    }

    /// Runs `work`, showing the job as DRAINING or CANCELLING from the moment that is asked for.
    async fn watch_for_requests<T>(&self, work: impl Future<Output = T>) -> T {
        let draining = async {
            self.job.drain.cancelled().await;
            self.enter(State::Draining);
            std::future::pending().await
        };
        tokio::pin!(work);
        tokio::select! {
            biased;
            result = &mut work => return result,
            () = self.job.cancel.cancelled() => {}
            () = draining => {}
        }
        if !self.jobs.lifetime.is_stopping() {
            if self.job.owner.is_cancelled() {
                self.job.log.say(Level::Warning, ORPHANED.to_owned());
            }
            self.enter(State::Cancelling);
        }
        work.await
    }

    /// How a job ends once its token has fired.
    fn interrupted(&self) -> Ending {
        let cancelling = self.job.record.borrow().state() == State::Cancelling;
        if self.jobs.lifetime.is_stopping() && !cancelling {
            Ending::server_stopped()
        } else {
            Ending::Cancelled
        }
    }

    /// Publishes a passing state without waiting for the disk: after a crash the job is FAILED anyway.
    fn enter(&self, state: State) {
        self.job.record.send_modify(|record| record.enter(state));
        drop(self.jobs.archive.save(&self.job.record.borrow()));
    }

    /// Publishes the last state once it is durable. Returns whether it could be stored.
    async fn finish(&self, ending: Ending) -> bool {
        let mut record = self.job.record.borrow().clone();
        record.end(ending);
        let saved = self.jobs.archive.save(&record).await;
        if let Err(error) = &saved {
            tracing::error!("cannot record the end of job {}: {error}", record.id);
            if record.has_succeeded() {
                record.history.pop();
                record.end(Ending::Failed(format!(
                    "The job's end could not be recorded: {error}"
                )));
            }
        }
        tracing::info!(
            "job {} {:?} is {}",
            record.id,
            record.name,
            record.state().as_str_name()
        );
        self.job.record.send_replace(record);
        saved.is_ok()
    }
}

/// Turns a panic into the message of an error, so that it ends one job and no more.
async fn contain<T>(work: impl Future<Output = T>) -> std::result::Result<T, String> {
    let describe = |panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        format!(
            "Internal error in FlareDB: {}",
            text.unwrap_or("a panic with no message")
        )
    };
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .map_err(describe)
}
