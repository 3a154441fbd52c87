//! One SDK worker's connection, from its registration until it is gone.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use beam_model_rs::fn_execution::ProvisionInfo;
use futures::{Stream, StreamExt, stream::BoxStream};
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, Streaming};

use super::{
    LogSink, WorkerError, control::Control, data::DataPlane, monitoring::ShortIds,
    server::Registry, status::StatusLine,
};

/// What the services need to know of a worker before it starts.
pub struct WorkerRegistration {
    /// Shown to users, such as `python-2`.
    pub name: String,
    /// Served as it is. Its file dependencies are the only artifacts the worker may fetch.
    pub provision: ProvisionInfo,
    pub log: LogSink,
}

/// A registered worker. Dropping this before [`connected`](Self::connected) returns unregisters it.
pub struct PendingWorker {
    worker: Arc<Worker>,
    claimed: AtomicBool,
}

impl PendingWorker {
    pub(super) fn new(worker: Arc<Worker>) -> Self {
        let claimed = AtomicBool::new(false);
        Self { worker, claimed }
    }

    /// The id that the worker must send as `worker_id` on every call.
    pub fn id(&self) -> &str {
        &self.worker.id
    }

    /// Waits until the worker has opened its control stream. Cancel-safe.
    pub async fn connected(&self) -> Arc<Worker> {
        self.worker.control.opened.cancelled().await;
        self.claimed.store(true, Ordering::Relaxed);
        self.worker.clone()
    }
}

impl Drop for PendingWorker {
    fn drop(&mut self) {
        if !*self.claimed.get_mut() {
            self.worker.disconnect();
        }
    }
}

/// A worker that has connected. It may run several bundles at once.
pub struct Worker {
    id: String,
    registry: Weak<Registry>,
    next_request: AtomicU64,
    pub(super) registration: WorkerRegistration,
    pub(super) closed: CancellationToken,
    pub(super) control: Control,
    pub(super) data: DataPlane,
    pub(super) short_ids: ShortIds,
    pub(super) status: StatusLine,
}

impl Worker {
    pub(super) fn new(
        id: String,
        registration: WorkerRegistration,
        registry: Weak<Registry>,
        closed: CancellationToken,
    ) -> Self {
        Self {
            id,
            registry,
            next_request: AtomicU64::new(1),
            registration,
            closed,
            control: Control::new(),
            data: DataPlane::new(),
            short_ids: ShortIds::default(),
            status: StatusLine::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.registration.name
    }

    pub fn is_connected(&self) -> bool {
        !self.closed.is_cancelled()
    }

    /// Waits until either side has ended the connection.
    pub async fn disconnected(&self) {
        self.closed.cancelled().await;
    }

    /// Fails every open call and ends the worker's streams, which tells it to exit. Only its log
    /// stream is left for the worker to close, so that its last words arrive.
    pub fn disconnect(&self) {
        self.closed.cancel();
        self.control.forget_calls();
        if let Some(registry) = self.registry.upgrade() {
            registry.remove(&self.id);
        }
    }

    pub(super) fn next_request_id(&self) -> String {
        let number = self.next_request.fetch_add(1, Ordering::Relaxed);
        number.to_string()
    }

    /// Runs `future` unless the worker disconnects first. A result that is ready wins.
    pub(super) async fn while_connected<T>(
        &self,
        future: impl Future<Output = T>,
    ) -> Result<T, WorkerError> {
        tokio::select! {
            biased;
            output = future => Ok(output),
            () = self.disconnected() => Err(WorkerError::Disconnected),
        }
    }

    /// The next message from the worker, or `None` once the stream or the connection has ended.
    pub(super) async fn receive<T>(&self, stream: &mut Streaming<T>) -> Option<T> {
        let message = self.closed.run_until_cancelled(stream.message()).await?;
        message
            .inspect_err(|status| tracing::debug!(worker = self.name(), %status, "a stream broke"))
            .ok()?
    }

    /// Sends `messages` to the worker, and ends the stream cleanly when it is disconnected.
    pub(super) fn respond<T: 'static>(
        &self,
        messages: impl Stream<Item = T> + Send + 'static,
    ) -> Response<Outbound<T>> {
        let closed = self.closed.clone().cancelled_owned();
        Response::new(messages.map(Ok).take_until(closed).boxed())
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Worker").field(&self.name()).finish()
    }
}

pub(super) type Outbound<T> = BoxStream<'static, Result<T, Status>>;
