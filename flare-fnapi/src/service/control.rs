//! The control service: instructions go to a worker, and its responses find their callers.

use std::{collections::HashMap, sync::Arc};

use beam_model_rs::fn_execution::{
    GetProcessBundleDescriptorRequest, InstructionRequest, InstructionResponse,
    ProcessBundleDescriptor, beam_fn_control_server::BeamFnControl, instruction_request,
    instruction_response,
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{Worker, WorkerError, bundle::RunningBundle, server::Registry, worker::Outbound};

const QUEUED_INSTRUCTIONS: usize = 64;

/// SDKs leave the response out when it has no fields.
pub(super) type Reply = Result<Option<instruction_response::Response>, WorkerError>;

/// One worker's control stream.
pub(super) struct Control {
    pub(super) opened: CancellationToken,
    requests: mpsc::Sender<InstructionRequest>,
    /// Taken by the stream when it opens.
    queue: Mutex<Option<mpsc::Receiver<InstructionRequest>>>,
    calls: Mutex<HashMap<String, Call>>,
    descriptors: Mutex<HashMap<String, Arc<ProcessBundleDescriptor>>>,
}

/// An instruction that awaits its response.
struct Call {
    reply: oneshot::Sender<Reply>,
    bundle: Option<Arc<RunningBundle>>,
}

impl Control {
    pub(super) fn new() -> Self {
        let (requests, queue) = mpsc::channel(QUEUED_INSTRUCTIONS);
        Self {
            opened: CancellationToken::new(),
            requests,
            queue: Mutex::new(Some(queue)),
            calls: Mutex::default(),
            descriptors: Mutex::default(),
        }
    }

    /// Lets the worker fetch `descriptor`, which it does when a bundle first names it.
    pub(super) fn offer(&self, descriptor: Arc<ProcessBundleDescriptor>) {
        let id = descriptor.id.clone();
        self.descriptors.lock().insert(id, descriptor);
    }

    pub(super) fn running_bundle(&self, instruction_id: &str) -> Option<Arc<RunningBundle>> {
        self.calls.lock().get(instruction_id)?.bundle.clone()
    }

    pub(super) fn forget_calls(&self) {
        self.calls.lock().clear();
    }
}

impl Worker {
    /// Sends an instruction and waits for its response.
    pub(super) async fn call(&self, request: instruction_request::Request) -> Reply {
        let reply = self.instruct(self.next_request_id(), request, None).await?;
        self.reply(reply).await
    }

    /// Queues an instruction. If this is cancelled, nothing was sent.
    pub(super) async fn instruct(
        &self,
        instruction_id: String,
        request: instruction_request::Request,
        bundle: Option<Arc<RunningBundle>>,
    ) -> Result<oneshot::Receiver<Reply>, WorkerError> {
        let slot = self
            .while_connected(self.control.requests.reserve())
            .await?;
        let mut calls = self.control.calls.lock();
        let (Ok(slot), true) = (slot, self.is_connected()) else {
            return Err(WorkerError::Disconnected);
        };
        let (reply, receiver) = oneshot::channel();
        calls.insert(instruction_id.clone(), Call { reply, bundle });
        slot.send(InstructionRequest {
            instruction_id,
            request: Some(request),
        });
        Ok(receiver)
    }

    pub(super) async fn reply(&self, receiver: oneshot::Receiver<Reply>) -> Reply {
        let reply = self.while_connected(receiver).await?;
        reply.unwrap_or(Err(WorkerError::Disconnected))
    }

    /// Never waits, so that no caller can hold up the responses of another.
    fn deliver(&self, response: InstructionResponse) {
        let Some(call) = self.control.calls.lock().remove(&response.instruction_id) else {
            return;
        };
        let mut reply = match response.error {
            error if error.is_empty() => Ok(response.response),
            error => Err(WorkerError::Sdk(error)),
        };
        let mut stuck = false;
        if let Some(bundle) = call.bundle {
            bundle.end(&mut reply);
            stuck = matches!(&reply, Err(WorkerError::Sdk(e)) if self.data.is_stuck(&bundle, e));
        }
        // The caller may have stopped waiting.
        let _ = call.reply.send(reply);
        if stuck {
            self.disconnect();
        }
    }
}

#[tonic::async_trait]
impl BeamFnControl for Registry {
    type ControlStream = Outbound<InstructionRequest>;

    async fn control(
        &self,
        request: Request<Streaming<InstructionResponse>>,
    ) -> Result<Response<Self::ControlStream>, Status> {
        let worker = self.caller(&request)?;
        let queue = worker.control.queue.lock().take();
        let queue =
            queue.ok_or_else(|| Status::already_exists("this worker is already connected"))?;
        let instructions = worker.respond(ReceiverStream::new(queue));
        worker.control.opened.cancel();
        let mut responses = request.into_inner();
        tokio::spawn(async move {
            while let Some(response) = worker.receive(&mut responses).await {
                worker.deliver(response);
            }
            worker.disconnect();
        });
        Ok(instructions)
    }

    async fn get_process_bundle_descriptor(
        &self,
        request: Request<GetProcessBundleDescriptorRequest>,
    ) -> Result<Response<ProcessBundleDescriptor>, Status> {
        let worker = self.caller(&request)?;
        let id = &request.get_ref().process_bundle_descriptor_id;
        let descriptor = worker.control.descriptors.lock().get(id).cloned();
        descriptor
            .map(|descriptor| Response::new(Arc::unwrap_or_clone(descriptor)))
            .ok_or_else(|| Status::not_found(format!("no bundle descriptor has the id {id:?}")))
    }
}
