//! What all jobs' workers share, and the checks that a job passes at submission.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{self, PathBuf},
    sync::Arc,
    time::Duration,
};

use beam_model_rs::pipeline::Environment;

use super::{
    JobContext, LaunchError, WorkerPlan,
    admission::Admission,
    context::Surroundings,
    java::JarCache,
    job::PoolPlan,
    options::Options,
    python,
    runtime::{Inspector, Runtime},
    sizing::{Capacity, Hints, Size},
};
use crate::FnApiServer;

const CONNECT_TIMEOUT_EXPERIMENT: &str = "worker_connect_timeout_seconds";

#[derive(Clone, Debug)]
pub struct HostConfig {
    /// For scratch files and caches, on the same file system as the artifact cache.
    pub dir: PathBuf,
    /// Bytes for all workers together. By default, three quarters of the machine's memory.
    pub worker_memory: Option<u64>,
}

/// Runs the workers of all of a server's jobs.
#[derive(Clone)]
pub struct WorkerHost(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub server: FnApiServer,
    pub jobs_dir: PathBuf,
    pub jars: JarCache,
    pub admission: Admission,
    capacity: Capacity,
}

impl WorkerHost {
    /// Removes the job directories that an earlier server left behind.
    pub fn new(server: FnApiServer, config: HostConfig) -> io::Result<Self> {
        let dir = path::absolute(config.dir)?;
        let jars = JarCache::open(dir.join("jars"))?;
        let jobs_dir = dir.join("jobs");
        if jobs_dir.exists()
            && let Err(error) = fs::remove_dir_all(&jobs_dir)
        {
            tracing::warn!("cannot clear {}: {error}", jobs_dir.display());
        }
        // Private, because pipeline options may hold secrets.
        (DirBuilder::new().recursive(true).mode(0o700)).create(&jobs_dir)?;
        let capacity = Capacity::of_machine(config.worker_memory);
        Ok(Self(Arc::new(Shared {
            server,
            jobs_dir,
            jars,
            admission: Admission::new(capacity.memory),
            capacity,
        })))
    }

    /// Decides how each environment will run, or refuses the job. Starts no worker.
    ///
    /// Dependencies must be files in the artifact cache, unless [`needs_artifacts`] says otherwise.
    ///
    /// [`needs_artifacts`]: super::needs_artifacts
    pub async fn prepare(
        &self,
        job: JobContext,
        environments: BTreeMap<String, Environment>,
    ) -> Result<WorkerPlan, LaunchError> {
        let is_stock_client = job.client.is_none();
        let surroundings = match job.client {
            Some(client) => Surroundings::of_client(client),
            None => Surroundings::of_server()?,
        };
        let mut options = Options(job.options);
        if job.side_inputs_change {
            python::let_side_inputs_refresh(&mut options);
        }
        let inspector = Inspector {
            surroundings: &surroundings,
            options: &options,
            jars: &self.0.jars,
        };

        let mut runtimes = Vec::new();
        let mut wanted = Vec::new();
        for (environment, ids_by_hints) in group(environments)? {
            let mut ids = ids_by_hints.iter().flat_map(|(_, ids)| ids);
            let refusal = LaunchError::of(ids.next().map_or("", String::as_str));
            let runtime = inspector.choose(environment).await.and_then(|runtime| {
                if is_stock_client && job.side_inputs_change {
                    python::check_side_inputs_can_refresh(&runtime, &options)?;
                }
                Ok(runtime)
            });
            let runtime = runtime.map_err(refusal)?;
            let of_alternative = Hints::of(&runtime.environment)?;
            for (hints, ids) in ids_by_hints {
                wanted.push((runtimes.len(), hints.or(of_alternative), ids));
            }
            runtimes.push(runtime);
        }

        let capacity = self.0.capacity;
        let local_pools = wanted
            .iter()
            .filter(|pool| runtimes[pool.0].is_local())
            .count();
        let mut notices = Vec::new();
        if is_stock_client {
            notices.extend(stock_client_notice(&runtimes, &surroundings));
        }
        let most_cores = wanted.iter().filter_map(|pool| pool.1.cpu_count).max();
        if let Some(cores) = most_cores.filter(|cores| *cores > capacity.cores) {
            let have = capacity.cores;
            notices.push(format!(
                "The job asks for {cores} cores, and will run on this machine's {have}."
            ));
        }
        let pools: Vec<_> = (wanted.into_iter())
            .map(|(runtime, hints, environment_ids)| {
                let parallelism = runtimes[runtime].parallelism;
                let size = if runtimes[runtime].is_local() {
                    Size::local(parallelism, hints, capacity, local_pools)
                } else {
                    Size::external(parallelism, hints, capacity)
                };
                PoolPlan {
                    runtime,
                    size,
                    environment_ids,
                }
            })
            .collect();
        let memory = pools.iter().map(|pool| pool.size.memory());

        Ok(WorkerPlan {
            demand: self
                .0
                .admission
                .demand(memory.fold(0, u64::saturating_add))?,
            connect_timeout: connect_timeout(&options)?,
            host: self.0.clone(),
            job_id: job.job_id,
            log: job.log,
            surroundings: Arc::new(surroundings),
            options,
            runtimes,
            pools,
            notices,
        })
    }
}

/// An environment without its hints, and the ids that use it with each set of hints.
type Group = (Environment, Vec<(Hints, Vec<String>)>);

/// SDKs copy an environment for each set of hints. The copies share one check and one install.
fn group(environments: BTreeMap<String, Environment>) -> Result<Vec<Group>, LaunchError> {
    let mut groups: Vec<Group> = Vec::new();
    for (id, mut environment) in environments {
        let hints = Hints::of(&environment).map_err(LaunchError::of(&id))?;
        environment.resource_hints.clear();
        entry(entry(&mut groups, environment), hints).push(id);
    }
    Ok(groups)
}

/// A map entry for keys that have only equality.
fn entry<K: PartialEq, V: Default>(map: &mut Vec<(K, V)>, key: K) -> &mut V {
    let index = map.iter().position(|(known, _)| *known == key);
    let index = index.unwrap_or_else(|| {
        map.push((key, V::default()));
        map.len() - 1
    });
    &mut map[index].1
}

fn stock_client_notice(runtimes: &[Runtime], surroundings: &Surroundings) -> Option<String> {
    let programs: Vec<_> = runtimes.iter().filter_map(Runtime::host_program).collect();
    (!programs.is_empty()).then(|| {
        format!(
            "This job came from a stock Beam client, so its workers use the server's working \
             directory ({}), environment variables and runtime ({}).",
            surroundings.working_dir.display(),
            programs.join(", "),
        )
    })
}

fn connect_timeout(options: &Options) -> Result<Option<Duration>, LaunchError> {
    let seconds = options.experiment(CONNECT_TIMEOUT_EXPERIMENT);
    let seconds = seconds.map(|text| text.parse()).transpose().map_err(|_| {
        LaunchError::Environment(format!(
            "{CONNECT_TIMEOUT_EXPERIMENT} is not a whole number"
        ))
    })?;
    Ok(seconds.map(Duration::from_secs))
}
