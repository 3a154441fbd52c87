//! Every job of a server, live or archived: submitting them, and answering questions about them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use beam_model_rs::job_management::{JobInfo, MetricResults, PrepareJobRequest};
use beam_model_rs::pipeline::Pipeline;
use flare_fnapi::WorkerHost;
use flare_graph::Drawing;
use flare_store::Store;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::archive::{Archive, removed};
use super::feed::Feed;
use super::log::{JobLog, LogReader};
use super::record::State;
use super::{Job, Preparation, RunRequest, driver, new_job_id, options};
use crate::admin::{JobRecord, WorkerStatus};
use crate::artifacts::{self, ArtifactCache};
use crate::data_dir::DataDir;
use crate::error::{Error, Result, blocking};
use crate::execution::JobMetrics;
use crate::server::Lifetime;

const ARTIFACT_CACHE_BYTES: u64 = 4 << 30;
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Jobs {
    pub(super) archive: Archive,
    pub(super) cache: ArtifactCache,
    pub(super) host: WorkerHost,
    pub(super) lifetime: Lifetime,
    pub(super) live: Mutex<HashMap<String, Arc<Job>>>,
    drivers: TaskTracker,
}

impl Jobs {
    /// Blocks.
    pub fn open(dir: &DataDir, store: Store, host: WorkerHost, lifetime: Lifetime) -> Result<Self> {
        Ok(Self {
            archive: Archive::open(store, dir.folder("jobs")?)?,
            cache: ArtifactCache::open(dir.folder("artifacts")?, ARTIFACT_CACHE_BYTES)?,
            host,
            lifetime,
            live: Mutex::default(),
            drivers: TaskTracker::new(),
        })
    }

    /// Checks and plans a pipeline. The id serves for staging, running and all that follows.
    pub async fn prepare(self: &Arc<Self>, request: PrepareJobRequest) -> Result<String> {
        let mut options = request.pipeline_options.unwrap_or_default();
        let (client, lease) = options::take_submitter(&mut options)?
            .map_or((None, None), |submitter| {
                (Some(submitter.context), submitter.lease)
            });
        let owner = self.lifetime.owner(lease.as_deref())?;
        let pipeline = request
            .pipeline
            .ok_or_else(|| Error::Invalid("the request has no pipeline".into()))?;
        let (plan, pipeline) =
            blocking(move || Ok((flare_graph::plan(&pipeline)?, pipeline))).await?;

        let id = new_job_id();
        let name = options::job_name(&options, &request.job_name);
        let (run, run_request) = oneshot::channel();
        let job = Arc::new(Job {
            id: id.clone(),
            pipeline,
            options,
            plan: Arc::new(plan),
            record: watch::Sender::new(JobRecord::prepared(id.clone(), name)),
            log: Arc::new(JobLog::new(self.archive.folder(&id))),
            metrics: JobMetrics::default(),
            cancel: owner.child_token(),
            owner,
            drain: CancellationToken::new(),
            preparation: Mutex::new(Some(Preparation {
                client,
                staged: None,
                run,
            })),
            workers: Mutex::default(),
        });
        self.live.lock().insert(id.clone(), job.clone());
        self.drivers
            .spawn(driver::drive(self.clone(), job, run_request));
        Ok(id)
    }

    /// Fetches a prepared job's artifacts. After a failure the client may try again.
    pub async fn stage(&self, client: &mut artifacts::Client) -> Result<()> {
        let job = self.prepared(&client.staging_token().await?)?;
        let staging = artifacts::stage(
            job.plan.environments.clone(),
            &job.options,
            &self.cache,
            client,
        );
        let staged = job
            .cancel
            .run_until_cancelled(staging)
            .await
            .ok_or_else(|| gone(&job.id))??;
        job.preparation
            .lock()
            .as_mut()
            .ok_or_else(|| gone(&job.id))?
            .staged = Some(staged);
        Ok(())
    }

