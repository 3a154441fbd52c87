//! The data service: the input and output of all of a worker's bundles, on one stream.
//!
//! Every SDK reads that stream on one thread, which blocks on input for a bundle that is not
//! reading, unless it knows that bundle has ended. Three rules keep a failed bundle from blocking it
//! for good: input of an ended bundle is never sent, [`DataPlane::turn_to_start`] and
//! [`DataPlane::is_stuck`].

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use beam_model_rs::fn_execution::{Elements, beam_fn_data_server::BeamFnData, elements::Data};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{
    MAX_MESSAGE_BYTES, Worker, WorkerError, bundle::RunningBundle, server::Registry,
    worker::Outbound,
};

/// For all of a worker's bundles together.
const QUEUED_INPUT_CHUNKS: usize = 4;
/// For each bundle.
const QUEUED_OUTPUT_CHUNKS: usize = 4;
/// Leaves room in a message for the ids around a chunk.
const MAX_CHUNK_BYTES: usize = MAX_MESSAGE_BYTES - (64 << 10);
/// How many chunks Go holds for a bundle that is not reading.
const GO_BUFFERED_CHUNKS: usize = 20;

type Input = (Arc<RunningBundle>, Data);
type Route = (Arc<RunningBundle>, mpsc::Sender<Data>);

/// One worker's data stream.
pub(super) struct DataPlane {
    input: mpsc::Sender<Input>,
    /// Taken by the stream when it opens.
    queue: Mutex<Option<mpsc::Receiver<Input>>>,
    opened: CancellationToken,
    is_go: AtomicBool,
    /// The end of the bundle that started last.
    last_started: tokio::sync::Mutex<Option<CancellationToken>>,
    /// By instruction id, for as long as the bundle's output has a reader.
    outputs: Mutex<HashMap<String, Route>>,
}

impl DataPlane {
    pub(super) fn new() -> Self {
        let (input, queue) = mpsc::channel(QUEUED_INPUT_CHUNKS);
        Self {
            input,
            queue: Mutex::new(Some(queue)),
            opened: CancellationToken::new(),
            is_go: AtomicBool::new(false),
            last_started: tokio::sync::Mutex::default(),
            outputs: Mutex::default(),
        }
    }

    /// Waits until the stream is open or the previous bundle has ended.
    ///
    /// Java and Python mark a failed bundle only on streams that exist by then. If another bundle
    /// opened the stream before that failure reached us, input would go out that nobody reads.
    pub(super) async fn turn_to_start(
        &self,
    ) -> tokio::sync::MutexGuard<'_, Option<CancellationToken>> {
        let last_started = self.last_started.lock().await;
        if let Some(ended) = &*last_started {
            self.opened.run_until_cancelled(ended.cancelled()).await;
        }
        last_started
    }

    /// Whether a failed bundle has left the stream unusable: Go never discards the input of one
    /// that failed before it began to read, as in a DoFn's `Setup`.
    pub(super) fn is_stuck(&self, bundle: &RunningBundle, error: &str) -> bool {
        let began_reading = ["while executing Process", "while executing FinishBundle"];
        self.is_go.load(Ordering::Relaxed)
            && bundle.chunks_sent.load(Ordering::SeqCst) > GO_BUFFERED_CHUNKS
            && !began_reading.iter().any(|phase| error.contains(phase))
    }

    /// Hands a chunk to its bundle's reader, or drops it if nobody wants it.
    async fn deliver(&self, chunk: Data) {
        let route = self.outputs.lock().get(&chunk.instruction_id).cloned();
        if let Some((bundle, output)) = route {
            bundle.failed.run_until_cancelled(output.send(chunk)).await;
        }
    }
}

#[tonic::async_trait]
impl BeamFnData for Registry {
    type DataStream = Outbound<Elements>;

    async fn data(
        &self,
        request: Request<Streaming<Elements>>,
    ) -> Result<Response<Self::DataStream>, Status> {
        let worker = self.caller(&request)?;
        // SDKs open one stream for each endpoint that descriptors name. Output is taken from any
        // of them, and input goes down the first.
        let queue = worker.data.queue.lock().take();
        let input = match queue {
            Some(queue) => worker.respond(ReceiverStream::new(queue).filter_map(to_message)),
            None => worker.respond(tokio_stream::pending()),
        };
        let agent = request.metadata().get("user-agent");
        let is_go = agent.is_some_and(|agent| agent.as_bytes().starts_with(b"grpc-go"));
        worker.data.is_go.store(is_go, Ordering::Relaxed);
        worker.data.opened.cancel();
        let mut output = request.into_inner();
        tokio::spawn(async move {
            while let Some(elements) = worker.receive(&mut output).await {
                for chunk in elements.data {
                    worker.data.deliver(chunk).await;
                }
            }
            // Whatever was in flight is lost, so no running bundle could be trusted.
            worker.disconnect();
        });
        Ok(input)
    }
}

fn to_message((bundle, chunk): Input) -> Option<Elements> {
    // Counted first, so that whoever ends the bundle sees every chunk that gets past the check.
    bundle.chunks_sent.fetch_add(1, Ordering::SeqCst);
    (!bundle.ended.is_cancelled()).then(|| Elements {
        data: vec![chunk],
        timers: Vec::new(),
    })
}

