//! One job's workers, from waiting for memory to leaving nothing behind.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use beam_model_rs::pipeline::ApiServiceDescriptor;
use tempfile::TempDir;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    LaunchError, Pool,
    admission::{Demand, Reservation},
    context::Surroundings,
    host::Shared,
    launcher::{Launcher, RuntimeDir, Setup},
    options::Options,
    runtime::Runtime,
    sizing::Size,
    supervisor::Supervisor,
};
use crate::{LogSink, Worker};

/// A job whose workers can run here, and have not been started.
pub struct WorkerPlan {
    pub(super) host: Arc<Shared>,
    pub(super) job_id: String,
    pub(super) log: LogSink,
    pub(super) surroundings: Arc<Surroundings>,
    pub(super) options: Options,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) runtimes: Vec<Runtime>,
    pub(super) pools: Vec<PoolPlan>,
    pub(super) demand: Demand,
    pub(super) notices: Vec<String>,
}

#[derive(Debug)]
pub(super) struct PoolPlan {
    /// An index into the plan's runtimes.
    pub runtime: usize,
    pub size: Size,
    pub environment_ids: Vec<String>,
}

impl WorkerPlan {
    /// The job's first messages.
    pub fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }

    /// Waits until the job fits in worker memory, telling `on_wait` why, installs what its workers
    /// need, and starts the first of each pool without waiting for it to connect. Cancel-safe.
    pub async fn start(self, on_wait: impl Fn(String) + Send) -> Result<JobWorkers, LaunchError> {
        let host = &self.host;
        let memory = host
            .admission
            .reserve(&self.job_id, self.demand, on_wait)
            .await?;
        let dir = TempDir::with_prefix_in("job-", &host.jobs_dir)
            .map_err(LaunchError::file(&host.jobs_dir))?;
        let endpoint = host.server.endpoint();

        let mut launchers = Vec::new();
        for (index, runtime) in self.runtimes.into_iter().enumerate() {
            let setup = Setup {
                dir: RuntimeDir(dir.path().join(index.to_string())),
                surroundings: &self.surroundings,
                jars: &host.jars,
                log: &self.log,
            };
            let launcher = Launcher::set_up(runtime, self.options.clone(), endpoint.clone(), setup);
            launchers.push(Arc::new(launcher.await?));
        }

        let supervisor = Arc::new(Supervisor {
            job_id: self.job_id,
            server: host.server.clone(),
            log: self.log,
            connect_timeout: self.connect_timeout,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            workers: Default::default(),
        });
        let mut pools = BTreeMap::new();
        for plan in self.pools {
            let launcher = launchers[plan.runtime].clone();
            let pool = Arc::new(Pool::start(supervisor.clone(), launcher, plan.size));
            pools.extend(
                plan.environment_ids
                    .into_iter()
                    .map(|id| (id, pool.clone())),
            );
        }
        let cleanup = TaskTracker::new();
        cleanup.spawn(clean_up(supervisor.clone(), dir, memory));
        cleanup.close();
        Ok(JobWorkers {
            endpoint,
            pools,
            supervisor,
            cleanup,
        })
    }
}

impl fmt::Debug for WorkerPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorkerPlan")
            .field("job_id", &self.job_id)
            .field("pools", &self.pools)
            .finish_non_exhaustive()
    }
}

/// Holds the job's files and memory until its last worker is gone.
async fn clean_up(supervisor: Arc<Supervisor>, dir: TempDir, memory: Reservation) {
    supervisor.stop.cancelled().await;
    supervisor.tasks.close();
    supervisor.tasks.wait().await;
    drop(memory);
    if let Ok(Err(error)) = tokio::task::spawn_blocking(|| dir.close()).await {
        tracing::warn!(
            "cannot remove the files of job {}: {error}",
            supervisor.job_id
        );
    }
}

/// A running job's workers. Dropping this stops them, without waiting.
pub struct JobWorkers {
    endpoint: ApiServiceDescriptor,
    pools: BTreeMap<String, Arc<Pool>>,
    supervisor: Arc<Supervisor>,
    cleanup: TaskTracker,
}

impl JobWorkers {
    /// Where the workers reach the data and state services.
    pub fn endpoint(&self) -> ApiServiceDescriptor {
        self.endpoint.clone()
    }

    /// Environments that differ only in their ids share a pool.
    pub fn pool(&self, environment_id: &str) -> Option<Arc<Pool>> {
        self.pools.get(environment_id).cloned()
    }

    /// The workers that are connected now, by name. Starts none.
    pub fn connected(&self) -> Vec<Arc<Worker>> {
        self.supervisor.connected()
    }

    /// Returns once every worker is gone and the job's files and memory have been given back.
    pub async fn shutdown(&self) {
        self.supervisor.stop.cancel();
        self.cleanup.wait().await;
    }
}

impl Drop for JobWorkers {
    fn drop(&mut self) {
        self.supervisor.stop.cancel();
    }
}
