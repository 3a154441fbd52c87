//! Why a call to the server fails, and the gRPC status that says so.

use std::io;

use flare_fnapi::LaunchError;
use flare_graph::PlanError;
use flare_store::StoreError;
use tonic::{Code, Status};

/// A status message travels percent-encoded in a header, and stock clients take 8 KiB of headers.
const MAX_STATUS_BYTES: usize = 2000;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The request is well formed, but does not fit the state of its job or of the server.
    #[error("{0}")]
    Refused(String),
    #[error("the server is stopping")]
    Stopping,
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot read or write the data directory: {0}")]
    Io(#[from] io::Error),
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] prost::DecodeError),
    #[error("internal error: {0}")]
    Panic(#[from] tokio::task::JoinError),
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Plan(PlanError::Unsupported { .. }) => Code::Unimplemented,
            Error::Invalid(_) | Error::Plan(_) => Code::InvalidArgument,
            Error::NotFound(_) => Code::NotFound,
            Error::Refused(_) | Error::Launch(_) => Code::FailedPrecondition,
            Error::Stopping => Code::Unavailable,
            Error::Store(_) | Error::Io(_) | Error::Damaged(_) | Error::Panic(_) => Code::Internal,
        };
        Status::new(code, abridge(error.to_string(), MAX_STATUS_BYTES))
    }
}

/// Runs disk or planning work off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Cuts the middle out of a long text: Java puts the cause first and Python puts it last.
pub fn abridge(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    let left_out = tail - head;
    format!(
        "{} [{left_out} bytes left out] {}",
        &text[..head],
        &text[tail..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abridging_keeps_both_ends_and_whole_characters() {
        assert_eq!(abridge("short".into(), 6), "short");
        assert_eq!(abridge("éééééé".into(), 6), "é [8 bytes left out] é");
    }
}