/// Feeds a bundle's sources.
///
/// A worker responds only after every source is finished, even one that a split has cut short.
/// Dropping this sooner abandons the bundle: the worker is told to wrap it up, and its output and
/// response are [`WorkerError::Abandoned`].
pub struct BundleInput {
    worker: Arc<Worker>,
    bundle: Arc<RunningBundle>,
    open_sources: BTreeSet<String>,
    runtime: tokio::runtime::Handle,
}

impl BundleInput {
    pub(super) fn new(
        worker: Arc<Worker>,
        bundle: Arc<RunningBundle>,
        open_sources: BTreeSet<String>,
    ) -> Self {
        Self {
            worker,
            bundle,
            open_sources,
            runtime: tokio::runtime::Handle::current(),
        }
    }

    /// Sends whole encoded elements, waiting while the worker is behind. Fails as soon as the
    /// bundle does. If this is cancelled, nothing was sent.
    pub async fn send(&self, transform_id: &str, elements: Bytes) -> Result<(), WorkerError> {
        match elements.len() {
            0 => Ok(()),
            bytes if bytes > MAX_CHUNK_BYTES => Err(WorkerError::InputTooLarge(bytes)),
            _ => enqueue(&self.worker, &self.bundle, transform_id, Some(elements)).await,
        }
    }

    /// Tells the worker that a source has no more input. Cancel-safe.
    pub async fn finish(&mut self, transform_id: &str) -> Result<(), WorkerError> {
        enqueue(&self.worker, &self.bundle, transform_id, None).await?;
        self.open_sources.remove(transform_id);
        Ok(())
    }
}

impl Drop for BundleInput {
    fn drop(&mut self) {
        if self.open_sources.is_empty() || self.bundle.ended.is_cancelled() {
            return;
        }
        self.bundle.fail(WorkerError::Abandoned);
        let (worker, bundle) = (self.worker.clone(), self.bundle.clone());
        let sources = std::mem::take(&mut self.open_sources);
        self.runtime.spawn(async move {
            for source in sources {
                // An error only means that the bundle has ended by itself.
                let _ = enqueue(&worker, &bundle, &source, None).await;
            }
        });
    }
}

/// Queues a chunk for a source, or with `None` the end of its input.
async fn enqueue(
    worker: &Worker,
    bundle: &Arc<RunningBundle>,
    transform_id: &str,
    elements: Option<Bytes>,
) -> Result<(), WorkerError> {
    let chunk = Data {
        instruction_id: bundle.id.clone(),
        transform_id: transform_id.to_owned(),
        is_last: elements.is_none(),
        data: elements.unwrap_or_default(),
    };
    let queued = worker.data.input.send((bundle.clone(), chunk));
    match bundle.ended.run_until_cancelled(queued).await {
        Some(Ok(())) => Ok(()),
        None if worker.is_connected() && !bundle.failed.is_cancelled() => Ok(()),
        _ => Err(bundle.failure()),
    }
}

/// What a bundle's sinks write. Dropping this discards the rest.
pub struct BundleOutput {
    worker: Arc<Worker>,
    bundle: Arc<RunningBundle>,
    open_sinks: BTreeSet<String>,
    streamed: mpsc::Receiver<Data>,
    /// Set once the response has come.
    embedded: Option<std::vec::IntoIter<Data>>,
}

impl BundleOutput {
    pub(super) fn new(
        worker: Arc<Worker>,
        bundle: Arc<RunningBundle>,
        open_sinks: BTreeSet<String>,
    ) -> Self {
        let (sender, streamed) = mpsc::channel(QUEUED_OUTPUT_CHUNKS);
        let route = (bundle.clone(), sender);
        worker.data.outputs.lock().insert(bundle.id.clone(), route);
        Self {
            worker,
            bundle,
            open_sinks,
            streamed,
            embedded: None,
        }
    }

    /// The next chunk and its sink's transform id; `None` once every sink has ended, or after an
    /// error. Go ends its sinks when it fails too, so only the response tells success. Cancel-safe.
    pub async fn next(&mut self) -> Option<Result<(String, Bytes), WorkerError>> {
        while !self.open_sinks.is_empty() {
            let Some(chunk) = self.next_chunk().await else {
                self.open_sinks.clear();
                return Some(Err(self.bundle.failure()));
            };
            if chunk.is_last {
                self.open_sinks.remove(&chunk.transform_id);
            }
            if !chunk.data.is_empty() {
                return Some(Ok((chunk.transform_id, chunk.data)));
            }
        }
        self.streamed.close();
        None
    }

    /// `None` if the bundle has failed.
    async fn next_chunk(&mut self) -> Option<Data> {
        loop {
            if let Some(chunk) = self.embedded.as_mut().and_then(Iterator::next) {
                return Some(chunk);
            }
            tokio::select! {
                biased;
                chunk = self.streamed.recv() => return chunk,
                () = self.bundle.ended.cancelled(), if self.embedded.is_none() => {
                    self.embedded = Some(std::mem::take(&mut *self.bundle.embedded.lock()).into_iter());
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
