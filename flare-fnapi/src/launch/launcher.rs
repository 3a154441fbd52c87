//! Setting up a runtime's files once for a job, and building each worker's command line.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use beam_model_rs::{fn_execution::ProvisionInfo, pipeline::ApiServiceDescriptor};
use tokio::process::Command;
use uuid::Uuid;

use super::{
    LaunchError, artifacts,
    context::Surroundings,
    environment::Language,
    error::blocking,
    external::ExternalPool,
    java::JarCache,
    options::Options,
    output::Output,
    process::Process,
    python,
    runtime::{Method, Runtime},
};
use crate::{LogSink, RUNNER_CAPABILITIES};

const OPTIONS_FILE: &str = "options.json";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// Long enough to pull an image, or for a boot program to install packages.
const BOOT_CONNECT_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a worker has to run DoFn teardown and exit once its job is over.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// One runtime's directory within its job's. Beam calls it the semi-persistent directory.
pub(super) struct RuntimeDir(pub PathBuf);

impl RuntimeDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn staged(&self) -> PathBuf {
        self.join("staged")
    }

    pub fn flag(&self) -> OsString {
        persistent_dir_flag(&self.0)
    }
}

fn persistent_dir_flag(dir: &Path) -> OsString {
    OsString::from_iter(["--semi_persist_dir=".as_ref(), dir.as_os_str()])
}

/// What setting up a runtime may use.
pub(super) struct Setup<'a> {
    pub dir: RuntimeDir,
    pub surroundings: &'a Arc<Surroundings>,
    pub jars: &'a JarCache,
    pub log: &'a LogSink,
}

/// A runtime that is ready to start workers.
pub(super) struct Launcher {
    runtime: Runtime,
    dir: RuntimeDir,
    surroundings: Arc<Surroundings>,
    options: Options,
    endpoint: ApiServiceDescriptor,
}

/// What [`Launcher::launch`] has begun.
pub(super) enum Launched<'a> {
    Process(Box<Process>),
    /// The pool has yet to be asked for the worker.
    InPool(&'a ExternalPool),
}

impl Launcher {
    pub async fn set_up(
        mut runtime: Runtime,
        mut options: Options,
        endpoint: ApiServiceDescriptor,
        setup: Setup<'_>,
    ) -> Result<Self, LaunchError> {
        if let Some(Language::Python(_)) = runtime.language {
            python::enable_state_cache(&mut options);
        }
        if let Method::Java(_) | Method::Python(_) | Method::Go(_) = runtime.method {
            let (files, staged) = (runtime.artifacts.clone(), setup.dir.staged());
            blocking(move || artifacts::link(&files, &staged)).await?;
            let file = setup.dir.join(OPTIONS_FILE);
            fs::write(&file, options.to_json()).map_err(LaunchError::file(&file))?;
        }
        match &mut runtime.method {
            Method::Java(java) => java.install(&runtime.artifacts, &setup).await?,
            Method::Python(python) => python.install(&setup).await?,
            Method::Go(go) => go.install(&setup.dir.staged())?,
            Method::Process(..) | Method::Docker(..) | Method::External(_) => {}
        }
        Ok(Self {
            runtime,
            dir: setup.dir,
            surroundings: setup.surroundings.clone(),
            options,
            endpoint,
        })
    }

