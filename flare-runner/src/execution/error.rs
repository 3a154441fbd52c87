//! Why a bundle or a job failed.

use flare_coders::CoderError;
use flare_engine::MAX_ATTEMPTS;
use flare_fnapi::{LaunchError, WorkerError};
use flare_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ExecutionError {
    #[error("{stage} failed {MAX_ATTEMPTS} times. The last error was:\n{cause}")]
    OutOfAttempts { stage: String, cause: String },
    #[error("{stage} failed: {cause}")]
    Stage { stage: String, cause: BundleError },
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("FlareDB has a bug, please report it: {0}")]
    Bug(String),
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error(transparent)]
    Worker(#[from] WorkerError),
    #[error("{0}")]
    WorkerLost(String),
    /// A call that was already tried as often as a bundle is.
    #[error("{0}")]
    Call(String),
    #[error(
        "a side input was read in a window older than any that it had been asked for, and that window is no longer kept"
    )]
    SideWindowFreed,
    #[error("its unbounded DoFn cannot be checkpointed:\n{0}")]
    NoCheckpoint(WorkerError),
    #[error("a side input has a key with too many values to read all at once")]
    EntryTooLarge,
    #[error("an element does not match its coder or is too large: {0}")]
    Coder(#[from] CoderError),
    #[error("the worker broke the Fn API protocol: {0}")]
    Protocol(String),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the job has stopped")]
    Stopped,
}
