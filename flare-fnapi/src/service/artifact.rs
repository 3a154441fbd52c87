//! The artifact retrieval service: a worker fetches the files that it was provisioned with.

use beam_model_rs::{
    job_management::{
        GetArtifactRequest, GetArtifactResponse, ResolveArtifactsRequest, ResolveArtifactsResponse,
        artifact_retrieval_service_server::ArtifactRetrievalService,
    },
    pipeline::{ArtifactFilePayload, ArtifactInformation},
    urns::standard_artifacts::types::FILE,
};
use futures::StreamExt;
use prost::Message;
use tokio_util::io::ReaderStream;
use tonic::{Request, Response, Status};

use super::{Worker, server::Registry, worker::Outbound};

/// Under the 4 MB that gRPC clients accept by default.
const CHUNK_BYTES: usize = 1 << 20;

fn file_path(artifact: &ArtifactInformation) -> Option<String> {
    let file = ArtifactFilePayload::decode(artifact.type_payload.clone()).ok()?;
    (artifact.type_urn == FILE).then_some(file.path)
}

/// The artifact's path, if it is one of the worker's own dependencies.
fn permitted_path(worker: &Worker, artifact: &ArtifactInformation) -> Result<String, Status> {
    let dependencies = worker.registration.provision.dependencies.iter();
    let mut own_paths = dependencies.filter_map(file_path);
    file_path(artifact)
        .filter(|path| own_paths.any(|own| own == *path))
        .ok_or_else(|| Status::not_found("the artifact is not one of this worker's dependencies"))
}

#[tonic::async_trait]
impl ArtifactRetrievalService for Registry {
    type GetArtifactStream = Outbound<GetArtifactResponse>;

    async fn resolve_artifacts(
        &self,
        request: Request<ResolveArtifactsRequest>,
    ) -> Result<Response<ResolveArtifactsResponse>, Status> {
        self.caller(&request)?;
        // Dependencies were resolved to files when they were staged.
        let replacements = request.into_inner().artifacts;
        Ok(Response::new(ResolveArtifactsResponse { replacements }))
    }

    async fn get_artifact(
        &self,
        request: Request<GetArtifactRequest>,
    ) -> Result<Response<Self::GetArtifactStream>, Status> {
        let worker = self.caller(&request)?;
        let path = permitted_path(&worker, &request.into_inner().artifact.unwrap_or_default())?;
        let file = tokio::fs::File::open(&path).await;
        let unreadable = move |error| Status::internal(format!("cannot read {path}: {error}"));
        let chunks = ReaderStream::with_capacity(file.map_err(&unreadable)?, CHUNK_BYTES).map(
            move |chunk| {
                let data = chunk.map_err(&unreadable)?;
                Ok(GetArtifactResponse { data })
            },
        );
        Ok(Response::new(chunks.boxed()))
    }
}
