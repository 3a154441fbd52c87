//! The server: starting it on a data directory, serving the job port, and stopping it.

mod admin_api;
mod job_api;
mod lifetime;
mod messages;
mod settings;

pub use lifetime::Lifetime;
pub use settings::{Retention, Settings};

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use beam_model_rs::job_management::artifact_staging_service_server::ArtifactStagingServiceServer;
use beam_model_rs::job_management::job_service_server::JobServiceServer;
use flare_fnapi::{FnApiServer, HostConfig, WorkerHost};
use flare_store::{Store, StoreConfig};
use futures::stream::BoxStream;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tonic::transport::server::TcpIncoming;
use tonic::{Response, Status};

use crate::admin::admin_server::AdminServer;
use crate::data_dir::{Announcement, DataDir, Starting};
use crate::job::Jobs;
use crate::job::record::millis;

/// Protobuf's own limit.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
/// How long a stopping server waits for its jobs to wind down before it drops them.
const JOB_GRACE: Duration = Duration::from_secs(10);
/// How long it then waits for clients to take their last messages.
const CLIENT_GRACE: Duration = Duration::from_millis(500);

type Reply<T> = Result<Response<T>, Status>;
type ReplyStream<T> = BoxStream<'static, Result<T, Status>>;

/// What the gRPC services of the job port share.
struct Services {
    dir: DataDir,
    endpoint: String,
    started: u64,
    store: Store,
    jobs: Arc<Jobs>,
    lifetime: Lifetime,
}

pub struct Server {
    listener: TcpListener,
    services: Arc<Services>,
}

impl Server {
    /// Opens a data directory that the caller has claimed, and announces the server in it.
    /// Blocks, so it must be the only work of its thread.
    pub async fn start(
        dir: &DataDir,
        starting: Starting<'_>,
        mut settings: Settings,
        lifetime: Lifetime,
    ) -> Result<Self> {
        let port = settings.job_port;
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                anyhow::bail!("port {port} is already in use: choose another with --job-port")
            }
            bound => bound.with_context(|| format!("cannot listen on port {port}"))?,
        };
        let endpoint = listener.local_addr()?.to_string();

        // An embedded server must not remove what the user had asked a server to keep.
        let embedded = lifetime.is_embedded();
        if embedded && let Some(retention) = dir.remembered_retention()? {
            settings.retention = retention;
        }
        let config = StoreConfig {
            memory_bytes: settings.memory,
            retention_bytes: settings.retention.bytes,
            retention_age: settings.retention.age,
        };
        let store = Store::open(&dir.folder("store")?, config)?;
        if !embedded {
            dir.remember_retention(settings.retention)?;
        }
        let fn_api = FnApiServer::start().context("cannot serve workers")?;
        let host = HostConfig {
            dir: dir.folder("workers")?,
            worker_memory: settings.worker_memory,
        };
        let host = WorkerHost::new(fn_api, host).context("cannot set up for workers")?;
        let jobs = Arc::new(Jobs::open(dir, store.clone(), host, lifetime.clone())?);

        let pid = std::process::id();
        starting.announce(&Announcement {
            endpoint: endpoint.clone(),
            pid,
            embedded,
            settings,
        })?;
        let started = millis(SystemTime::now());
        let services = Services {
            dir: dir.clone(),
            endpoint,
            started,
            store,
            jobs,
            lifetime,
        };
        Ok(Self {
            listener,
            services: Arc::new(services),
        })
    }

    pub fn endpoint(&self) -> &str {
        &self.services.endpoint
    }

    /// Serves until the server's lifetime is over, then ends its jobs and closes the store.
    pub async fn run(self) -> Result<()> {
        let Self { listener, services } = self;
        let (stop_serving, stopped) = tokio::sync::oneshot::channel::<()>();
        let serving = tonic::transport::Server::builder()
            .add_service(
                JobServiceServer::from_arc(services.clone())
                    .max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(
                ArtifactStagingServiceServer::from_arc(services.clone())
                    .max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(AdminServer::from_arc(services.clone()))
            .serve_with_incoming_shutdown(
                TcpIncoming::from(listener).with_nodelay(Some(true)),
                async {
                    let _ = stopped.await;
                },
            );
        let serving = tokio::spawn(serving);

        services.lifetime.stopping().await;
        if timeout(JOB_GRACE, services.jobs.wound_down())
            .await
            .is_err()
        {
            tracing::warn!("some jobs did not wind down in time");
        }
        drop(stop_serving);
        let served = timeout(CLIENT_GRACE, serving).await;
        services.store.close();
        Ok(served.unwrap_or(Ok(Ok(())))??)
    }
}
