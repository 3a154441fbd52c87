//! FlareDB's own service, for what the command line needs and Beam's Job API lacks.

use std::future::ready;

use futures::{StreamExt, TryStreamExt, stream};
use tonic::{Request, Response};

use super::{Reply, ReplyStream, Services};
use crate::admin::admin_server::Admin;
use crate::admin::graph_request::Format;
use crate::admin::*;
use crate::error::{Error, blocking};
use crate::job::Event;

#[tonic::async_trait]
impl Admin for Services {
    async fn get_status(&self, _: Request<StatusRequest>) -> Reply<ServerStatus> {
        let store = self.store.clone();
        let usage = blocking(move || Ok(store.usage()?)).await?;
        let memory = self.store.memory();
        Ok(Response::new(ServerStatus {
            memory_limit_bytes: memory.limit() as u64,
            memory_used_bytes: (memory.reserved() + memory.cached()) as u64,
            store_bytes: usage.disk_bytes(),
            pending_settles: usage.pending_settles as u64,
            ..self.identity()
        }))
    }

    async fn shutdown(&self, request: Request<ShutdownRequest>) -> Reply<ServerStatus> {
        let status = self.identity();
        if !request.get_ref().only_if_idle {
            self.lifetime.stop();
        } else if !self.lifetime.make_way().await {
            return Err(Error::Refused("the server is in use".into()).into());
        }
        Ok(Response::new(status))
    }

    type HoldLeaseStream = ReplyStream<Lease>;

    async fn hold_lease(&self, _: Request<LeaseRequest>) -> Reply<Self::HoldLeaseStream> {
        let hold = self.lifetime.lease()?;
        let id = self.lifetime.is_embedded().then(|| hold.id().to_owned());
        let lifetime = self.lifetime.clone();
        // The stream, and the hold in it, is dropped when the client's connection ends.
        let until_stop = async move {
            let _hold = hold;
            lifetime.stopping().await;
        };
        let lease = stream::iter([Ok(Lease { id })]).chain(stream::pending());
        Ok(Response::new(lease.take_until(until_stop).boxed()))
    }

    async fn list_jobs(&self, _: Request<ListJobsRequest>) -> Reply<JobList> {
        Ok(Response::new(JobList {
            jobs: self.jobs.records().await?,
        }))
    }

    async fn find_job(&self, request: Request<FindJobRequest>) -> Reply<JobRecord> {
        Ok(Response::new(
            self.jobs.find(&request.get_ref().reference).await?,
        ))
    }

    type GetLogsStream = ReplyStream<LogEntry>;

    async fn get_logs(&self, request: Request<LogsRequest>) -> Reply<Self::GetLogsStream> {
        let LogsRequest { job_id, follow } = request.into_inner();
        let events = self.jobs.log_feed(&job_id).await?.events(follow);
        let entries = events.try_filter_map(|event| {
            ready(Ok(match event {
                Event::Logged(entry) => Some(entry),
                Event::Entered(_) => None,
            }))
        });
        Ok(Response::new(entries.err_into().boxed()))
    }

    async fn get_graph(&self, request: Request<GraphRequest>) -> Reply<Graph> {
        let request = request.into_inner();
        let drawing = self.jobs.drawing(&request.job_id).await?;
        let drawing = blocking(move || {
            Ok(match request.format() {
                Format::Text => drawing.text(),
                Format::Dot => drawing.dot(),
                Format::Svg => drawing.svg(),
            })
        });
        Ok(Response::new(Graph {
            drawing: drawing.await?,
        }))
    }

    async fn get_workers(&self, request: Request<WorkersRequest>) -> Reply<WorkerList> {
        let workers = self.jobs.workers(&request.get_ref().job_id).await;
        Ok(Response::new(WorkerList { workers }))
    }
}

impl Services {
    /// The part of the status that does not ask the store.
    fn identity(&self) -> ServerStatus {
        ServerStatus {
            endpoint: self.endpoint.clone(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            embedded: self.lifetime.is_embedded(),
            data_dir: self.dir.path().to_string_lossy().into_owned(),
            started: self.started,
            running_jobs: self.jobs.running() as u64,
            ..ServerStatus::default()
        }
    }
}
