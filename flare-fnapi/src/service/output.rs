//! What comes out of a bundle: elements from its sinks, and timers that it set or cleared.

use std::{collections::BTreeSet, sync::Arc};

use beam_model_rs::fn_execution::Elements;
use bytes::Bytes;
use tokio::sync::mpsc;

use super::{Worker, WorkerError, bundle::RunningBundle};

/// For each bundle.
const QUEUED_OUTPUT_CHUNKS: usize = 4;
/// What Java sends at a time. Python sends ten times as much.
const USUAL_CHUNK_BYTES: usize = 1 << 20;

/// Where a chunk of output comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    /// The sink with this transform id.
    Sink(String),
    Timers {
        transform_id: String,
        family_id: String,
    },
}

pub(super) struct OutputChunk {
    pub(super) instruction_id: String,
    channel: Channel,
    bytes: Bytes,
    is_last: bool,
}

impl OutputChunk {
    pub(super) fn all(message: Elements) -> impl Iterator<Item = Self> {
        let data = message.data.into_iter().map(|chunk| Self {
            instruction_id: chunk.instruction_id,
            channel: Channel::Sink(chunk.transform_id),
            bytes: chunk.data,
            is_last: chunk.is_last,
        });
        let timers = message.timers.into_iter().map(|chunk| Self {
            instruction_id: chunk.instruction_id,
            channel: Channel::Timers {
                transform_id: chunk.transform_id,
                family_id: chunk.timer_family_id,
            },
            bytes: chunk.timers,
            is_last: chunk.is_last,
        });
        data.chain(timers)
    }

    /// A large chunk waits for as much room as several usual ones take.
    pub(super) async fn enqueue(self, queue: &mpsc::Sender<Self>) {
        let places = (self.bytes.len() / USUAL_CHUNK_BYTES).clamp(1, QUEUED_OUTPUT_CHUNKS);
        let room = queue.reserve_many(places).await;
        if let Some(place) = room.into_iter().flatten().next() {
            place.send(self);
        }
    }
}

/// What a bundle writes. Dropping this discards the rest.
pub struct BundleOutput {
    worker: Arc<Worker>,
    bundle: Arc<RunningBundle>,
    open: BTreeSet<Channel>,
    streamed: mpsc::Receiver<OutputChunk>,
    /// Set once the response has come.
    embedded: Option<std::vec::IntoIter<OutputChunk>>,
}

impl BundleOutput {
    pub(super) fn new(
        worker: Arc<Worker>,
        bundle: Arc<RunningBundle>,
        open: BTreeSet<Channel>,
    ) -> Self {
        let (sender, streamed) = mpsc::channel(QUEUED_OUTPUT_CHUNKS);
        let route = (bundle.clone(), sender);
        worker.data.outputs.lock().insert(bundle.id.clone(), route);
        Self {
            worker,
            bundle,
            open,
            streamed,
            embedded: None,
        }
    }

    /// The next chunk; `None` once every sink and timer family has ended, or after an error. Go ends
    /// them when it fails too, so only the response tells success. Cancel-safe.
    pub async fn next(&mut self) -> Option<Result<(Channel, Bytes), WorkerError>> {
        while !self.open.is_empty() {
            let Some(chunk) = self.next_chunk().await else {
                self.open.clear();
                return Some(Err(self.bundle.failure()));
            };
            if chunk.is_last {
                self.open.remove(&chunk.channel);
            }
            if !chunk.bytes.is_empty() {
                return Some(Ok((chunk.channel, chunk.bytes)));
            }
        }
        self.streamed.close();
        None
    }

    /// `None` if the bundle has failed.
    async fn next_chunk(&mut self) -> Option<OutputChunk> {
        loop {
            if let Some(chunk) = self.embedded.as_mut().and_then(Iterator::next) {
                return Some(chunk);
            }
            tokio::select! {
                biased;
                chunk = self.streamed.recv() => return chunk,
                () = self.bundle.ended.cancelled(), if self.embedded.is_none() => {
                    let embedded = std::mem::take(&mut *self.bundle.embedded.lock());
                    self.embedded = Some(Vec::from_iter(OutputChunk::all(embedded)).into_iter());
                }
                () = self.bundle.failed.cancelled() => return None,
            }
        }
    }
}

impl Drop for BundleOutput {
    fn drop(&mut self) {
        self.worker.data.outputs.lock().remove(&self.bundle.id);
    }
}
