//! Artifact staging, against a client that serves files from memory.

use std::fs;

use beam_model_rs::job_management::artifact_request_wrapper::Request;
use beam_model_rs::job_management::artifact_response_wrapper::Response;
use beam_model_rs::job_management::artifact_staging_service_client::ArtifactStagingServiceClient;
use beam_model_rs::job_management::*;
use beam_model_rs::pipeline::*;
use beam_model_rs::urns::standard_artifacts::types::{DEFERRED, EMBEDDED, FILE, URL};
use beam_model_rs::urns::standard_environments::environments::{ANYOF, EXTERNAL};
use prost::Message;
use sha2::{Digest, Sha256};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status};

use crate::flare::*;
use crate::pipelines::*;

fn contents(name: &str) -> Vec<u8> {
    name.repeat(1000).into_bytes()
}

fn sha256(name: &str) -> String {
    hex::encode(Sha256::digest(contents(name)))
}

fn artifact(urn: &str, payload: impl Message) -> ArtifactInformation {
    ArtifactInformation {
        type_urn: urn.into(),
        type_payload: payload.encode_to_vec().into(),
        ..Default::default()
    }
}

fn file(name: &str, sha256: String) -> ArtifactInformation {
    artifact(
        FILE,
        ArtifactFilePayload {
            path: name.into(),
            sha256,
        },
    )
}

fn needing(flare: &Flare, dependencies: Vec<ArtifactInformation>) -> Environment {
    Environment {
        dependencies,
        ..script(flare, "true")
    }
}

/// Answers the server as a stock client does, and returns the names it asked for.
/// A deferred artifact stands for two files; the file `unreadable` makes the client give up.
async fn offer(api: &Api, id: &str) -> Result<Vec<String>, Status> {
    let (answers, outgoing) = tokio::sync::mpsc::unbounded_channel();
    let answer = move |response, is_last| {
        let _ = answers.send(ArtifactResponseWrapper {
            staging_token: id.into(),
            is_last,
            response,
        });
    };
    answer(None, false);
    let mut client = ArtifactStagingServiceClient::new(api.channel.clone());
    let call = client.reverse_artifact_retrieval_service(UnboundedReceiverStream::new(outgoing));
    let mut requests = call.await?.into_inner();
    let mut asked = Vec::new();
    while let Some(request) = requests.message().await? {
        match request.request.unwrap() {
            Request::ResolveArtifact(request) => {
                let expand = |artifact: ArtifactInformation| match artifact.type_urn.as_str() {
                    DEFERRED => ["late-1", "late-2"]
                        .map(|name| file(name, sha256(name)))
                        .into(),
                    _ => vec![artifact],
                };
                let replacements = request.artifacts.into_iter().flat_map(expand).collect();
                let resolved = ResolveArtifactsResponse { replacements };
                answer(Some(Response::ResolveArtifactResponse(resolved)), false);
            }
            Request::GetArtifact(request) => {
                // File and URL payloads have the same shape.
                let payload = request.artifact.unwrap().type_payload;
                let name = ArtifactFilePayload::decode(payload).unwrap().path;
                let contents = contents(&name);
                for chunk in contents.chunks(2500).chain([&[][..]]) {
                    if name == "unreadable" && chunk.is_empty() {
                        drop(answer);
                        return Err(requests.message().await.unwrap_err());
                    }
                    let data = chunk.to_vec().into();
                    let response = Response::GetArtifactResponse(GetArtifactResponse { data });
                    answer(Some(response), chunk.is_empty());
                }
                asked.push(name);
            }
        }
    }
    Ok(asked)
}

async fn stage(api: &Api, environment: Environment) -> Result<Vec<String>, Status> {
    offer(api, &api.prepare(with_worker(environment), &[]).await?).await
}