    /// Returns as soon as the job is on record.
    pub async fn run(&self, id: &str) -> Result<()> {
        let preparation = self.prepared(id)?.preparation.lock().take();
        let Preparation {
            client,
            staged,
            run,
        } = preparation.ok_or_else(|| gone(id))?;
        let (accepted, answer) = oneshot::channel();
        run.send(RunRequest {
            client,
            staged,
            accepted,
        })
        .map_err(|_| gone(id))?;
        answer.await.map_err(|_| gone(id))?
    }

    /// Returns CANCELLING, or the state in which the job has ended.
    pub async fn cancel(&self, id: &str) -> Result<State> {
        let Some(job) = self.live(id) else {
            return Ok(self.record(id).await?.state());
        };
        job.cancel.cancel();
        job.reach(&[State::Cancelling]).await
    }

    /// Returns DRAINING, unless the job is being cancelled or has ended.
    pub async fn drain(&self, id: &str) -> Result<State> {
        let Some(job) = self.live(id) else {
            return Ok(self.record(id).await?.state());
        };
        if job.record.borrow().submitted().is_none() {
            return Err(Error::Refused(format!(
                "job {id} has not been run, so it has nothing to drain: cancel it"
            )));
        }
        job.drain.cancel();
        job.reach(&[State::Draining, State::Cancelling]).await
    }

    pub async fn record(&self, id: &str) -> Result<JobRecord> {
        match self.live(id) {
            Some(job) => Ok(job.record.borrow().clone()),
            None => self.archived(id, |_, record| Ok(record)).await,
        }
    }

    /// Every job that was run, oldest first.
    pub async fn records(&self) -> Result<Vec<JobRecord>> {
        // Live jobs are read first, so one that ends meanwhile is still listed.
        let live: Vec<_> = self
            .live
            .lock()
            .values()
            .map(|job| job.record.borrow().clone())
            .collect();
        let archive = self.archive.clone();
        let archived = blocking(move || archive.records()).await?;
        let by_id: HashMap<_, _> = archived
            .into_iter()
            .chain(live)
            .map(|record| (record.id.clone(), record))
            .collect();
        let mut records: Vec<_> = by_id
            .into_values()
            .filter(|record| record.submitted().is_some())
            .collect();
        records.sort_by(|a, b| (a.submitted(), &a.id).cmp(&(b.submitted(), &b.id)));
        Ok(records)
    }

    /// The job with this id, else the latest with this name, else the only id that starts so.
    pub async fn find(&self, reference: &str) -> Result<JobRecord> {
        let records = self.records().await?;
        let exact = (records.iter().find(|record| record.id == reference))
            .or_else(|| records.iter().rfind(|record| record.name == reference));
        let by_prefix: Vec<_> = (records.iter())
            .filter(|record| !reference.is_empty() && record.id.starts_with(reference))
            .collect();
        match (exact, by_prefix.as_slice()) {
            (Some(record), _) | (None, &[record]) => Ok(record.clone()),
            (None, []) => Err(Error::NotFound(format!(
                "no job has the id or name '{reference}'"
            ))),
            (None, several) => Err(Error::Invalid(format!(
                "{} job ids start with '{reference}'",
                several.len()
            ))),
        }
    }

    pub async fn infos(&self) -> Result<Vec<JobInfo>> {
        let (records, archive) = (self.records().await?, self.archive.clone());
        let info = move |record: JobRecord| {
            Ok(JobInfo {
                pipeline_options: Some(archive.options(&record.id)?.unwrap_or_default()),
                state: record.state().into(),
                job_id: record.id,
                job_name: record.name,
            })
        };
        blocking(move || records.into_iter().map(info).collect()).await
    }

    pub fn running(&self) -> usize {
        let running = |record: &JobRecord| record.submitted().is_some() && !record.has_ended();
        self.live
            .lock()
            .values()
            .filter(|job| running(&job.record.borrow()))
            .count()
    }

