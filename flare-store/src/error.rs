//! What can go wrong in the store.

use std::{
    fmt::Display,
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::CollectionId;

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A failure of the store. It can be cloned, because one failed sync fails a group of commits.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: Arc<io::Error>,
    },
    #[error("{} is corrupt: {cause}", path.display())]
    Corrupt { path: PathBuf, cause: String },
    #[error("the journal in {} failed: {cause}", path.display())]
    Journal { path: PathBuf, cause: String },
    #[error("cannot write the table {}: {cause}", path.display())]
    Table { path: PathBuf, cause: String },
    #[error("cannot encode a block: {0}")]
    Encoding(String),
    #[error(
        "{} has storage format {found}, and this FlareDB reads format {supported}: upgrade FlareDB or use another data directory",
        path.display()
    )]
    NewerFormat {
        path: PathBuf,
        found: u32,
        supported: u32,
    },
    #[error("the store has no collection {0:?}")]
    UnknownCollection(CollectionId),
    #[error("collection {name:?} was released and takes no more rows")]
    Released { name: String },
    #[error("the rows of collection {name:?} were removed by retention")]
    Removed { name: String },
    #[error("the rows of collection {name:?} before row {first_row} were removed by retention")]
    Trimmed { name: String, first_row: u64 },
    #[error("collection {name:?} has {rows} rows, so rows {wanted:?} are out of range")]
    OutOfRange {
        name: String,
        wanted: Range<u64>,
        rows: u64,
    },
    #[error("a job id, key, record or state of {bytes} bytes is too long for the journal")]
    TooLong { bytes: usize },
    #[error("the store is closed")]
    Closed,
}

impl StoreError {
    /// For `map_err`: names the file and what was being done to it.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io {
            action,
            path: path.to_owned(),
            cause: Arc::new(cause),
        }
    }

    pub(crate) fn corrupt(path: &Path, cause: impl Display) -> Self {
        Self::Corrupt {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}
