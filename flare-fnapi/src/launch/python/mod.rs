//! Python workers on the host: choosing an interpreter, and layering a job's packages over it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use beam_model_rs::urns::standard_artifacts::roles::PIP_REQUIREMENTS_FILE;
use tokio::process::Command;

use super::{
    LaunchError,
    artifacts::Artifact,
    context::Surroundings,
    environment::{Language, is_loopback},
    launcher::{Invocation, Setup},
    options::Options,
    output::Output,
    process::Process,
    runtime::{Runtime, probe},
};

const WORKER_SCRIPT: &str = "flare_sdk_worker_main.py";
const STATE_CACHE_OPTION: &str = "max_cache_memory_usage_mb";
const STATE_CACHE_MB: &str = "100";

pub(super) struct Python {
    pub interpreter: PathBuf,
    /// Arguments for `overlay.py` that name staged files; empty when there is nothing to install.
    installs: Vec<(&'static str, PathBuf)>,
}

impl Python {
    /// Finds an interpreter that can load what Python `version` and Beam `beam` have pickled.
    pub async fn check(
        version: &str,
        beam: &str,
        artifacts: &[Artifact],
        surroundings: &Surroundings,
    ) -> Result<Self, LaunchError> {
        let installs: Vec<_> = (artifacts.iter())
            .filter_map(|artifact| Some((install_flag(artifact)?, artifact.name.clone())))
            .collect();
        let beam = (!artifacts.iter().any(is_beam_itself)).then_some(beam);
        let names = match &surroundings.python {
            Some(named) => vec![named.clone()],
            None => ["python3", "python", &format!("python{version}")]
                .map(PathBuf::from)
                .into(),
        };
        let (mut unsuitable, mut missing) = (None, None);
        for name in names {
            match surroundings.find(name) {
                Ok(interpreter) => match suits(&interpreter, version, beam, surroundings).await {
                    Ok(()) => {
                        return Ok(Self {
                            interpreter,
                            installs,
                        });
                    }
                    Err(error) => unsuitable = unsuitable.or(Some(error)),
                },
                Err(error) => missing = missing.or(Some(error)),
            }
        }
        let reason = unsuitable.or(missing).map(|error| error.to_string());
        Err(LaunchError::Runtime(format!(
            "the job needs Python {version}{}, but {}",
            beam.map(|beam| format!(" with Beam {beam}"))
                .unwrap_or_default(),
            reason.unwrap_or_default(),
        )))
    }

    /// Installs the job's packages, if it has any, and switches to the interpreter that sees them.
    pub async fn install(&mut self, setup: &Setup<'_>) -> Result<(), LaunchError> {
        let script = setup.dir.join(WORKER_SCRIPT);
        fs::write(&script, include_str!("worker.py")).map_err(LaunchError::file(&script))?;
        if self.installs.is_empty() {
            return Ok(());
        }
        let installer = setup.dir.join("flare_overlay.py");
        fs::write(&installer, include_str!("overlay.py")).map_err(LaunchError::file(&installer))?;
        let (overlay, staged) = (setup.dir.join("overlay"), setup.dir.staged());
        let mut command = setup.surroundings.command(&self.interpreter);
        command.args([&installer, &overlay, &staged]);
        for (flag, name) in &self.installs {
            command.arg(flag).arg(staged.join(name));
        }
        let output = Output::new("pip", setup.log.clone());
        Process::run(command, &output).await.map_err(|failure| {
            LaunchError::Setup(format!(
                "cannot install the job's Python packages: pip {failure}"
            ))
        })?;
        self.interpreter = overlay.join("bin/python");
        Ok(())
    }

    pub fn command(&self, worker: &Invocation) -> Command {
        let mut command = worker.harness(&self.interpreter);
        command
            .arg(worker.dir.join(WORKER_SCRIPT))
            .env("WORKER_ID", worker.id)
            .env("SEMI_PERSISTENT_DIRECTORY", worker.dir.path())
            .envs(worker.service_descriptors());
        command
    }
}

/// Python's cache is off by default, so each bundle would fetch its side inputs again. The SDK
/// sends its default of 0 as though it had been chosen.
pub(super) fn enable_state_cache(options: &mut Options) {
    let chosen = options.get(STATE_CACHE_OPTION);
    if chosen.is_none_or(|size| size == "0" || size == 0 || size.is_null()) {
        options.set(STATE_CACHE_OPTION, STATE_CACHE_MB);
    }
}

/// Unless told not to, a Python DoFn keeps the first value it saw of a globally windowed side
/// input for as long as its worker lives.
pub(super) fn let_side_inputs_refresh(options: &mut Options) {
    options.add_experiment("disable_global_windowed_args_caching");
}

/// A LOOPBACK worker is given no options, and only FlareDB's own runner makes up for that.
pub(super) fn check_side_inputs_can_refresh(
    runtime: &Runtime,
    options: &Options,
) -> Result<(), LaunchError> {
    let is_python = matches!(runtime.language, Some(Language::Python(_)));
    if is_python && is_loopback(&runtime.environment, options) {
        return Err(LaunchError::Runtime(
            "Beam's LOOPBACK worker would keep the first value of a side input that refreshes: \
             use --runner=flaredb.FlareRunner, or leave out --environment_type"
                .into(),
        ));
    }
    Ok(())
}

/// What Beam's conventional staged names ask for.
fn install_flag(artifact: &Artifact) -> Option<&'static str> {
    match artifact.name.to_str()? {
        "requirements.txt" => Some("--requirements"),
        "extra_packages.txt" => Some("--package-list"),
        "workflow.tar.gz" => Some("--package"),
        _ if artifact.role == PIP_REQUIREMENTS_FILE => Some("--requirements"),
        _ => is_beam_itself(artifact).then_some("--package"),
    }
}

/// Whether this is the SDK, as `--sdk_location` stages it.
fn is_beam_itself(artifact: &Artifact) -> bool {
    let name = artifact.name.to_string_lossy();
    name == "dataflow_python_sdk.tar" || name.starts_with("apache_beam-") && name.ends_with(".whl")
}

async fn suits(
    interpreter: &Path,
    version: &str,
    beam: Option<&str>,
    surroundings: &Surroundings,
) -> Result<(), LaunchError> {
    let arguments = ["-c", include_str!("probe.py")];
    let (found, found_beam) = probe(interpreter, &arguments, surroundings, |line| {
        let (python, beam) = line.strip_prefix("versions ")?.split_once(' ')?;
        Some((python.to_owned(), beam.to_owned()))
    })
    .await?;
    if found == version && beam.is_none_or(|beam| beam == found_beam) {
        return Ok(());
    }
    Err(LaunchError::Runtime(format!(
        "{} is Python {found} with {}",
        interpreter.display(),
        match found_beam.as_str() {
            "none" => "no apache-beam package".to_owned(),
            other => format!("Beam {other}"),
        }
    )))
}
