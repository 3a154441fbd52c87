//! Every call other than a bundle's data.

use std::time::{Duration, UNIX_EPOCH};

use beam_model_rs::{
    fn_execution::{
        beam_fn_control_client::BeamFnControlClient, beam_fn_logging_client::BeamFnLoggingClient,
        beam_fn_state_client::BeamFnStateClient,
        beam_fn_worker_status_client::BeamFnWorkerStatusClient, instruction_request::Request,
        instruction_response::Response, provision_service_client::ProvisionServiceClient, *,
    },
    job_management::{
        GetArtifactRequest, ResolveArtifactsRequest,
        artifact_retrieval_service_client::ArtifactRetrievalServiceClient,
    },
    pipeline::{ArtifactFilePayload, ArtifactInformation, MonitoringInfo},
    urns::standard_artifacts::types::FILE,
};
use futures::{FutureExt, TryStreamExt};
use prost::Message;
use tonic::Code;

use super::fake::*;
use crate::service::{LogLine, Severity, WorkerError};

#[tokio::test]
async fn only_registered_workers_are_served() {
    let provision = ProvisionInfo {
        retrieval_token: "token".into(),
        ..Default::default()
    };
    let (mut caller, pending) = Caller::register(provision.clone(), "fake").await;
    let mut client = ProvisionServiceClient::new(caller.channel.clone());
    let mut ask = async |request| {
        let response = client.get_provision_info(request).await;
        response
            .map(|response| response.into_inner().info)
            .map_err(|status| status.code())
    };
    let message = GetProvisionInfoRequest {};
    assert_eq!(ask(caller.request(message)).await, Ok(Some(provision)));
    assert_eq!(
        ask(tonic::Request::new(message)).await,
        Err(Code::Unauthenticated)
    );
    let id = std::mem::replace(&mut caller.id, "other".into());
    assert_eq!(
        ask(caller.request(message)).await,
        Err(Code::Unauthenticated)
    );
    caller.id = id;
    assert!(pending.connected().now_or_never().is_none());
    drop(pending);
    assert_eq!(
        ask(caller.request(message)).await,
        Err(Code::Unauthenticated)
    );
}

