//! What goes into a bundle: elements for its sources, and timers that have fired.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
};

use beam_model_rs::fn_execution::{
    Elements,
    elements::{Data, Timers},
};
use bytes::Bytes;

use super::{MAX_MESSAGE_BYTES, Worker, WorkerError, bundle::RunningBundle};

/// Leaves room in a message for the ids around a chunk.
const MAX_CHUNK_BYTES: usize = MAX_MESSAGE_BYTES - (64 << 10);

/// A source, or one of a transform's timer families.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Inlet {
    transform_id: String,
    family_id: Option<String>,
}

impl Inlet {
    pub(super) fn source(transform_id: &str) -> Self {
        Self {
            transform_id: transform_id.to_owned(),
            family_id: None,
        }
    }

    pub(super) fn timers(transform_id: &str, family_id: &str) -> Self {
        Self {
            transform_id: transform_id.to_owned(),
            family_id: Some(family_id.to_owned()),
        }
    }
}

enum Content {
    Bytes(Bytes),
    End { last_of_transform: bool },
}

/// One message's worth of input, waiting for the data stream.
pub(super) struct InputChunk {
    bundle: Arc<RunningBundle>,
    inlet: Inlet,
    content: Content,
}

impl InputChunk {
    /// `None` once the bundle has ended. Chunks never share a message, because SDKs disagree on
    /// whether a message's timers come before its elements.
    pub(super) fn into_message(self, is_go: bool) -> Option<Elements> {
        // Counted first, so that whoever ends the bundle sees every chunk that gets past the check.
        self.bundle.chunks_sent.fetch_add(1, Ordering::SeqCst);
        if self.bundle.ended.is_cancelled() {
            return None;
        }
        let (bytes, is_last) = match self.content {
            Content::Bytes(bytes) => (bytes, false),
            // Go counts one end for each transform, however many timer families it has. It still
            // needs an empty chunk for the others, or it would not end their output.
            Content::End { last_of_transform } => (Bytes::new(), last_of_transform || !is_go),
        };
        let (instruction_id, transform_id) = (self.bundle.id.clone(), self.inlet.transform_id);
        let mut message = Elements::default();
        match self.inlet.family_id {
            None => message.data.push(Data {
                instruction_id,
                transform_id,
                data: bytes,
                is_last,
            }),
            Some(timer_family_id) => message.timers.push(Timers {
                instruction_id,
                transform_id,
                timer_family_id,
                timers: bytes,
                is_last,
            }),
        }
        Some(message)
    }
}

/// Feeds a bundle's sources and timer families. The worker takes chunks in the order they are sent.
///
/// A worker responds only after every source and every timer family is finished, even one that got
/// nothing or that a split has cut short. Dropping this sooner abandons the bundle: the worker is
/// told to wrap it up, and its output and response are [`WorkerError::Abandoned`].
pub struct BundleInput {
    feed: Feed,
    runtime: tokio::runtime::Handle,
}

impl BundleInput {
    pub(super) fn new(
        worker: Arc<Worker>,
        bundle: Arc<RunningBundle>,
        open: BTreeSet<Inlet>,
    ) -> Self {
        Self {
            feed: Feed {
                worker,
                bundle,
                open,
            },
            runtime: tokio::runtime::Handle::current(),
        }
    }

    /// Sends whole encoded elements, waiting while the worker is behind. Fails as soon as the
    /// bundle does. If this is cancelled, nothing was sent.
    pub async fn send(&self, transform_id: &str, elements: Bytes) -> Result<(), WorkerError> {
        self.feed.send(Inlet::source(transform_id), elements).await
    }

    /// Tells the worker that a source has no more input. Cancel-safe.
    pub async fn finish(&mut self, transform_id: &str) -> Result<(), WorkerError> {
        self.feed.finish(Inlet::source(transform_id)).await
    }

    /// Fires whole encoded timers, as [`send`](Self::send) sends elements.
    pub async fn send_timers(
        &self,
        transform_id: &str,
        family_id: &str,
        timers: Bytes,
    ) -> Result<(), WorkerError> {
        let inlet = Inlet::timers(transform_id, family_id);
        self.feed.send(inlet, timers).await
    }

    /// Tells the worker that no more timers of a family fire in this bundle. Cancel-safe.
    pub async fn finish_timers(
        &mut self,
        transform_id: &str,
        family_id: &str,
    ) -> Result<(), WorkerError> {
        let inlet = Inlet::timers(transform_id, family_id);
        self.feed.finish(inlet).await
    }
}

impl Drop for BundleInput {
    fn drop(&mut self) {
        if self.feed.open.is_empty() || self.feed.bundle.ended.is_cancelled() {
            return;
        }
        self.feed.bundle.fail(WorkerError::Abandoned);
        let mut feed = self.feed.clone();
        self.runtime.spawn(async move {
            for inlet in feed.open.clone() {
                // An error only means that the bundle has ended by itself.
                let _ = feed.finish(inlet).await;
            }
        });
    }
}

#[derive(Clone)]
struct Feed {
    worker: Arc<Worker>,
    bundle: Arc<RunningBundle>,
    open: BTreeSet<Inlet>,
}

impl Feed {
    async fn send(&self, inlet: Inlet, bytes: Bytes) -> Result<(), WorkerError> {
        match bytes.len() {
            0 => Ok(()),
            size if size > MAX_CHUNK_BYTES => Err(WorkerError::InputTooLarge(size)),
            _ => self.enqueue(inlet, Content::Bytes(bytes)).await,
        }
    }

    async fn finish(&mut self, inlet: Inlet) -> Result<(), WorkerError> {
        let mut others = self.open.iter().filter(|other| **other != inlet);
        let last_of_transform = others.all(|other| other.transform_id != inlet.transform_id);
        let end = Content::End { last_of_transform };
        self.enqueue(inlet.clone(), end).await?;
        self.open.remove(&inlet);
        Ok(())
    }

    async fn enqueue(&self, inlet: Inlet, content: Content) -> Result<(), WorkerError> {
        let bundle = self.bundle.clone();
        let chunk = InputChunk {
            bundle,
            inlet,
            content,
        };
        let queued = self.worker.data.input.send(chunk);
        match self.bundle.ended.run_until_cancelled(queued).await {
            Some(Ok(())) => Ok(()),
            None if self.worker.is_connected() && !self.bundle.failed.is_cancelled() => Ok(()),
            _ => Err(self.bundle.failure()),
        }
    }
}
