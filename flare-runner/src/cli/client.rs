//! Reaching a server: the one named, the one on the data directory, or a new embedded one.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use beam_model_rs::job_management::job_service_client::JobServiceClient;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status, Streaming};

use super::Target;
use super::background::launch;
use super::serve::{DirectoryInUse, unusable};
use crate::admin::admin_client::AdminClient;
use crate::admin::{FindJobRequest, JobRecord, Lease, LeaseRequest, ServerStatus, StatusRequest};
use crate::data_dir::{Announcement, DataDir};
use crate::server::MAX_MESSAGE_BYTES;

const GREETING_TIMEOUT: Duration = Duration::from_secs(20);
/// Each further attempt means that a server came or went at that very moment.
const ATTEMPTS: usize = 10;

/// A connection that keeps an embedded server alive.
pub struct Client {
    pub endpoint: String,
    pub admin: AdminClient<Channel>,
    pub jobs: JobServiceClient<Channel>,
    /// Present when the server is embedded.
    pub lease_id: Option<String>,
    _lease: Streaming<Lease>,
}

impl Client {
    /// The server that is running, if any. Starts nothing.
    pub async fn running(dir: &DataDir, target: &Target) -> Result<Option<Self>> {
        reach(dir, target, Self::hold).await
    }

    /// The server that is running, or else an embedded one.
    pub async fn running_or_embedded(dir: &DataDir, target: &Target) -> Result<Self> {
        // Kept until the lease is held, so that a new server does not find itself deserted.
        let mut _launched;
        for _ in 0..ATTEMPTS {
            if let Some(client) = Self::running(dir, target).await? {
                return Ok(client);
            }
            match launch(dir, ["--mode=embedded", "--job-port=0"].map(String::from)) {
                Ok(server) => _launched = server,
                Err(error) if error.is::<DirectoryInUse>() => {}
                Err(error) => return Err(error),
            }
        }
        let dir = dir.path().display();
        Err(anyhow!("servers keep starting and stopping on {dir}"))
    }

    pub async fn find_job(&mut self, reference: &str) -> Result<JobRecord> {
        let reference = reference.to_owned();
        Ok(self
            .admin
            .find_job(FindJobRequest { reference })
            .await?
            .into_inner())
    }

    async fn hold(endpoint: &str) -> Result<Self> {
        greet(endpoint, async |channel| {
            let mut admin =
                AdminClient::new(channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
            let mut lease = admin.hold_lease(LeaseRequest {}).await?.into_inner();
            let granted = lease.message().await?;
            let granted = granted.ok_or_else(|| Status::unavailable("it is stopping"))?;
            Ok(Self {
                endpoint: endpoint.to_owned(),
                admin,
                jobs: JobServiceClient::new(channel),
                lease_id: granted.id,
                _lease: lease,
            })
        })
        .await
    }
}

/// Takes no lease, so that watching an embedded server does not keep it alive.
pub async fn server_status(dir: &DataDir, target: &Target) -> Result<Option<ServerStatus>> {
    let ask = async |channel| AdminClient::new(channel).get_status(StatusRequest {}).await;
    let status = reach(dir, target, async |endpoint| greet(endpoint, ask).await).await?;
    Ok(status.map(tonic::Response::into_inner))
}

pub fn find_server(dir: &DataDir) -> Result<Option<Announcement>> {
    dir.find_server().with_context(|| unusable(dir))
}

/// Connects and makes a first call, which shows whether a FlareDB server is there.
pub async fn greet<T>(
    endpoint: &str,
    call: impl AsyncFnOnce(Channel) -> Result<T, Status>,
) -> Result<T> {
    let address = Endpoint::from_shared(format!("http://{endpoint}"))
        .ok()
        .filter(|address| address.uri().port().is_some())
        .with_context(|| format!("the endpoint '{endpoint}' is not of the form HOST:PORT"))?;
    let greeting = async {
        let channel = address.connect().await.map_err(|error| {
            anyhow!(
                "cannot reach a server at {endpoint}: {}",
                anyhow!(error).root_cause()
            )
        })?;
        call(channel).await.map_err(|status| match status.code() {
            Code::Unimplemented => anyhow!("the server at {endpoint} is not FlareDB"),
            _ => anyhow!(
                "cannot talk to the server at {endpoint}: {}",
                status.message()
            ),
        })
    };
    let answer = tokio::time::timeout(GREETING_TIMEOUT, greeting).await;
    answer.map_err(|_| anyhow!("the server at {endpoint} does not answer"))?
}

async fn reach<T>(
    dir: &DataDir,
    target: &Target,
    contact: impl AsyncFn(&str) -> Result<T>,
) -> Result<Option<T>> {
    if let Some(endpoint) = &target.endpoint {
        return contact(endpoint).await.map(Some);
    }
    let mut found = find_server(dir)?;
    while let Some(server) = found {
        let error = match contact(&server.endpoint).await {
            Ok(answer) => return Ok(Some(answer)),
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
