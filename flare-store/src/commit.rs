//! A commit: the changes that take effect together, and the promise of their being durable.

use std::{
    ops::Range,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{FutureExt, channel::oneshot};

use crate::{CollectionId, StagedBlock, StoreError, error::Result};

/// Changes to one job that take effect together or not at all.
pub struct Commit {
    pub(crate) job: String,
    pub(crate) additions: Vec<Addition>,
    pub(crate) consumed: Vec<(String, CollectionId, Range<u64>)>,
    pub(crate) records: Vec<(String, Vec<u8>)>,
    pub(crate) state: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

pub(crate) enum Addition {
    Block(StagedBlock),
    Link {
        to: CollectionId,
        from: CollectionId,
        rows: Range<u64>,
    },
}

impl Commit {
    pub fn new(job: &str) -> Self {
        Self {
            job: job.to_owned(),
            additions: Vec::new(),
            consumed: Vec::new(),
            records: Vec::new(),
            state: Vec::new(),
        }
    }

    /// Adds the block's rows to the end of the collection it was staged for.
    pub fn append(&mut self, block: StagedBlock) {
        self.additions.push(Addition::Block(block));
    }

    /// Adds `rows` of `from`, which earlier commits hold, to the end of `to` without copying them.
    /// They stay readable whatever becomes of `from`.
    pub fn link(&mut self, to: CollectionId, from: CollectionId, rows: Range<u64>) {
        self.additions.push(Addition::Link { to, from, rows });
    }

    /// Notes that `reader` is done with `rows` of `collection`.
    pub fn consume(&mut self, reader: &str, collection: CollectionId, rows: Range<u64>) {
        self.consumed.push((reader.to_owned(), collection, rows));
    }

    /// Sets a small record of the job.
    pub fn put(&mut self, key: &str, value: Vec<u8>) {
        self.records.push((key.to_owned(), value));
    }

    /// Sets a key of the job's state, or with `None` deletes it. State goes when its job finishes.
    pub fn set_state(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.state.push((key, value));
    }

    /// Whether there is nothing to make durable.
    pub(crate) fn is_empty(&self) -> bool {
        let adds_nothing = |addition: &Addition| match addition {
            Addition::Block(block) => block.is_empty(),
            Addition::Link { rows, .. } => rows.is_empty(),
        };
        self.additions.iter().all(adds_nothing)
            && self.consumed.iter().all(|(_, _, rows)| rows.is_empty())
            && self.records.is_empty()
            && self.state.is_empty()
    }
}

/// The rows that one append or link added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Appended {
    pub collection: CollectionId,
    pub rows: Range<u64>,
    /// An estimate where a link takes part of a block.
    pub bytes: u64,
    /// A lower bound where a link takes part of a block; `MAX_TIMESTAMP` for no rows.
    pub min_timestamp: i64,
}

/// Resolves once the commit is durable and its rows are readable, with one [`Appended`] for each
/// append or link, in order. Dropping it does not undo the commit.
pub struct Committing(pub(crate) oneshot::Receiver<Result<Vec<Appended>>>);

impl Committing {
    /// Blocks until the commit is durable.
    pub fn wait(self) -> Result<Vec<Appended>> {
        futures::executor::block_on(self)
    }
}

impl Future for Committing {
    type Output = Result<Vec<Appended>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let reply = self.0.poll_unpin(context);
        reply.map(|reply| reply.unwrap_or(Err(StoreError::Closed)))
    }
}