    pub async fn feed(&self, id: &str) -> Result<Feed> {
        let (record, appended) = match self.live(id) {
            Some(job) => (job.record.subscribe(), job.log.subscribe()),
            None => (
                watch::channel(self.record(id).await?).1,
                watch::channel(()).1,
            ),
        };
        Ok(Feed::new(
            record,
            appended,
            LogReader::new(self.archive.folder(id)),
        ))
    }

    /// Like `feed`, for a reader who must not mistake a removed log for an empty one.
    pub async fn log_feed(&self, id: &str) -> Result<Feed> {
        let feed = self.feed(id).await?;
        if self.live(id).is_none() && !self.archive.folder(id).exists() {
            return Err(removed("log", id));
        }
        Ok(feed)
    }

    pub async fn pipeline(&self, id: &str) -> Result<Pipeline> {
        match self.live(id) {
            Some(job) => Ok(job.pipeline.clone()),
            None => {
                self.archived(id, |archive, record| archive.pipeline(&record.id))
                    .await
            }
        }
    }

    pub async fn metrics(&self, id: &str) -> Result<MetricResults> {
        let load = |archive: &Archive, record: JobRecord| {
            Ok(JobMetrics::load(&archive.store, &record.id)?)
        };
        Ok(match self.live(id) {
            Some(job) => job.metrics.results(),
            None => self.archived(id, load).await?.results(),
        })
    }

    pub async fn drawing(&self, id: &str) -> Result<Drawing> {
        let pipeline = self.pipeline(id).await?;
        let (store, id) = (self.archive.store.clone(), id.to_owned());
        blocking(move || {
            // Planning is deterministic, so this is the plan that ran.
            let plan = flare_graph::plan(&pipeline)?;
            let rows: HashMap<_, _> = store
                .collections(&id)
                .into_iter()
                .map(|info| (info.name, info.rows))
                .collect();
            let counts: Vec<_> = plan
                .edges
                .iter()
                .map(|edge| rows.get(&edge.name).copied())
                .collect();
            Ok(Drawing::new(&plan, &counts))
        })
        .await
    }

    /// What each of a job's connected workers says about itself.
    pub async fn workers(&self, id: &str) -> Vec<WorkerStatus> {
        let workers = self.live(id).and_then(|job| job.workers.lock().upgrade());
        let connected = workers.map_or(Vec::new(), |workers| workers.connected());
        join_all(connected.iter().map(|worker| async {
            let report = match tokio::time::timeout(STATUS_TIMEOUT, worker.status()).await {
                Ok(answer) => answer.unwrap_or_else(|error| error.to_string()),
                Err(_) => "The worker does not answer.".to_owned(),
            };
            WorkerStatus {
                name: worker.name().to_owned(),
                report,
            }
        }))
        .await
    }

    /// Waits until every job has ended and its workers are gone.
    pub async fn wound_down(&self) {
        self.drivers.close();
        self.drivers.wait().await;
    }

    fn live(&self, id: &str) -> Option<Arc<Job>> {
        self.live.lock().get(id).cloned()
    }

    fn prepared(&self, id: &str) -> Result<Arc<Job>> {
        self.live(id)
            .filter(|job| job.preparation.lock().is_some())
            .ok_or_else(|| gone(id))
    }

    async fn archived<T: Send + 'static>(
        &self,
        id: &str,
        read: impl FnOnce(&Archive, JobRecord) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (archive, id) = (self.archive.clone(), id.to_owned());
        blocking(move || match archive.record(&id)? {
            Some(record) => read(&archive, record),
            None => Err(Error::NotFound(format!("no job has the id '{id}'"))),
        })
        .await
    }
}

fn gone(id: &str) -> Error {
    Error::NotFound(format!(
        "no prepared job has the id '{id}': it may have been run, been cancelled or expired"
    ))
}
