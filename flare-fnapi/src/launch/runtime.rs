//! Deciding what runs an environment's workers, and refusing what cannot.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use beam_model_rs::{
    pipeline::{DockerPayload, Environment, ProcessPayload},
    urns::{
        standard_environments::environments::{DEFAULT, DOCKER, EXTERNAL, PROCESS},
        standard_protocols::MULTI_CORE_BUNDLE_PROCESSING,
    },
};
use tokio::time::timeout;

use super::{
    LaunchError,
    artifacts::{self, Artifact},
    context::Surroundings,
    environment::{Language, Sdk, alternatives, is_loopback, payload},
    external::ExternalPool,
    go::Go,
    java::{JarCache, Java},
    options::Options,
    output::Output,
    process::Process,
    python::Python,
    sizing::Parallelism,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

/// A way of starting workers.
pub(super) enum Method {
    Java(Java),
    Python(Python),
    Go(Go),
    /// A program with the flags of Beam's `boot`, and its extra variables.
    Process(PathBuf, BTreeMap<String, String>),
    /// The `docker` command, and an image.
    Docker(PathBuf, String),
    External(Box<ExternalPool>),
}

/// An environment that has been found able to run.
pub(super) struct Runtime {
    pub environment: Environment,
    pub language: Option<Language>,
    pub method: Method,
    /// What a worker on the host needs linked into the job's directory.
    pub artifacts: Vec<Artifact>,
    pub parallelism: Parallelism,
}

/// What a runtime is checked against.
pub(super) struct Inspector<'a> {
    pub surroundings: &'a Surroundings,
    pub options: &'a Options,
    pub jars: &'a JarCache,
}

impl Inspector<'_> {
    /// The first of the environment's alternatives that can run here.
    pub async fn choose(&self, environment: Environment) -> Result<Runtime, LaunchError> {
        let mut refusals = Vec::new();
        for alternative in alternatives(environment)? {
            match self.check(alternative).await {
                Ok(runtime) => return Ok(runtime),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if refusals.len() == 1 {
            return Err(refusals.remove(0));
        }
        let reasons: String = refusals.iter().map(|why| format!("; {why}")).collect();
        Err(LaunchError::Environment(format!(
            "none of its {} alternatives can run here{reasons}",
            refusals.len()
        )))
    }

    async fn check(&self, mut environment: Environment) -> Result<Runtime, LaunchError> {
        let declared = Sdk::declared_by(&environment);
        let method = match environment.urn.as_str() {
            EXTERNAL => Method::External(Box::new(ExternalPool::new(payload(&environment)?)?)),
            PROCESS => {
                let ProcessPayload { command, env, .. } = payload(&environment)?;
                Method::Process(self.surroundings.find(command)?, env)
            }
            DOCKER => {
                let image = payload::<DockerPayload>(&environment)?.container_image;
                match Sdk::of_stock_image(&image) {
                    // The declared SDK is exact, where an image's tag may be `latest`.
                    Some(stock) => {
                        return self.on_host(declared.unwrap_or(stock), environment).await;
                    }
                    None => self.docker(image)?,
                }
            }
            DEFAULT => {
                let unnamed = || LaunchError::Environment("it does not name its SDK".into());
                return self
                    .on_host(declared.ok_or_else(unnamed)?, environment)
                    .await;
            }
            other => {
                return Err(LaunchError::Environment(format!(
                    "{other:?} is not supported"
                )));
            }
        };
        let loopback = is_loopback(&environment, self.options);
        if loopback {
            environment.dependencies.clear();
        }
        let language = declared.map(|sdk| sdk.language);
        let multi_core =
            (environment.capabilities.iter()).any(|c| c == MULTI_CORE_BUNDLE_PROCESSING);
        let parallelism = if multi_core {
            Parallelism::Threads
        } else if loopback
            && self
                .options
                .experiment("use_loopback_process_worker")
                .is_none()
        {
            Parallelism::None
        } else {
            Parallelism::Processes
        };
        Ok(Runtime {
            environment,
            language,
            method,
            artifacts: Vec::new(),
            parallelism,
        })
    }

    fn docker(&self, image: String) -> Result<Method, LaunchError> {
        if !image.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Err(LaunchError::Environment(format!(
                "{image:?} is not an image name"
            )));
        }
        let docker = self.surroundings.find("docker").map_err(|error| {
            LaunchError::Runtime(format!("the job needs Docker to run {image}, but {error}"))
        })?;
        Ok(Method::Docker(docker, image))
    }

    async fn on_host(&self, sdk: Sdk, environment: Environment) -> Result<Runtime, LaunchError> {
        let artifacts = artifacts::list(&environment.dependencies)?;
        let (beam, around) = (&sdk.beam_version, self.surroundings);
        let (method, parallelism) = match &sdk.language {
            Language::Java(release) => {
                let java = Java::check(*release, beam, &artifacts, around, self.jars).await?;
                (Method::Java(java), Parallelism::Threads)
            }
            Language::Python(version) => {
                let python = Python::check(version, beam, &artifacts, around).await?;
                (Method::Python(python), Parallelism::Processes)
            }
            Language::Go => (Method::Go(Go::check(&artifacts)?), Parallelism::Threads),
        };
        Ok(Runtime {
            environment,
            language: Some(sdk.language),
            method,
            artifacts,
            parallelism,
        })
    }
}

impl Runtime {
    pub fn is_local(&self) -> bool {
        !matches!(self.method, Method::External(_))
    }

    /// The program that runs workers on the host, in words.
    pub fn host_program(&self) -> Option<String> {
        match &self.method {
            Method::Java(java) => Some(java.jvm.display().to_string()),
            Method::Python(python) => Some(python.interpreter.display().to_string()),
            Method::Go(_) => Some("the job's own binary".to_owned()),
            Method::Process(program, _) => Some(program.display().to_string()),
            Method::Docker(..) | Method::External(_) => None,
        }
    }
}

/// Asks a program for its version, which `parse` picks out of a line of its output.
pub(super) async fn probe<T>(
    program: &Path,
    arguments: &[&str],
    surroundings: &Surroundings,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, LaunchError> {
    let mut command = surroundings.command(program);
    command.args(arguments);
    let output = Output::unlogged();
    let unanswered = || output.explain("did not report its version");
    let version = match timeout(PROBE_TIMEOUT, Process::run(command, &output)).await {
        Ok(Ok(())) => (output.tail().iter().find_map(|line| parse(line))).ok_or_else(unanswered),
        Ok(Err(failure)) => Err(failure),
        Err(_) => Err(unanswered()),
    };
    version.map_err(|failure| LaunchError::Runtime(format!("{} {failure}", program.display())))
}
