//! The gRPC server, and finding the worker that a call comes from.

use std::{collections::HashMap, io, net::Ipv4Addr, sync::Arc};

use beam_model_rs::{
    fn_execution::{
        GetProvisionInfoRequest, GetProvisionInfoResponse,
        beam_fn_control_server::BeamFnControlServer,
        beam_fn_data_server::BeamFnDataServer,
        beam_fn_logging_server::BeamFnLoggingServer,
        beam_fn_state_server::BeamFnStateServer,
        beam_fn_worker_status_server::BeamFnWorkerStatusServer,
        provision_service_server::{ProvisionService, ProvisionServiceServer},
    },
    job_management::artifact_retrieval_service_server::ArtifactRetrievalServiceServer,
    pipeline::ApiServiceDescriptor,
};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use super::{MAX_MESSAGE_BYTES, PendingWorker, Worker, WorkerRegistration};

/// What a worker may send on one stream ahead of its reader.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
/// Python's streams share one connection, even across LOOPBACK workers. This is large enough that
/// full data streams never starve a control stream; the stream windows are what bounds memory.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
const FRAME_BYTES: u32 = 1 << 20;

/// Serves the Fn API to registered workers, until the last clone is dropped.
#[derive(Clone)]
pub struct FnApiServer {
    endpoint: ApiServiceDescriptor,
    registry: Arc<Registry>,
    stop: Arc<DropGuard>,
}

impl FnApiServer {
    /// Starts serving on a free loopback port. Must be called within a Tokio runtime.
    pub fn start() -> io::Result<Self> {
        let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into())?.with_nodelay(Some(true));
        let endpoint = ApiServiceDescriptor {
            url: incoming.local_addr()?.to_string(),
            authentication: None,
        };
        let registry = Arc::new(Registry::default());
        macro_rules! service {
            ($server:ident) => {
                $server::from_arc(registry.clone())
                    .max_decoding_message_size(MAX_MESSAGE_BYTES)
                    .max_encoding_message_size(MAX_MESSAGE_BYTES)
            };
        }
        let stop = CancellationToken::new();
        let serving = Server::builder()
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .add_service(service!(BeamFnControlServer))
            .add_service(service!(BeamFnDataServer))
            .add_service(service!(BeamFnStateServer))
            .add_service(service!(BeamFnLoggingServer))
            .add_service(service!(BeamFnWorkerStatusServer))
            .add_service(service!(ProvisionServiceServer))
            .add_service(service!(ArtifactRetrievalServiceServer))
            .serve_with_incoming_shutdown(incoming, stop.clone().cancelled_owned());
        tokio::spawn(async move {
            if let Err(error) = serving.await {
                tracing::error!(%error, "the Fn API server stopped");
            }
        });
        Ok(Self {
            endpoint,
            registry,
            stop: Arc::new(stop.drop_guard()),
        })
    }

    /// The address of every service.
    pub fn endpoint(&self) -> ApiServiceDescriptor {
        self.endpoint.clone()
    }

    /// Mints an id for a worker that is about to start, and serves calls that carry it.
    pub fn expect_worker(&self, registration: WorkerRegistration) -> PendingWorker {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let worker = Arc::new(Worker::new(
            id.clone(),
            registration,
            Arc::downgrade(&self.registry),
            self.stop.token().child_token(),
        ));
        self.registry.workers.lock().insert(id, worker.clone());
        PendingWorker::new(worker)
    }
}

/// The workers that may call. Each service's module implements its gRPC trait for this.
#[derive(Default)]
pub(super) struct Registry {
    workers: Mutex<HashMap<String, Arc<Worker>>>,
}

impl Registry {
    /// Stock workers carry no token, so their unguessable id is also their credential.
    pub(super) fn caller<T>(&self, request: &Request<T>) -> Result<Arc<Worker>, Status> {
        let id = request.metadata().get("worker_id");
        id.and_then(|id| self.workers.lock().get(id.to_str().ok()?).cloned())
            .ok_or_else(|| Status::unauthenticated("the worker_id header names no current worker"))
    }

    pub(super) fn remove(&self, id: &str) {
        self.workers.lock().remove(id);
    }
}

#[tonic::async_trait]
impl ProvisionService for Registry {
    async fn get_provision_info(
        &self,
        request: Request<GetProvisionInfoRequest>,
    ) -> Result<Response<GetProvisionInfoResponse>, Status> {
        let info = Some(self.caller(&request)?.registration.provision.clone());
        Ok(Response::new(GetProvisionInfoResponse { info }))
    }
}
