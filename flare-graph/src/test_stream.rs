//! Splits a TestStream into one step for each output, and frames its elements.
//!
//! An element arrives encoded on its own, with no length. Only its SDK can find the parts inside,
//! and in Python its coder need not even be the output's. But in every SDK, those bytes after their
//! length are what a length-prefix coder writes. So the runner emits that, and a worker re-encodes.

use beam_model_rs::pipeline::TestStreamPayload;
use beam_model_rs::pipeline::test_stream_payload::TimestampedElement;
use beam_model_rs::pipeline::test_stream_payload::event::Event;
use beam_model_rs::urns::standard_coders::LENGTH_PREFIX;
use flare_coders::wire::put_bytes;
use flare_coders::{MAX_TIMESTAMP, MIN_TIMESTAMP};
use prost::bytes::Bytes;

use crate::encoding::reencode;
use crate::graph::{Graph, Role, Step};
use crate::leaves::check_collections;
use crate::{PlanError, TestEvent, TestStream};

/// How the capability starts by which Go's environment gives its version.
const GO_SDK: &str = "beam:version:sdk_base:go:";

/// Validates a TestStream, and returns the steps that stand for it.
pub fn expand(whole: &Step, graph: &mut Graph) -> Result<Vec<Step>, PlanError> {
    if !whole.inputs.is_empty() || whole.outputs.is_empty() {
        return Err(whole.invalid("a TestStream must have outputs, and no input"));
    }
    check_collections(whole, graph)?;
    let payload: TestStreamPayload = whole.payload()?;
    if payload
        .endpoint
        .as_ref()
        .is_some_and(|it| !it.url.is_empty())
    {
        return Err(whole.unsupported("a TestStream that is served by a remote endpoint"));
    }

    let mut steps = Vec::new();
    for ((tag, output), script) in whole.outputs.iter().zip(scripts(whole, &payload)?) {
        graph.expect_global_window(whole, output)?;
        let environment = match whole.environment.as_str() {
            "" => &graph.windowing(output).environment_id,
            own => own,
        };
        // Go always names the pipeline's first coder, whichever it used.
        let coder = match is_go(environment, graph) {
            true => graph.coder(output),
            false => graph
                .coders
                .check(&payload.coder_id)
                .map_err(|reason| whole.invalid(reason))?,
        };
        let framed = graph.coders.compose(LENGTH_PREFIX, &[coder]);
        let name = whole.output_name(tag);
        let mut emitted = output.clone();
        if framed != graph.wire_coder(output) {
            emitted = graph.add_collection(output, framed);
            steps.push(reencode(
                format!("{name}/Decode"),
                &emitted,
                output,
                environment,
                graph,
            ));
        }
        let mut source = graph.add_step(Role::TestStream(script), name, "", &emitted);
        source.inputs.clear();
        steps.push(source);
    }
    Ok(steps)
}

fn is_go(environment: &str, graph: &Graph) -> bool {
    let environment = graph.components.environments.get(environment);
    environment.is_some_and(|it| it.capabilities.iter().any(|urn| urn.starts_with(GO_SDK)))
}

/// The events of each output, in the order of their tags.
fn scripts(step: &Step, payload: &TestStreamPayload) -> Result<Vec<TestStream>, PlanError> {
    // Java and Go have one output, and tag no event.
    let output = |tag: &str| match step.outputs.keys().position(|output| output == tag) {
        Some(index) => Ok(index),
        None if step.outputs.len() == 1 => Ok(0),
        None => Err(step.invalid(format!(
            "an event is for {tag:?}, which is not among its outputs"
        ))),
    };
    let mut scripts = vec![TestStream { events: Vec::new() }; step.outputs.len()];
    for (position, event) in payload.events.iter().enumerate() {
        let (index, event) = match &event.event {
            Some(Event::ElementEvent(add)) => (
                output(&add.tag)?,
                TestEvent::Elements(add.elements.iter().map(frame).collect()),
            ),
            Some(Event::WatermarkEvent(advance)) => (
                output(&advance.tag)?,
                TestEvent::Watermark(in_range(advance.new_watermark)),
            ),
            Some(Event::ProcessingTimeEvent(advance)) if advance.advance_duration < 0 => {
                return Err(step.invalid("it turns processing time back"));
            }
            Some(Event::ProcessingTimeEvent(advance)) => (
                0,
                TestEvent::AdvanceProcessingTime(advance.advance_duration),
            ),
            None => return Err(step.unsupported("an unknown kind of TestStream event")),
        };
        scripts[index].events.push((position, event));
    }
    Ok(scripts)
}

fn frame(element: &TimestampedElement) -> (i64, Bytes) {
    let mut value = Vec::new();
    put_bytes(&mut value, &element.encoded_element);
    (in_range(element.timestamp), value.into())
}

fn in_range(timestamp: i64) -> i64 {
    timestamp.clamp(MIN_TIMESTAMP, MAX_TIMESTAMP)
}
