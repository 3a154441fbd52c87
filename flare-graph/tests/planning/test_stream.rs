//! TestStream.

use beam_model_rs::pipeline::test_stream_payload::TimestampedElement;
use beam_model_rs::pipeline::test_stream_payload::event::{
    AddElements, AdvanceProcessingTime, AdvanceWatermark, Event,
};
use beam_model_rs::pipeline::{ApiServiceDescriptor, TestStreamPayload};
use flare_coders::{Coder, MAX_TIMESTAMP};
use flare_graph::{NodeKind, Plan, TestEvent};
use prost::Message;

use crate::builder::{Builder, node};
use crate::check;

pub fn element(tag: &str, timestamp: i64, encoded: &'static str) -> Event {
    Event::ElementEvent(AddElements {
        elements: vec![TimestampedElement {
            encoded_element: encoded.into(),
            timestamp,
        }],
        tag: tag.to_owned(),
    })
}

fn watermark(tag: &str, new_watermark: i64) -> Event {
    Event::WatermarkEvent(AdvanceWatermark {
        new_watermark,
        tag: tag.to_owned(),
    })
}

fn clock(advance_duration: i64) -> Event {
    Event::ProcessingTimeEvent(AdvanceProcessingTime { advance_duration })
}

fn playing(coder: &str, events: Vec<Event>) -> Builder {
    let mut p = Builder::empty();
    p.test_stream("play", coder, events);
    p
}

fn events<'a>(plan: &'a Plan, name: &str) -> &'a [(usize, TestEvent)] {
    match &node(plan, name).kind {
        NodeKind::TestStream(script) => &script.events,
        other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn each_output_plays_its_own_events() {
    let mut p = playing(
        "pickle",
        vec![
            element("second", 5, "abc"),
            clock(10),
            watermark("play", 20),
            watermark("second", i64::MAX),
        ],
    );
    p.output("play", "second", "pickle");
    let plan = p.plan();
    assert_eq!(
        events(&plan, "play.play"),
        [
            (1, TestEvent::AdvanceProcessingTime(10)),
            (2, TestEvent::Watermark(20))
        ]
    );
    assert_eq!(
        events(&plan, "play.second"),
        [
            (0, TestEvent::Elements(vec![(5, "\x03abc".into())])),
            (3, TestEvent::Watermark(MAX_TIMESTAMP))
        ]
    );
    assert_eq!(plan.nodes.len(), 2);
}

#[test]
fn a_worker_decodes_elements_that_are_not_in_the_outputs_wire_coder() {
    let mut p = playing("kv", vec![element("", 0, "abc")]);
    p.par_do("format", "play", "string");
    p.group("group", "play");
    check!(p, @"
    TestStream (unbounded)
      step  play
      out   play: pickle
    Worker (unbounded)
      in    play
      step  play/Decode
      step  format
      out   play/Decode: KV<string, varint>
    GroupByKey (unbounded)
      in    play/Decode
      step  group
      out   group: KV<string, Iterable<varint>>
    ");
}

#[test]
fn go_encodes_with_the_outputs_coder_whatever_its_payload_says() {
    let mut p = playing("string", vec![element("", 0, "\x03abc")]);
    let environment = p.components.environments.get_mut("java").unwrap();
    environment
        .capabilities
        .push("beam:version:sdk_base:go:image".to_owned());
    let plan = p.plan();
    assert_eq!(
        plan.edges[0].coder.value,
        Coder::LengthPrefix(Coder::StringUtf8.into())
    );
    assert_eq!(
        events(&plan, "play"),
        [(0, TestEvent::Elements(vec![(0, "\x04\x03abc".into())]))]
    );
}

#[test]
fn scripts_that_cannot_be_played_are_refused() {
    check!(playing("kv", vec![clock(-1)]), @r#"transform "play" is invalid: it turns processing time back"#);

    let mut p = playing("kv", vec![watermark("gone", 0)]);
    p.output("play", "second", "kv");
    check!(p, @r#"transform "play" is invalid: an event is for "gone", which is not among its outputs"#);

    let mut p = playing("kv", vec![]);
    p.collection("play").windowing_strategy_id = "fixed".to_owned();
    check!(p, @r#"transform "play" is invalid: its output is not in the global window"#);

    let remote = TestStreamPayload {
        endpoint: Some(ApiServiceDescriptor {
            url: "localhost:1".to_owned(),
            authentication: None,
        }),
        ..Default::default()
    };
    p.transform("play").spec.as_mut().unwrap().payload = remote.encode_to_vec().into();
    check!(p, @r#"transform "play" needs a TestStream that is served by a remote endpoint, which FlareDB does not support"#);
}
