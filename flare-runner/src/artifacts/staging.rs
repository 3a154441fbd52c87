//! Beam's reverse retrieval: the server sends the requests, and the client answers them in order.

use std::collections::HashMap;

use beam_model_rs::job_management::artifact_request_wrapper::Request;
use beam_model_rs::job_management::artifact_response_wrapper::Response;
use beam_model_rs::job_management::{
    ArtifactRequestWrapper, ArtifactResponseWrapper, GetArtifactRequest, ResolveArtifactsRequest,
};
use beam_model_rs::pipeline::{
    ArtifactFilePayload, ArtifactInformation, ArtifactUrlPayload, EmbeddedFilePayload,
};
use beam_model_rs::urns::standard_artifacts::types::{EMBEDDED, FILE, URL};
use bytes::Bytes;
use prost::Message;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;

use super::cache::{ArtifactCache, CachedArtifact, Upload};
use crate::error::{Error, Result, blocking};

/// Requests sent ahead of their answers. Stock clients buffer each whole answer in memory.
const REQUESTS_AHEAD: usize = 8;
const SYNCS_AT_ONCE: usize = 32;

/// The submitting program's end of a staging call.
pub struct Client {
    requests: mpsc::Sender<ArtifactRequestWrapper>,
    responses: Streaming<ArtifactResponseWrapper>,
}

/// One distinct artifact, however many environments list it.
struct Source {
    dependency: ArtifactInformation,
    /// For messages.
    name: String,
    /// Empty when the client gave none.
    sha256: String,
    embedded: Option<Bytes>,
}

impl Client {
    /// Also returns the requests to send to the client, which end when this is dropped.
    pub fn new(
        responses: Streaming<ArtifactResponseWrapper>,
    ) -> (Self, ReceiverStream<ArtifactRequestWrapper>) {
        let (requests, outgoing) = mpsc::channel(REQUESTS_AHEAD + 1);
        (
            Self {
                requests,
                responses,
            },
            outgoing.into(),
        )
    }

    pub async fn staging_token(&mut self) -> Result<String> {
        Ok(self.receive().await?.staging_token)
    }

    /// Has the client turn deferred and package dependencies into ones it can send.
    pub(super) async fn resolve(
        &mut self,
        artifacts: Vec<ArtifactInformation>,
    ) -> Result<Vec<ArtifactInformation>> {
        let concrete = [FILE, URL, EMBEDDED];
        if artifacts
            .iter()
            .all(|artifact| concrete.contains(&artifact.type_urn.as_str()))
        {
            return Ok(artifacts);
        }
        let preferred_urns = concrete.map(str::to_owned).into();
        self.send(Request::ResolveArtifact(ResolveArtifactsRequest {
            artifacts,
            preferred_urns,
        }))
        .await?;
        match self.receive().await?.response {
            Some(Response::ResolveArtifactResponse(resolved)) => Ok(resolved.replacements),
            _ => Err(out_of_turn()),
        }
    }

    /// Returns the cached file of each dependency, in order, once all are durable.
    pub(super) async fn fetch(
        &mut self,
        dependencies: Vec<ArtifactInformation>,
        cache: &ArtifactCache,
    ) -> Result<Vec<CachedArtifact>> {
        let (sources, source_of) = distinct_sources(dependencies)?;
        let lookup = cache.clone();
        let (mut cached, missing) = blocking(move || {
            let (mut cached, mut missing) = (HashMap::new(), Vec::new());
            for (index, source) in sources.into_iter().enumerate() {
                match lookup.get(&source.sha256)? {
                    Some(artifact) => drop(cached.insert(index, artifact)),
                    None => missing.push((index, source)),
                }
            }
            Ok((cached, missing))
        })
        .await?;
        if !missing.is_empty() {
            cached.extend(self.transfer(&missing, cache).await?);
        }
        Ok(source_of
            .iter()
            .map(|index| cached[index].clone())
            .collect())
    }