#[tokio::test]
async fn a_worker_has_one_control_stream_and_fetches_its_descriptors() {
    let mut fake = Fake::connect("fake").await;
    let second = open!(fake.caller, BeamFnControlClient::control);
    assert_eq!(second.err().unwrap().code(), Code::AlreadyExists);
    let _bundle = fake.start().await;
    let mut client = BeamFnControlClient::new(fake.caller.channel.clone());
    let mut fetch = async |id: &str| {
        let request = GetProcessBundleDescriptorRequest {
            process_bundle_descriptor_id: id.into(),
        };
        client
            .get_process_bundle_descriptor(fake.caller.request(request))
            .await
    };
    assert_eq!(
        fetch("stage").await.unwrap().into_inner(),
        *spec().descriptor
    );
    assert_eq!(fetch("other").await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn splits_and_finalization_name_their_bundle() {
    let mut fake = Fake::connect("fake").await;
    let (bundle, bundle_id) = fake.start().await;
    let answer = ProcessBundleSplitResponse {
        channel_splits: vec![Default::default()],
        ..Default::default()
    };
    let (split, ()) = tokio::join!(bundle.control.split("in", 0.25, 8), async {
        let (id, Request::ProcessBundleSplit(request)) = fake.instruction().await else {
            panic!()
        };
        let desired = &request.desired_splits["in"];
        assert_eq!(request.instruction_id, bundle_id);
        assert_eq!(
            (
                desired.fraction_of_remainder,
                desired.estimated_input_elements
            ),
            (0.25, 8)
        );
        fake.respond(&id, Response::ProcessBundleSplit(answer.clone()))
            .await;
    });
    assert_eq!(split, Ok(answer));

    let (finalized, ()) = tokio::join!(bundle.control.finalize(), async {
        let (id, Request::FinalizeBundle(request)) = fake.instruction().await else {
            panic!()
        };
        assert_eq!(request.instruction_id, bundle_id);
        fake.fail(&id, "callback").await;
    });
    assert_eq!(finalized, Err(WorkerError::Sdk("callback".into())));
}

#[tokio::test]
async fn metrics_come_back_whole_even_if_only_an_abandoned_progress_request_saw_them() {
    let metric = |urn: &str, payload: &'static str| MonitoringInfo {
        urn: urn.into(),
        payload: payload.into(),
        ..Default::default()
    };
    let mut fake = Fake::connect("fake").await;
    let (bundle, bundle_id) = fake.start().await;
    assert!(bundle.control.progress().now_or_never().is_none());
    let (progress_id, _) = fake.instruction().await;
    let response = tokio::spawn(bundle.response);

    // The final response overtakes the progress response, and leaves out what has not changed.
    let monitoring_data = [("b".into(), "final".into())].into();
    fake.succeed(
        &bundle_id,
        ProcessBundleResponse {
            monitoring_data,
            ..Default::default()
        },
    )
    .await;
    let describe = async |fake: &mut Fake, short_id: &str| {
        let (id, Request::MonitoringInfos(request)) = fake.instruction().await else {
            panic!()
        };
        assert_eq!(request.monitoring_info_id, [short_id]);
        let monitoring_info = [(short_id.into(), metric(short_id, ""))].into();
        let metadata = MonitoringInfosMetadataResponse { monitoring_info };
        fake.respond(&id, Response::MonitoringInfos(metadata)).await;
    };
    describe(&mut fake, "b").await;
    let monitoring_data = [("a".into(), "same".into()), ("b".into(), "early".into())].into();
    let progress = ProcessBundleProgressResponse {
        monitoring_data,
        ..Default::default()
    };
    // A round trip on another call, after which the first metadata is known.
    let (finalized, ()) = tokio::join!(bundle.control.finalize(), async {
        let (id, _) = fake.instruction().await;
        fake.respond(&id, Response::FinalizeBundle(Default::default()))
            .await;
    });
    finalized.unwrap();
    fake.respond(&progress_id, Response::ProcessBundleProgress(progress))
        .await;
    describe(&mut fake, "a").await;

    let infos = response.await.unwrap().unwrap().monitoring_infos;
    assert_eq!(infos, [metric("a", "same"), metric("b", "final")]);
}

#[tokio::test]
async fn state_requests_are_handled_in_order_while_their_bundle_runs() {
    let mut fake = Fake::connect("fake").await;
    let (bundle, bundle_id) = fake.start().await;
    let mut state = open!(fake.caller, BeamFnStateClient::state).unwrap();
    let request = |id: &str, request| StateRequest {
        id: id.into(),
        instruction_id: bundle_id.clone(),
        state_key: Some(StateKey::default()),
        request: Some(request),
    };
    let get = || request("get", state_request::Request::Get(Default::default()));
    let bytes = Vec::from_iter(0..200);
    for &byte in &bytes {
        let append = StateAppendRequest {
            data: vec![byte].into(),
        };
        let mut append = request("append", state_request::Request::Append(append));
        // These are handled on another thread than the rest.
        if byte % 3 > 0 {
            let r#type = Some(state_key::Type::BagUserState(Default::default()));
            append.state_key = Some(StateKey { r#type });
        }
        state.send(append).await;
    }
    state.send(get()).await;
    let mut responses = Vec::new();
    while responses.len() <= bytes.len() {
        responses.push(state.next().await.unwrap());
    }
    let got = responses
        .into_iter()
        .find(|response| response.id == "get")
        .unwrap();
    let expected = StateGetResponse {
        data: bytes.into(),
        ..Default::default()
    };
    assert_eq!(got.response, Some(state_response::Response::Get(expected)));

    state
        .send(request(
            "clear",
            state_request::Request::Clear(Default::default()),
        ))
        .await;
    assert_eq!(state.next().await.unwrap().error, "cannot clear");
    state
        .send(StateRequest {
            state_key: None,
            ..get()
        })
        .await;
    assert!(state.next().await.unwrap().error.contains("needs a key"));
    fake.succeed(&bundle_id, Default::default()).await;
    bundle.response.await.unwrap();
    state.send(get()).await;
    assert!(state.next().await.unwrap().error.contains("is not running"));
}

#[tokio::test]
async fn a_workers_last_log_entries_arrive_after_it_disconnects() {
    let fake = Fake::connect("fake").await;
    let mut logging = open!(fake.caller, BeamFnLoggingClient::logging).unwrap();
    fake.worker.disconnect();
    let time = UNIX_EPOCH + Duration::from_secs(5);
    let entry = LogEntry {
        severity: log_entry::severity::Enum::Critical.into(),
        timestamp: Some(time.into()),
        message: "failed".into(),
        trace: "at here".into(),
        ..Default::default()
    };
    logging
        .send(log_entry::List {
            log_entries: vec![entry],
        })
        .await;
    drop(logging.tx);
    assert_eq!(logging.rx.message().await.unwrap(), None);
    let (worker, text) = ("fake-1".into(), "failed\nat here".into());
    assert_eq!(
        *fake.caller.log.lock(),
        [LogLine {
            time,
            severity: Severity::Error,
            worker,
            text
        }]
    );
}

#[tokio::test]
async fn status_is_the_answer_to_the_latest_question() {
    let fake = Fake::connect("fake").await;
    assert_eq!(fake.worker.status().await, Err(WorkerError::NoStatus));
    let mut line = open!(fake.caller, BeamFnWorkerStatusClient::worker_status).unwrap();
    assert!(fake.worker.status().now_or_never().is_none());
    let (status, ()) = tokio::join!(fake.worker.status(), async {
        for answer in ["stale", "fresh"] {
            let id = line.next().await.unwrap().id;
            let (status_info, error) = (answer.into(), String::new());
            line.send(WorkerStatusResponse {
                id,
                status_info,
                error,
            })
            .await;
        }
    });
    assert_eq!(status.unwrap(), "fresh");
}

#[tokio::test]
async fn a_worker_fetches_its_own_artifacts_and_no_other_file() {
    let dir = tempfile::tempdir().unwrap();
    let content = Vec::from_iter((0..5 << 20).map(|index: u32| (index % 251) as u8));
    let [own, other] = ["own", "other"].map(|name| {
        let path = dir.path().join(name).to_str().unwrap().to_owned();
        std::fs::write(&path, &content).unwrap();
        let file = ArtifactFilePayload {
            path,
            sha256: String::new(),
        };
        let (type_urn, type_payload) = (FILE.into(), file.encode_to_vec().into());
        ArtifactInformation {
            type_urn,
            type_payload,
            ..Default::default()
        }
    });
    let provision = ProvisionInfo {
        dependencies: vec![own.clone()],
        ..Default::default()
    };
    let (caller, _pending) = Caller::register(provision, "fake").await;
    let mut client = ArtifactRetrievalServiceClient::new(caller.channel.clone());

    let resolve = ResolveArtifactsRequest {
        artifacts: vec![own],
        ..Default::default()
    };
    let resolved = client
        .resolve_artifacts(caller.request(resolve))
        .await
        .unwrap();
    let get = |artifact| caller.request(GetArtifactRequest { artifact });
    let chunks = client
        .get_artifact(get(resolved.into_inner().replacements.pop()))
        .await
        .unwrap();
    let fetched = chunks
        .into_inner()
        .map_ok(|chunk| chunk.data.to_vec())
        .try_concat()
        .await;
    assert!(fetched.unwrap() == content);
    assert_eq!(
        client
            .get_artifact(get(Some(other)))
            .await
            .unwrap_err()
            .code(),
        Code::NotFound
    );
}
