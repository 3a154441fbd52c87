//! What can go wrong with a coder or with the bytes it describes.

use arrow::error::ArrowError;

pub(crate) type Result<T> = std::result::Result<T, CoderError>;

/// A coder, encoded value or Arrow array that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CoderError {
    #[error("coder `{id}` {reason}")]
    InvalidCoder { id: String, reason: String },
    #[error("the data ends in the middle of a value")]
    Truncated,
    #[error("malformed data: {0}")]
    Malformed(&'static str),
    #[error("an element is larger than the limit of 2 GiB")]
    TooLarge,
    #[error("cannot find the end of a `{urn}` value that has no length prefix")]
    Unframed { urn: String },
    #[error("windows encoded as {coder} do not state their maximum timestamp")]
    NoMaxTimestamp { coder: String },
    #[error("not a valid block: {0}")]
    InvalidBlock(&'static str),
    #[error("cannot convert between Beam and Arrow: {0}")]
    Conversion(String),
}

impl From<ArrowError> for CoderError {
    fn from(error: ArrowError) -> Self {
        Self::Conversion(error.to_string())
    }
}
