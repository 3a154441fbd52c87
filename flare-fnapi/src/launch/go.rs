//! Go workers on the host: the job's own binary, in worker mode.

use std::{
    fs::{self, File, Permissions},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use beam_model_rs::urns::standard_artifacts::roles::GO_WORKER_BINARY;
use tokio::process::Command;

use super::{LaunchError, artifacts::Artifact, launcher::Invocation};

pub(super) struct Go {
    /// The binary's staged name.
    binary: PathBuf,
}

impl Go {
    pub fn check(artifacts: &[Artifact]) -> Result<Self, LaunchError> {
        let binary = (artifacts.iter())
            .find(|artifact| artifact.role == GO_WORKER_BINARY)
            .ok_or_else(|| LaunchError::Environment("no Go worker binary was staged".into()))?;
        let mut magic = [0; 4];
        File::open(&binary.source)
            .and_then(|mut file| file.read_exact(&mut magic))
            .map_err(|error| LaunchError::File(format!("cannot read the Go worker: {error}")))?;
        // Unless told otherwise, the Go SDK cross-compiles its worker for a Linux container.
        if &magic == b"\x7fELF" && cfg!(target_os = "macos") {
            return Err(LaunchError::Runtime(
                "the Go worker was built for Linux and the server runs on macOS: \
                 build the program with `go build` and pass it as --worker_binary"
                    .into(),
            ));
        }
        Ok(Self {
            binary: binary.name.clone(),
        })
    }

    pub fn install(&self, staged: &Path) -> Result<(), LaunchError> {
        let binary = staged.join(&self.binary);
        fs::set_permissions(&binary, Permissions::from_mode(0o700))
            .map_err(LaunchError::file(&binary))
    }

    pub fn command(&self, worker: &Invocation) -> Command {
        let mut command = worker.harness(&worker.dir.staged().join(&self.binary));
        command
            .arg("--worker=true")
            .args(worker.flags(&["logging", "control"]))
            .arg(worker.dir.flag())
            .env("STATUS_ENDPOINT", worker.url);
        command
    }
}
