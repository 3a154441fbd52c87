//! Reaching a server: the one named, the one on the data directory, or a new embedded one.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use beam_model_rs::job_management::job_service_client::JobServiceClient;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};

use super::Target;
use super::background::launch;
use super::serve::{DirectoryInUse, unusable};
use crate::admin::admin_client::AdminClient;
use crate::admin::{FindJobRequest, JobRecord, Lease, LeaseRequest};
use crate::data_dir::{Announcement, DataDir};
use crate::server::MAX_MESSAGE_BYTES;

const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// Each further attempt means that a server came or went at that very moment.
const ATTEMPTS: usize = 10;

pub struct Client {
    pub endpoint: String,
    pub admin: AdminClient<Channel>,
    pub jobs: JobServiceClient<Channel>,
    /// Set when the server is embedded and [`Client::hold`] was called.
    pub lease_id: Option<String>,
    lease: Option<Streaming<Lease>>,
}

impl Client {
    pub async fn connect(endpoint: &str) -> Result<Self> {
        let address = Endpoint::from_shared(format!("http://{endpoint}"))
            .ok()
            .filter(|address| address.uri().port().is_some())
            .with_context(|| format!("the endpoint '{endpoint}' is not of the form HOST:PORT"))?;
        let channel = address
            .connect_timeout(GREETING_TIMEOUT)
            .connect()
            .await
            .map_err(|error| {
                anyhow!(
                    "cannot reach a server at {endpoint}: {}",
                    anyhow!(error).root_cause()
                )
            })?;
        Ok(Self {
            endpoint: endpoint.to_owned(),
            admin: AdminClient::new(channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            jobs: JobServiceClient::new(channel),
            lease_id: None,
            lease: None,
        })
    }

    /// Connects, and keeps an embedded server alive for as long as the client is kept.
    async fn hold(endpoint: &str) -> Result<Self> {
        let mut client = Self::connect(endpoint).await?;
        let greeting = async {
            let mut call = client.admin.hold_lease(LeaseRequest {}).await?.into_inner();
            client.lease_id = call.message().await?.and_then(|lease| lease.id);
            client.lease = Some(call);
            Ok::<_, tonic::Status>(())
        };
        match tokio::time::timeout(GREETING_TIMEOUT, greeting).await {
            Ok(Ok(())) => Ok(client),
            Ok(Err(status)) if status.code() == tonic::Code::Unavailable => Err(anyhow!(
                "the server at {endpoint} is not available: {}",
                status.message()
            )),
            Ok(Err(_)) => Err(anyhow!(
                "what answers at {endpoint} is not a FlareDB server"
            )),
            Err(_) => Err(anyhow!("the server at {endpoint} does not answer")),
        }
    }

    /// The server that is running, if any. Starts nothing.
    pub async fn running(dir: &DataDir, target: &Target) -> Result<Option<Self>> {
        if let Some(endpoint) = &target.endpoint {
            return Self::hold(endpoint).await.map(Some);
        }
        let mut found = find_server(dir)?;
        while let Some(server) = found {
            let error = match Self::hold(&server.endpoint).await {
                Ok(client) => return Ok(Some(client)),
                Err(error) => error,
            };
            // A server withdraws its announcement before it turns anyone away.
            found = find_server(dir)?;
            if found.as_ref().is_some_and(|now| now.pid == server.pid) {
                return Err(error);
            }
        }
        Ok(None)
    }

    /// The server that is running, or else an embedded one.
    pub async fn running_or_embedded(dir: &DataDir, target: &Target) -> Result<Self> {
        for _ in 0..ATTEMPTS {
            if let Some(client) = Self::running(dir, target).await? {
                return Ok(client);
            }
            match launch(dir, ["--mode=embedded", "--job-port=0"].map(String::from)) {
                Ok(server) => return Self::hold(&server.endpoint).await,
                Err(error) if error.is::<DirectoryInUse>() => {}
                Err(error) => return Err(error),
            }
        }
        Err(anyhow!(
            "servers keep starting and stopping on {}",
            dir.path().display()
        ))
    }

    pub async fn find_job(&mut self, reference: &str) -> Result<JobRecord> {
        let request = FindJobRequest {
            reference: reference.to_owned(),
        };
        Ok(self.admin.find_job(request).await?.into_inner())
    }
}

pub fn find_server(dir: &DataDir) -> Result<Option<Announcement>> {
    dir.find_server().with_context(|| unusable(dir))
}
