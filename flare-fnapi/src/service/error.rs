//! How a call to a worker fails.

/// Why a worker did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkerError {
    /// The SDK's own error text, which holds the user's stack trace.
    #[error("{0}")]
    Sdk(String),
    #[error("the worker disconnected")]
    Disconnected,
    #[error("the bundle was abandoned before all of its input was sent")]
    Abandoned,
    #[error("{0} bytes of input do not fit in one message: Beam's limit is 2 GiB")]
    InputTooLarge(usize),
    #[error("the worker does not report its status")]
    NoStatus,
    #[error("the worker answered a {0} request with another kind of response")]
    UnexpectedResponse(&'static str),
}
