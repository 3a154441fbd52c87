//! The one thread that changes the journal, a group of requests to each sync.

mod group;

use std::{collections::HashMap, iter, sync::mpsc};

use futures::channel::oneshot;

use self::group::Group;
use crate::{
    Appended, CollectionId, CollectionSpec, Commit, Committing, StoreError, commit::Addition, disk,
    error::Result, extent::Extent, holder::Kind, store::Shared,
};

/// Bounds the journal batch, and how long the first request of a group waits for the last.
const GROUP_REQUESTS: usize = 256;

pub(crate) enum Change {
    Create(String, Vec<(CollectionId, CollectionSpec)>),
    Commit(Commit),
    Release(CollectionId),
    Trim(CollectionId, u64),
    FinishJob(String),
    /// Deletes the last traces of a spent job whose state is gone.
    ForgetJob(String),
    Remove(Vec<CollectionId>),
    /// Switches a collection from its blocks to the extents of its table.
    Settle(CollectionId, Vec<Extent>),
    /// Changes nothing: its reply says that every earlier request was applied.
    Barrier,
}

type Reply = oneshot::Sender<Result<Vec<Appended>>>;

pub(crate) enum Request {
    Change(Change, Reply),
    Stop,
}

/// Sending never blocks. Each request stands for a bundle, collection or job that its sender has in
/// flight, and those are what bound the queue.
pub(crate) struct Writer(pub mpsc::Sender<Request>);

impl Writer {
    pub fn send(&self, change: Change) -> Committing {
        let (reply, committing) = oneshot::channel();
        // Once the thread has stopped the reply is dropped, which reads as `Closed`.
        let _ = self.0.send(Request::Change(change, reply));
        Committing(committing)
    }

    /// Ends the thread after the requests sent so far.
    pub fn stop(&self) {
        let _ = self.0.send(Request::Stop);
    }
}

pub(crate) fn run(shared: &Shared, requests: mpsc::Receiver<Request>) {
    // After a failed journal write the catalog is ahead of the disk, so nothing more is accepted.
    let mut failure: Option<StoreError> = None;
    let mut stopping = false;
    while !stopping && let Ok(first) = requests.recv() {
        let mut changes = Vec::new();
        for request in iter::once(first).chain(requests.try_iter().take(GROUP_REQUESTS)) {
            match request {
                Request::Change(change, reply) => changes.push((change, reply)),
                Request::Stop => stopping = true,
            }
        }

        let mut files = FileSyncs::default();
        let mut group = Group::new(shared);
        let mut outcomes = Vec::new();
        for (change, reply) in changes {
            let ready = match &failure {
                Some(failure) => Err(failure.clone()),
                None => files.sync_for(shared, &change),
            };
            outcomes.push((ready.and_then(|()| group.apply(change)), reply));
        }
        failure = failure.or(group.write().err());

        for (outcome, reply) in outcomes {
            let _ = reply.send(failure.clone().map_or(outcome, Err));
        }
    }
}

/// What was synced for one group. Every block of a group was written before the group was formed,
/// so once is enough for each file, and for their directory.
#[derive(Default)]
struct FileSyncs {
    files: HashMap<u64, Result<()>>,
    directory: Option<Result<()>>,
}

impl FileSyncs {
    fn sync_for(&mut self, shared: &Shared, change: &Change) -> Result<()> {
        let Change::Commit(commit) = change else {
            return Ok(());
        };
        for addition in &commit.additions {
            if let Addition::Block(block) = addition
                && let Some(file) = block.file()
            {
                let synced = self.files.entry(file.id).or_insert_with(|| file.sync());
                synced.clone()?;
                if !file.is_named() {
                    let sync = || disk::sync(&shared.disk.folder(Kind::Blocks));
                    self.directory.get_or_insert_with(sync).clone()?;
                }
            }
        }
        Ok(())
    }
}
