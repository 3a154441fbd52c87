//! A bundle's data and outcome, and what bundles on one stream may do to each other.

use beam_model_rs::fn_execution::ProcessBundleResponse;
use bytes::Bytes;
use futures::FutureExt;

use super::fake::*;
use crate::service::{Channel, WorkerError};

fn out(data: &[u8]) -> (Channel, Bytes) {
    (Channel::Sink("out".into()), Bytes::copy_from_slice(data))
}

fn boom() -> WorkerError {
    WorkerError::Sdk("boom".into())
}

#[tokio::test]
async fn large_chunks_pass_both_ways_and_output_may_follow_the_response() {
    let (mut fake, mut data) = Fake::with_data().await;
    let (mut bundle, id) = fake.start().await;
    let large = vec![7; 12 << 20];
    bundle.input.send("in", Bytes::new()).await.unwrap();
    bundle.input.send("in", large.clone().into()).await.unwrap();
    bundle.input.finish("in").await.unwrap();
    assert!(data.next().await == Some(elements(&id, &[("in", &large, false)])));
    assert_eq!(data.next().await, Some(elements(&id, &[("in", b"", true)])));

    fake.succeed(&id, Default::default()).await;
    bundle.response.await.unwrap();
    data.send(elements(&id, &[("out", &large, false), ("out", b"", true)]))
        .await;
    assert!(bundle.output.next().await == Some(Ok(out(&large))));
    assert_eq!(bundle.output.next().now_or_never(), None);
    // A second stream of the same worker serves as well.
    let second = fake.open_data().await;
    second.send(elements(&id, &[("tagged", b"t", true)])).await;
    assert_eq!(
        drain(&mut bundle.output).await,
        Ok(vec![(Channel::Sink("tagged".into()), "t".into())])
    );
}

#[tokio::test]
async fn output_inside_the_response_comes_out_as_output() {
    let (mut fake, _data) = Fake::with_data().await;
    let (mut bundle, id) = fake.start().await;
    let elements = Some(whole_output(&id, b"x"));
    fake.succeed(
        &id,
        ProcessBundleResponse {
            elements,
            ..Default::default()
        },
    )
    .await;
    assert_eq!(drain(&mut bundle.output).await, Ok(vec![out(b"x")]));
    assert_eq!(bundle.response.await.unwrap().elements, None);
}

#[tokio::test]
async fn a_failure_unblocks_input_ends_output_and_withholds_queued_input() {
    let mut fake = Fake::connect("fake").await;
    let (mut failing, id) = fake.start().await;
    while let Some(sent) = failing.input.send("in", "lost".into()).now_or_never() {
        sent.unwrap();
    }
    // Until the data stream is open, a second bundle waits for the first.
    assert!(fake.worker.start_bundle(spec()).now_or_never().is_none());
    let (sent, ()) = tokio::join!(
        failing.input.send("in", "lost".into()),
        fake.fail(&id, "boom")
    );
    assert_eq!(sent, Err(boom()));
    assert_eq!(failing.output.next().await, Some(Err(boom())));
    assert_eq!(failing.output.next().await, None);
    assert_eq!(failing.response.await, Err(boom()));

    let (next, id) = fake.start().await;
    let mut data = fake.open_data().await;
    next.input.send("in", "kept".into()).await.unwrap();
    assert_eq!(
        data.next().await,
        Some(elements(&id, &[("in", b"kept", false)]))
    );
}

#[tokio::test]
async fn unread_output_of_a_failed_dropped_or_unknown_bundle_blocks_no_other() {
    let (mut fake, data) = Fake::with_data().await;
    let (failing, failing_id) = fake.start().await;
    let (dropped, dropped_id) = fake.start().await;
    let (mut healthy, healthy_id) = fake.start().await;
    for id in [&failing_id, &dropped_id, "unknown"] {
        data.send(elements(id, &[("out", &b"x"[..], false); 100]))
            .await;
    }
    data.send(whole_output(&healthy_id, b"y")).await;

    // Control is answered while the data stream waits for a reader.
    fake.succeed(&healthy_id, Default::default()).await;
    healthy.response.await.unwrap();
    fake.fail(&failing_id, "boom").await;
    assert_eq!(failing.response.await, Err(boom()));
    assert_eq!(healthy.output.next().now_or_never(), None);
    drop(dropped.output);
    assert_eq!(drain(&mut healthy.output).await, Ok(vec![out(b"y")]));
}

#[tokio::test]
async fn dropping_unfinished_input_ends_the_bundle_but_never_as_a_success() {
    let (mut fake, mut data) = Fake::with_data().await;
    let (mut bundle, id) = fake.start().await;
    drop(bundle.input);
    assert_eq!(data.next().await, Some(elements(&id, &[("in", b"", true)])));
    fake.succeed(&id, Default::default()).await;
    assert_eq!(bundle.response.await, Err(WorkerError::Abandoned));
    assert_eq!(drain(&mut bundle.output).await, Err(WorkerError::Abandoned));
}

#[tokio::test]
async fn losing_either_stream_or_the_server_fails_everything_open() {
    for lost in ["control", "data", "server"] {
        let (mut fake, data) = Fake::with_data().await;
        let (mut bundle, _) = fake.start().await;
        match lost {
            "control" => drop(fake.control),
            "data" => drop(data),
            _ => drop(fake.caller.server),
        }
        let gone = WorkerError::Disconnected;
        assert_eq!(bundle.response.await, Err(gone.clone()));
        assert_eq!(drain(&mut bundle.output).await, Err(gone.clone()));
        assert_eq!(bundle.input.send("in", "x".into()).await, Err(gone.clone()));
        assert_eq!(bundle.control.progress().await, Err(gone.clone()));
        assert_eq!(fake.worker.start_bundle(spec()).await.err(), Some(gone));
        assert!(!fake.worker.is_connected());
    }
}

#[tokio::test]
async fn disconnecting_ends_the_streams_cleanly_and_frees_the_worker() {
    let (mut fake, mut data) = Fake::with_data().await;
    fake.worker.disconnect();
    assert_eq!(fake.control.next().await, None);
    assert_eq!(data.next().await, None);
    assert_eq!(std::sync::Arc::strong_count(&fake.worker), 1);
}

#[tokio::test]
async fn only_a_go_worker_choked_on_unread_input_is_disconnected() {
    let setup = "while executing Up for Plan";
    for (agent, chunks, error, survives) in [
        ("grpc-go/1", 21, setup, false),
        ("grpc-go/1", 20, setup, true),
        ("grpc-go/1", 21, "while executing Process for Plan", true),
        ("grpc-java-netty/1", 21, setup, true),
    ] {
        let mut fake = Fake::connect(agent).await;
        let mut data = fake.open_data().await;
        let (bundle, id) = fake.start().await;
        for _ in 0..chunks {
            bundle.input.send("in", "x".into()).await.unwrap();
            data.next().await.unwrap();
        }
        fake.fail(&id, error).await;
        assert_eq!(bundle.response.await, Err(WorkerError::Sdk(error.into())));
        assert_eq!(fake.worker.is_connected(), survives);
    }
}