    async fn transfer(
        &mut self,
        sources: &[(usize, Source)],
        cache: &ArtifactCache,
    ) -> Result<Vec<(usize, CachedArtifact)>> {
        let mut unasked = sources
            .iter()
            .filter(|(_, source)| source.embedded.is_none());
        for (_, source) in unasked.by_ref().take(REQUESTS_AHEAD) {
            self.ask_for(source).await?;
        }
        let mut syncing = JoinSet::new();
        let mut cached = Vec::new();
        for &(index, ref source) in sources {
            let upload = self.download(source, cache.upload()?).await?;
            if source.embedded.is_none()
                && let Some((_, next)) = unasked.next()
            {
                self.ask_for(next).await?;
            }
            source.verify(&upload)?;
            syncing.spawn_blocking(move || upload.finish().map(|artifact| (index, artifact)));
            if syncing.len() >= SYNCS_AT_ONCE
                && let Some(synced) = syncing.join_next().await
            {
                cached.push(synced??);
            }
        }
        while let Some(synced) = syncing.join_next().await {
            cached.push(synced??);
        }
        let cache = cache.clone();
        blocking(move || Ok(cache.sync()?)).await?;
        Ok(cached)
    }

    async fn download(&mut self, source: &Source, mut upload: Upload) -> Result<Upload> {
        if let Some(data) = &source.embedded {
            return append(upload, data.clone()).await;
        }
        loop {
            let answer = self.receive().await?;
            match answer.response {
                Some(Response::GetArtifactResponse(chunk)) => {
                    upload = append(upload, chunk.data).await?;
                }
                None if answer.is_last => {}
                _ => return Err(out_of_turn()),
            }
            if answer.is_last {
                return Ok(upload);
            }
        }
    }

    async fn ask_for(&mut self, source: &Source) -> Result<()> {
        let artifact = Some(source.dependency.clone());
        self.send(Request::GetArtifact(GetArtifactRequest { artifact }))
            .await
    }

    async fn send(&mut self, request: Request) -> Result<()> {
        let request = ArtifactRequestWrapper {
            request: Some(request),
        };
        self.requests.send(request).await.map_err(|_| hung_up())
    }

    async fn receive(&mut self) -> Result<ArtifactResponseWrapper> {
        self.responses
            .message()
            .await
            .ok()
            .flatten()
            .ok_or_else(hung_up)
    }
}

impl Source {
    fn new(dependency: ArtifactInformation) -> std::result::Result<Self, prost::DecodeError> {
        let payload = dependency.type_payload.clone();
        let (name, sha256, embedded) = match dependency.type_urn.as_str() {
            FILE => {
                ArtifactFilePayload::decode(payload).map(|file| (file.path, file.sha256, None))?
            }
            URL => ArtifactUrlPayload::decode(payload).map(|url| (url.url, url.sha256, None))?,
            EMBEDDED => {
                let data = EmbeddedFilePayload::decode(payload)?.data;
                (EMBEDDED.to_owned(), String::new(), Some(data))
            }
            other => (other.to_owned(), String::new(), None),
        };
        Ok(Self {
            dependency,
            name,
            sha256: sha256.to_ascii_lowercase(),
            embedded,
        })
    }

    fn verify(&self, upload: &Upload) -> Result<()> {
        let actual = upload.sha256();
        if self.sha256.is_empty() || self.sha256 == actual {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the artifact {} has SHA-256 {actual}, but the pipeline says {}",
            self.name, self.sha256
        )))
    }
}

/// The distinct artifacts, and each dependency's index among them.
fn distinct_sources(dependencies: Vec<ArtifactInformation>) -> Result<(Vec<Source>, Vec<usize>)> {
    let mut seen = HashMap::new();
    let (mut sources, mut source_of) = (Vec::new(), Vec::new());
    for dependency in dependencies {
        let identity = (dependency.type_urn.clone(), dependency.type_payload.clone());
        let index = *seen.entry(identity).or_insert(sources.len());
        if index == sources.len() {
            let malformed = |error| Error::Invalid(format!("an artifact is malformed: {error}"));
            sources.push(Source::new(dependency).map_err(malformed)?);
        }
        source_of.push(index);
    }
    Ok((sources, source_of))
}

async fn append(mut upload: Upload, data: Bytes) -> Result<Upload> {
    if data.is_empty() {
        return Ok(upload);
    }
    blocking(move || Ok(upload.write(&data).map(|()| upload)?)).await
}

fn hung_up() -> Error {
    Error::Invalid("the client stopped before it had sent every artifact".into())
}

fn out_of_turn() -> Error {
    Error::Invalid("the client's answer does not match the artifact request".into())
}
