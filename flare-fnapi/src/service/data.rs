//! The data service: the input and output of all of a worker's bundles, on one stream.
//!
//! Every SDK reads that stream on one thread, which blocks on input for a bundle that is not
//! reading, unless it knows that bundle has ended. Three rules keep a failed bundle from blocking it
//! for good: input of an ended bundle is never sent, [`DataPlane::turn_to_start`] and
//! [`DataPlane::is_stuck`].

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use beam_model_rs::fn_execution::{Elements, beam_fn_data_server::BeamFnData};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_stream::{StreamExt, wrappers::ReceiverStream};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{
    bundle::RunningBundle, input::InputChunk, output::OutputChunk, server::Registry,
    worker::Outbound,
};

/// For all of a worker's bundles together.
const QUEUED_INPUT_CHUNKS: usize = 4;
/// How many chunks Go holds for a bundle that is not reading.
const GO_BUFFERED_CHUNKS: usize = 20;

type Route = (Arc<RunningBundle>, mpsc::Sender<OutputChunk>);

/// One worker's data stream.
pub(super) struct DataPlane {
    pub(super) input: mpsc::Sender<InputChunk>,
    /// Taken by the stream when it opens.
    queue: Mutex<Option<mpsc::Receiver<InputChunk>>>,
    opened: CancellationToken,
    is_go: AtomicBool,
    /// The end of the bundle that started last.
    last_started: tokio::sync::Mutex<Option<CancellationToken>>,
    /// By instruction id, for as long as the bundle's output has a reader.
    pub(super) outputs: Mutex<HashMap<String, Route>>,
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
    async fn deliver(&self, chunk: OutputChunk) {
        let route = self.outputs.lock().get(&chunk.instruction_id).cloned();
        if let Some((bundle, output)) = route {
            bundle
                .failed
                .run_until_cancelled(chunk.enqueue(&output))
                .await;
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
        let agent = request.metadata().get("user-agent");
        let is_go = agent.is_some_and(|agent| agent.as_bytes().starts_with(b"grpc-go"));
        let to_message = move |chunk: InputChunk| chunk.into_message(is_go);
        // SDKs open one stream for each endpoint that descriptors name. Output is taken from any
        // of them, and input goes down the first.
        let queue = worker.data.queue.lock().take();
        let input = match queue {
            Some(queue) => worker.respond(ReceiverStream::new(queue).filter_map(to_message)),
            None => worker.respond(tokio_stream::pending()),
        };
        worker.data.is_go.store(is_go, Ordering::Relaxed);
        worker.data.opened.cancel();
        let mut output = request.into_inner();
        tokio::spawn(async move {
            while let Some(elements) = worker.receive(&mut output).await {
                for chunk in OutputChunk::all(elements) {
                    worker.data.deliver(chunk).await;
                }
            }
            // Whatever was in flight is lost, so no running bundle could be trusted.
            worker.disconnect();
        });
        Ok(input)
    }
}