    /// What its workers' names start with.
    pub fn label(&self) -> &'static str {
        self.runtime.language.as_ref().map_or("sdk", Language::name)
    }

    /// Where its workers run, if that is not simply on the host.
    pub fn whereabouts(&self) -> String {
        match &self.runtime.method {
            Method::Java(_) | Method::Python(_) | Method::Go(_) => String::new(),
            Method::Process(program, _) => format!(" ({})", program.display()),
            Method::Docker(_, image) => format!(" (image {image})"),
            Method::External(pool) => format!(" (worker pool {})", pool.address),
        }
    }

    pub fn connect_timeout(&self) -> Duration {
        match self.runtime.method {
            Method::Process(..) | Method::Docker(..) => BOOT_CONNECT_TIMEOUT,
            _ => CONNECT_TIMEOUT,
        }
    }

    /// How long to wait for a worker to exit by itself at the end of its job.
    pub fn exit_grace(&self) -> Duration {
        match self.runtime.language {
            // A Go worker never exits after a clean finish.
            Some(Language::Go) => Duration::ZERO,
            _ => EXIT_GRACE,
        }
    }

    pub fn provision(&self, job_id: &str) -> ProvisionInfo {
        let endpoint = || Some(self.endpoint.clone());
        ProvisionInfo {
            pipeline_options: Some(self.options.0.clone()),
            status_endpoint: endpoint(),
            logging_endpoint: endpoint(),
            artifact_endpoint: endpoint(),
            control_endpoint: endpoint(),
            dependencies: self.runtime.environment.dependencies.clone(),
            runner_capabilities: RUNNER_CAPABILITIES.iter().map(|&urn| urn.into()).collect(),
            metadata: [("job_id".to_owned(), job_id.to_owned())].into(),
            ..Default::default()
        }
    }

    pub fn launch(
        &self,
        name: &str,
        id: &str,
        memory: u64,
        output: Arc<Output>,
    ) -> io::Result<Launched<'_>> {
        let worker = Invocation {
            id,
            url: &self.endpoint.url,
            memory,
            dir: &self.dir,
            options: &self.options,
            surroundings: &self.surroundings,
        };
        let boot_flags = worker.flags(&["logging", "artifact", "provision", "control"]);
        let mut cleanup = None;
        let command = match &self.runtime.method {
            Method::Java(java) => java.command(&worker),
            Method::Python(python) => python.command(&worker),
            Method::Go(go) => go.command(&worker),
            Method::Process(program, variables) => {
                // Boot programs download artifacts here, and would trip over each other's.
                let dir = self.dir.join(name);
                fs::create_dir_all(&dir)?;
                let mut command = self.surroundings.command(program);
                (command.envs(variables).args(boot_flags)).arg(persistent_dir_flag(&dir));
                command
            }
            Method::Docker(docker, image) => {
                let container = format!("flare-{name}-{}", Uuid::new_v4().simple());
                let mut command = self.surroundings.command(docker);
                // The server listens only on the host's loopback address.
                command.args(["run", "--rm", "--network=host", "--name", &container, image]);
                command.args(boot_flags);
                cleanup = Some(vec![
                    docker.into(),
                    "rm".into(),
                    "--force".into(),
                    container.into(),
                ]);
                command
            }
            Method::External(pool) => return Ok(Launched::InPool(pool)),
        };
        let process = Process::spawn(command, cleanup, output)?;
        Ok(Launched::Process(Box::new(process)))
    }
}

/// What one worker's command line is made from.
pub(super) struct Invocation<'a> {
    pub id: &'a str,
    pub url: &'a str,
    pub memory: u64,
    pub dir: &'a RuntimeDir,
    pub options: &'a Options,
    pub surroundings: &'a Surroundings,
}

impl Invocation<'_> {
    /// A command with the variables that all three SDKs read.
    pub fn harness(&self, program: &Path) -> Command {
        let mut command = self.surroundings.command(program);
        command
            .env("PIPELINE_OPTIONS_FILE", self.dir.join(OPTIONS_FILE))
            .env("RUNNER_CAPABILITIES", RUNNER_CAPABILITIES.join(" "));
        command
    }

    /// How Java and Python are told the server's address.
    pub fn service_descriptors(&self) -> [(String, String); 3] {
        ["CONTROL", "LOGGING", "STATUS"].map(|service| {
            let name = format!("{service}_API_SERVICE_DESCRIPTOR");
            (name, format!("url: \"{}\"", self.url))
        })
    }

    /// How Go and boot programs are told their id and the server's address.
    pub fn flags(&self, services: &[&str]) -> Vec<String> {
        let endpoints =
            (services.iter()).map(|service| format!("--{service}_endpoint={}", self.url));
        [format!("--id={}", self.id)]
            .into_iter()
            .chain(endpoints)
            .collect()
    }
}
