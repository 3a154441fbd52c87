//! EXTERNAL and LOOPBACK pools.

use std::sync::Arc;

use beam_model_rs::{
    fn_execution::{beam_fn_external_worker_pool_server::*, *},
    pipeline::{ApiServiceDescriptor, Environment, ExternalPayload},
    urns::standard_environments::environments::EXTERNAL,
};
use flare_fnapi::needs_artifacts;
use parking_lot::Mutex;
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Server, server::TcpIncoming},
};

use crate::bench::*;

#[derive(Default)]
struct FakePool {
    refusal: String,
    running: Mutex<Vec<(String, Streaming<InstructionRequest>)>>,
}

#[tonic::async_trait]
impl BeamFnExternalWorkerPool for FakePool {
    async fn start_worker(
        &self,
        request: Request<StartWorkerRequest>,
    ) -> Result<Response<StartWorkerResponse>, Status> {
        let request = request.into_inner();
        if self.refusal.is_empty() {
            let control = connect(&request.control_endpoint.unwrap().url, &request.worker_id).await;
            self.running.lock().push((request.worker_id, control));
        }
        let error = self.refusal.clone();
        Ok(Response::new(StartWorkerResponse { error }))
    }

    async fn stop_worker(
        &self,
        request: Request<StopWorkerRequest>,
    ) -> Result<Response<StopWorkerResponse>, Status> {
        self.running
            .lock()
            .retain(|(id, _)| *id != request.get_ref().worker_id);
        Ok(Response::new(StopWorkerResponse::default()))
    }
}

/// A port, and a Python environment whose pool is there.
fn listen() -> (TcpIncoming, Environment) {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let payload = ExternalPayload {
        endpoint: Some(ApiServiceDescriptor {
            url: incoming.local_addr().unwrap().to_string(),
            authentication: None,
        }),
        ..Default::default()
    };
    let job = Environment {
        capabilities: vec!["beam:version:sdk_base:apache/beam_python3.12_sdk:2.79.0".into()],
        ..environment(EXTERNAL, payload)
    };
    (incoming, job)
}

fn serve(pool: &Arc<FakePool>) -> Environment {
    let (incoming, job) = listen();
    let service = BeamFnExternalWorkerPoolServer::from_arc(pool.clone());
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    job
}

#[tokio::test]
async fn workers_are_started_on_first_use_and_stopped_with_the_job() {
    let (bench, fake) = (Bench::new(), Arc::default());
    let (workers, pool) = bench.start(serve(&fake)).await;
    assert_eq!(
        pool.slots(),
        std::thread::available_parallelism().unwrap().get()
    );
    for slot in 0..pool.slots() {
        assert_eq!(
            pool.worker(slot).await.unwrap().name(),
            format!("python-{}", slot + 1)
        );
        assert_eq!(fake.running.lock().len(), slot + 1);
    }
    workers.shutdown().await;
    assert!(fake.running.lock().is_empty());
}

#[tokio::test]
async fn only_the_clients_own_pool_is_loopback() {
    let mut bench = Bench::new();
    let job = serve(&Arc::default());
    bench.option("default_environment_type", "LOOPBACK");
    assert!(
        needs_artifacts(&job, &bench.options),
        "Java's option, Python's pool"
    );
    bench.option("environment_type", "LOOPBACK");
    assert!(!needs_artifacts(&job, &bench.options));

    assert_eq!(bench.start(job.clone()).await.1.slots(), 1);
    bench.list_option("experiments", "use_loopback_process_worker");
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(bench.start(job).await.1.slots(), cores);
}

#[tokio::test]
async fn a_pool_that_refuses_or_hangs_up_is_named() {
    let bench = Bench::new();
    let refusing = Arc::new(FakePool {
        refusal: "no room".into(),
        ..Default::default()
    });
    let failure = bench.failure(serve(&refusing)).await;
    assert!(
        failure.starts_with("worker python-1 (worker pool 127.0.0.1:"),
        "{failure}"
    );
    assert!(failure.ends_with("the pool answered: no room"), "{failure}");

    let (incoming, job) = listen();
    tokio::spawn(futures::StreamExt::for_each(incoming, |_| async {}));
    let failure = bench.failure(job).await;
    assert!(
        failure.contains("the pool is gone or unreachable"),
        "{failure}"
    );
}
