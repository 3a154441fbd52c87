//! Timers on their way into and out of a bundle.

use std::sync::Arc;

use beam_model_rs::{
    fn_execution::{Elements, ProcessBundleResponse, elements::Timers},
    pipeline::{FunctionSpec, PTransform, ParDoPayload},
    urns::standard_p_transforms::primitives::PAR_DO,
};
use bytes::Bytes;
use futures::FutureExt;
use prost::Message;

use super::fake::*;
use crate::service::{Bundle, Channel};

/// Starts a bundle whose transform `fn` has the timer families `a` and `b`.
async fn start(fake: &mut Fake) -> (Bundle, String) {
    let par_do = ParDoPayload {
        timer_family_specs: ["a", "b"].map(|id| (id.into(), Default::default())).into(),
        ..Default::default()
    };
    let transform = PTransform {
        spec: Some(FunctionSpec {
            urn: PAR_DO.into(),
            payload: par_do.encode_to_vec().into(),
        }),
        ..Default::default()
    };
    let mut spec = spec();
    let transforms = &mut Arc::make_mut(&mut spec.descriptor).transforms;
    transforms.insert("fn".into(), transform);
    let bundle = fake.worker.start_bundle(spec).await.unwrap();
    (bundle, fake.instruction().await.0)
}

/// One message of `(family id, timers, is_last)` chunks.
fn timers(id: &str, chunks: &[(&str, &'static str, bool)]) -> Elements {
    let chunk = |&(family_id, timers, is_last): &(&str, &'static str, bool)| Timers {
        instruction_id: id.into(),
        transform_id: "fn".into(),
        timer_family_id: family_id.into(),
        timers: timers.into(),
        is_last,
    };
    Elements {
        data: Vec::new(),
        timers: chunks.iter().map(chunk).collect(),
    }
}

fn set(family_id: &str, timers: &'static str) -> (Channel, Bytes) {
    let (transform_id, family_id) = ("fn".into(), family_id.into());
    (
        Channel::Timers {
            transform_id,
            family_id,
        },
        timers.into(),
    )
}

#[tokio::test]
async fn timers_go_in_order_and_go_is_told_one_end_for_each_transform() {
    for (agent, ends_each_family) in [("grpc-java-netty/1", true), ("grpc-go/1", false)] {
        let mut fake = Fake::connect(agent).await;
        let (Bundle { mut input, .. }, id) = start(&mut fake).await;
        input.send_timers("fn", "b", "t".into()).await.unwrap();
        input.finish("in").await.unwrap();
        input.finish_timers("fn", "b").await.unwrap();
        // Abandoning the bundle ends the family that is still open.
        drop(input);
        let mut data = fake.open_data().await;
        for expected in [
            timers(&id, &[("b", "t", false)]),
            elements(&id, &[("in", b"", true)]),
            timers(&id, &[("b", "", ends_each_family)]),
            timers(&id, &[("a", "", true)]),
        ] {
            assert_eq!(data.next().await, Some(expected));
        }
    }
}

#[tokio::test]
async fn output_ends_only_after_every_timer_family() {
    let (mut fake, data) = Fake::with_data().await;
    let (mut bundle, id) = start(&mut fake).await;
    data.send(whole_output(&id, b"")).await;
    data.send(timers(&id, &[("a", "1", true)])).await;
    assert_eq!(bundle.output.next().await, Some(Ok(set("a", "1"))));
    fake.succeed(&id, Default::default()).await;
    bundle.response.await.unwrap();
    assert_eq!(bundle.output.next().now_or_never(), None);
    data.send(timers(&id, &[("b", "2", false), ("b", "", true)]))
        .await;
    assert_eq!(drain(&mut bundle.output).await, Ok(vec![set("b", "2")]));
}

#[tokio::test]
async fn timers_inside_the_response_come_out_as_output() {
    let (mut fake, _data) = Fake::with_data().await;
    let (mut bundle, id) = start(&mut fake).await;
    let response = ProcessBundleResponse {
        elements: Some(Elements {
            data: whole_output(&id, b"").data,
            ..timers(&id, &[("b", "2", false), ("a", "", true), ("b", "", true)])
        }),
        ..Default::default()
    };
    fake.succeed(&id, response).await;
    assert_eq!(drain(&mut bundle.output).await, Ok(vec![set("b", "2")]));
}
