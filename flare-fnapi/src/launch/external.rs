//! Workers in a pool that someone else runs: Beam's EXTERNAL and LOOPBACK environments.

use std::{collections::BTreeMap, error::Error, iter, time::Duration};

use beam_model_rs::{
    fn_execution::{
        StartWorkerRequest, StopWorkerRequest,
        beam_fn_external_worker_pool_client::BeamFnExternalWorkerPoolClient,
    },
    pipeline::{ApiServiceDescriptor, ExternalPayload},
};
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

use super::LaunchError;

const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct ExternalPool {
    pub address: String,
    params: BTreeMap<String, String>,
    client: BeamFnExternalWorkerPoolClient<Channel>,
}

impl ExternalPool {
    pub fn new(payload: ExternalPayload) -> Result<Self, LaunchError> {
        let address = payload.endpoint.unwrap_or_default().url;
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .ok()
            .filter(|endpoint| endpoint.uri().port().is_some())
            .ok_or_else(|| {
                LaunchError::Environment(format!(
                    "worker pool address {address:?} is not HOST:PORT"
                ))
            })?;
        let channel = endpoint.connect_timeout(DIAL_TIMEOUT).connect_lazy();
        Ok(Self {
            address,
            params: payload.params,
            client: BeamFnExternalWorkerPoolClient::new(channel),
        })
    }

    pub async fn start(&self, id: &str, server: &ApiServiceDescriptor) -> Result<(), String> {
        let request = StartWorkerRequest {
            worker_id: id.to_owned(),
            control_endpoint: Some(server.clone()),
            logging_endpoint: Some(server.clone()),
            artifact_endpoint: Some(server.clone()),
            provision_endpoint: Some(server.clone()),
            params: self.params.clone(),
        };
        let refusal = match self.client.clone().start_worker(request).await {
            Ok(response) if response.get_ref().error.is_empty() => return Ok(()),
            Ok(response) => response.into_inner().error,
            Err(status) => match iter::successors(status.source(), |&e| e.source()).last() {
                Some(cause) => return Err(format!("the pool is gone or unreachable ({cause})")),
                None => format!("{}: {}", status.code(), status.message()),
            },
        };
        Err(format!("the pool answered: {refusal}"))
    }

    /// A pool that does not answer has usually ended with its program, and its workers with it.
    pub async fn stop(&self, id: &str) {
        let request = StopWorkerRequest {
            worker_id: id.to_owned(),
        };
        let _ = timeout(STOP_TIMEOUT, self.client.clone().stop_worker(request)).await;
    }
}