#[track_caller]
fn assert_cached(flare: &Flare, names: &[&str]) {
    let dir = flare.data_dir().join("artifacts");
    for name in names {
        assert_eq!(
            fs::read(dir.join(sha256(name))).unwrap(),
            contents(name),
            "{name}"
        );
    }
    assert_eq!(fs::read_dir(dir).unwrap().count(), names.len());
}

#[tokio::test]
async fn a_known_hash_is_not_transferred_again_even_after_a_restart() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let jars: Vec<_> = (0..100).map(|number| format!("{number}.jar")).collect();
    let classpath = |jars: &[String]| {
        needing(
            &flare,
            jars.iter().map(|jar| file(jar, sha256(jar))).collect(),
        )
    };
    assert_eq!(
        stage(&api, classpath(&jars[..90])).await.unwrap(),
        jars[..90]
    );
    assert_eq!(stage(&api, classpath(&jars)).await.unwrap(), jars[90..]);

    flare.ok(&["down"]);
    let api = flare.up(&[]).await;
    assert!(stage(&api, classpath(&jars)).await.unwrap().is_empty());
    assert_cached(&flare, &jars.iter().map(String::as_str).collect::<Vec<_>>());
}

#[tokio::test]
async fn every_type_of_artifact_is_fetched_once_also_inside_a_choice_of_environments() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let first = vec![
        file("unhashed", String::new()),
        artifact(
            EMBEDDED,
            EmbeddedFilePayload {
                data: contents("inline").into(),
            },
        ),
        artifact(DEFERRED, ()),
        artifact(
            URL,
            ArtifactUrlPayload {
                url: "link".into(),
                sha256: sha256("link").to_uppercase(),
            },
        ),
    ];
    let second = vec![file("unhashed", String::new()), file("", String::new())];
    let environments = vec![needing(&flare, first), needing(&flare, second)];
    let payload = AnyOfEnvironmentPayload { environments }
        .encode_to_vec()
        .into();
    let choice = Environment {
        urn: ANYOF.into(),
        payload,
        ..Default::default()
    };

    let id = api.prepare(with_worker(choice), &[]).await.unwrap();
    assert_eq!(
        offer(&api, &id).await.unwrap(),
        ["unhashed", "late-1", "late-2", "link", ""]
    );
    assert_cached(
        &flare,
        &["unhashed", "inline", "late-1", "late-2", "link", ""],
    );
    api.run(&id).await.unwrap();
}

#[tokio::test]
async fn wrong_or_partial_contents_are_refused_and_not_kept() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    for (dependency, expected) in [
        (
            file("changed.jar", sha256("original.jar")),
            "changed.jar has SHA-256",
        ),
        (
            file("odd.jar", "../server.json".into()),
            "odd.jar has SHA-256",
        ),
        (file("unreadable", String::new()), "the client stopped"),
    ] {
        let id = api
            .prepare(with_worker(needing(&flare, vec![dependency])), &[])
            .await
            .unwrap();
        let refusal = offer(&api, &id).await.unwrap_err();
        assert!(refusal.message().contains(expected), "{refusal}");
        assert!(
            api.run(&id)
                .await
                .unwrap_err()
                .message()
                .contains("not been staged")
        );
    }
    assert_eq!(
        offer(&api, "no such job").await.unwrap_err().code(),
        Code::NotFound
    );
    assert_cached(&flare, &[]);
}

#[tokio::test]
async fn a_loopback_pool_already_has_its_files() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let pipeline = with_worker(Environment {
        urn: EXTERNAL.into(),
        capabilities: vec!["beam:version:sdk_base:apache/beam_java17_sdk:2.77.0".into()],
        dependencies: vec![file("app.jar", sha256("app.jar"))],
        ..Default::default()
    });
    for (kind, expected) in [("LOOPBACK", &[][..]), ("EXTERNAL", &["app.jar"])] {
        let id = api
            .prepare(pipeline.clone(), &[("default_environment_type", kind)])
            .await
            .unwrap();
        assert_eq!(offer(&api, &id).await.unwrap(), expected);
    }
}
