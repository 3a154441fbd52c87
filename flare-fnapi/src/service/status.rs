//! The status service: asking a worker what it is doing.

use beam_model_rs::fn_execution::{
    WorkerStatusRequest, WorkerStatusResponse, beam_fn_worker_status_server::BeamFnWorkerStatus,
};
use tokio::sync::{Mutex, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Worker, WorkerError, server::Registry, worker::Outbound};

/// A worker's status stream, if it has opened one. The lock allows one question at a time.
pub(super) type StatusLine = Mutex<Option<StatusStream>>;

pub(super) struct StatusStream {
    requests: mpsc::Sender<WorkerStatusRequest>,
    responses: Streaming<WorkerStatusResponse>,
}

impl StatusStream {
    async fn ask(&mut self, id: String) -> Option<WorkerStatusResponse> {
        let request = WorkerStatusRequest { id: id.clone() };
        self.requests.send(request).await.ok()?;
        loop {
            // Any other id answers a caller that stopped waiting.
            let response = self.responses.message().await.ok()??;
            if response.id == id {
                return Some(response);
            }
        }
    }
}

impl Worker {
    /// The worker's own report of its threads, memory and bundles. Python's LOOPBACK workers give
    /// none.
    pub async fn status(&self) -> Result<String, WorkerError> {
        let ask = async {
            let mut line = self.status.lock().await;
            line.as_mut()?.ask(self.next_request_id()).await
        };
        match self.while_connected(ask).await? {
            Some(response) if response.error.is_empty() => Ok(response.status_info),
            Some(response) => Err(WorkerError::Sdk(response.error)),
            None if self.is_connected() => Err(WorkerError::NoStatus),
            None => Err(WorkerError::Disconnected),
        }
    }
}

#[tonic::async_trait]
impl BeamFnWorkerStatus for Registry {
    type WorkerStatusStream = Outbound<WorkerStatusRequest>;

    async fn worker_status(
        &self,
        request: Request<Streaming<WorkerStatusResponse>>,
    ) -> Result<Response<Self::WorkerStatusStream>, Status> {
        let Ok(worker) = self.caller(&request) else {
            // Python reopens this stream while it shuts down, and prints a traceback if refused.
            return Ok(Response::new(Box::pin(tokio_stream::pending())));
        };
        let (requests, queue) = mpsc::channel(1);
        let responses = request.into_inner();
        *worker.status.lock().await = Some(StatusStream {
            requests,
            responses,
        });
        Ok(worker.respond(ReceiverStream::new(queue)))
    }
}
