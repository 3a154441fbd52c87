//! Why a job's workers cannot run.

use std::{io, path::Path};

use bytesize::ByteSize;

/// Why a job's workers cannot run. The text is meant for the job's author.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LaunchError {
    /// An environment is malformed, or of a kind that FlareDB does not run.
    #[error("cannot use the job's environment: {0}")]
    Environment(String),
    /// A program that the workers need is missing, or is the wrong version.
    #[error("{0}")]
    Runtime(String),
    /// One environment is refused, so that the caller can name a transform that uses it.
    #[error("{cause}")]
    Refused {
        environment_id: String,
        cause: Box<LaunchError>,
    },
    /// The job would not fit even with no other job running.
    #[error(
        "the job's workers need {needed} of memory, but all workers together may use {limit}: \
         raise --worker-memory or lower the job's min_ram hint"
    )]
    TooLarge { needed: ByteSize, limit: ByteSize },
    /// Installing packages or fetching a jar failed. Holds the tool's last output.
    #[error("{0}")]
    Setup(String),
    /// A worker could not be started, or never connected. Holds its last output.
    #[error("{0}")]
    Worker(String),
    /// A file or directory could not be used.
    #[error("{0}")]
    File(String),
    /// A worker was asked for after the job's workers were shut down.
    #[error("the job's workers have been stopped")]
    Stopped,
}

impl LaunchError {
    /// For `map_err`: names the environment that an error is about.
    pub(super) fn of(environment_id: &str) -> impl FnOnce(Self) -> Self {
        move |cause| Self::Refused {
            environment_id: environment_id.to_owned(),
            cause: Box::new(cause),
        }
    }

    /// For `map_err`: names the path that an I/O error is about.
    pub(super) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::File(format!("cannot use {}: {error}", path.display()))
    }
}

/// Runs file work off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, LaunchError> + Send + 'static,
) -> Result<T, LaunchError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| LaunchError::Setup(format!("cannot set up the workers: {error}")))?
}
