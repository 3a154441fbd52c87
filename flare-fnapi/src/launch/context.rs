//! The directory and variables that a job's workers run with.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::LaunchError;
use crate::LogSink;

/// What FlareDB's own runners say about the program that submitted a job.
#[derive(Clone, serde::Deserialize)]
pub struct ClientContext {
    pub working_dir: PathBuf,
    /// The client's environment variables. They may hold secrets and are never shown.
    pub environment: BTreeMap<String, String>,
    pub java: Option<PathBuf>,
    pub python: Option<PathBuf>,
}

impl fmt::Debug for ClientContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientContext")
            .field("working_dir", &self.working_dir)
            .field("java", &self.java)
            .field("python", &self.python)
            .finish_non_exhaustive()
    }
}

/// The job that workers are started for.
pub struct JobContext {
    pub job_id: String,
    pub options: prost_types::Struct,
    /// Whether a side input in the global window may get new values while the job runs.
    pub side_inputs_change: bool,
    /// `None` for a stock Beam client, whose workers run as the server does.
    pub client: Option<ClientContext>,
    /// Receives everything that the job's workers log or print.
    pub log: LogSink,
}

/// Where a job's processes run: the client's directory and variables, or else the server's.
pub(super) struct Surroundings {
    /// "client" or "server", for messages.
    owner: &'static str,
    pub working_dir: PathBuf,
    variables: BTreeMap<OsString, OsString>,
    pub java: Option<PathBuf>,
    pub python: Option<PathBuf>,
}

impl Surroundings {
    pub fn of_client(client: ClientContext) -> Self {
        let variables = client.environment.into_iter();
        Self {
            owner: "client",
            working_dir: client.working_dir,
            variables: variables.map(|(k, v)| (k.into(), v.into())).collect(),
            java: client.java,
            python: client.python,
        }
    }

    pub fn of_server() -> Result<Self, LaunchError> {
        let working_dir = env::current_dir().map_err(|error| {
            LaunchError::File(format!("cannot use the server's directory: {error}"))
        })?;
        Ok(Self {
            owner: "server",
            working_dir,
            variables: env::vars_os().collect(),
            java: None,
            python: None,
        })
    }

    pub fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables.get(OsStr::new(name))
    }

    /// Resolves a program as a shell in these surroundings would.
    pub fn find(&self, program: impl AsRef<Path>) -> Result<PathBuf, LaunchError> {
        let (program, owner) = (program.as_ref(), self.owner);
        let dir = &self.working_dir;
        if !dir.is_dir() {
            return Err(LaunchError::File(format!(
                "the {owner}'s working directory {} does not exist on the server's machine",
                dir.display()
            )));
        }
        let search = self.variable("PATH").into_iter().flat_map(env::split_paths);
        let search = env::join_paths(search.map(|entry| dir.join(entry))).ok();
        which::which_in(program, search, dir).map_err(|_| {
            LaunchError::Runtime(match program.components().count() {
                1 => format!("`{}` is not on the {owner}'s PATH", program.display()),
                _ => format!("`{}` is not an executable file", program.display()),
            })
        })
    }

    /// A command with this directory and exactly these variables.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.working_dir)
            .env_clear()
            .envs(&self.variables);
        command
    }
}
