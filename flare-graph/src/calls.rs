//! Stages by which a runner node asks a worker about windows that only an SDK understands.

use std::collections::BTreeMap;

use beam_model_rs::fn_execution::ProcessBundleDescriptor;
use beam_model_rs::pipeline::{
    FunctionSpec, PCollection, PTransform, WindowingStrategy, accumulation_mode, closing_behavior,
    is_bounded, merge_status, on_time_behavior, output_time,
};
use beam_model_rs::urns::fn_api_transforms::runner::{DATA_SINK, DATA_SOURCE};
use beam_model_rs::urns::global_windows_payload::PROPERTIES as GLOBAL_WINDOWS;
use beam_model_rs::urns::standard_coders::{BYTES, GLOBAL_WINDOW, ITERABLE, KV, WINDOWED_VALUE};
use beam_model_rs::urns::standard_p_transforms::primitives::{MAP_WINDOWS, MERGE_WINDOWS};
use prost::{DecodeError, Message};

use crate::descriptor::data_port;
use crate::graph::{Graph, SideRead, Step};
use crate::windowing::default_trigger;
use crate::{NodeId, PlanError, WindowMapping, WorkerStage};

const PICKLED_WINDOW_FN: &str = "beam:window_fn:pickled_python:v1";

const QUESTIONS: &str = "questions";
const ANSWERS: &str = "answers";
const WINDOWING: &str = "global";

/// The call that merges the windows of a step's input.
pub fn merge_windows(
    node: NodeId,
    step: &Step,
    graph: &mut Graph,
) -> Result<WorkerStage, PlanError> {
    let window_fn = graph.windowing(step.input()).window_fn.as_ref();
    let function =
        window_fn.ok_or_else(|| step.invalid("its windows merge, but have no window function"))?;
    let function = as_workers_merge_with(function)
        .map_err(|error| step.invalid(format!("its window function is malformed: {error}")))?;
    let window = graph.wire_window_coder(step.input());
    let windows = graph.coders.compose(ITERABLE, &[&window]);
    let merge = graph.coders.compose(KV, &[&window, &windows]);
    let answer = graph.coders.grouped(&windows, ITERABLE, &merge);
    let call = Call {
        id: format!("stage-{}-merge", node.0),
        name: format!("{}/MergeWindows", step.name),
        urn: MERGE_WINDOWS,
        function: &function,
        coders: [windows, answer],
    };
    Ok(call.stage(&step.environment, graph))
}

/// Python sends a pickled window function inside a `BytesValue`, but merges only with a bare one.
fn as_workers_merge_with(window_fn: &FunctionSpec) -> Result<FunctionSpec, DecodeError> {
    let mut function = window_fn.clone();
    if function.urn == PICKLED_WINDOW_FN {
        function.payload = Vec::<u8>::decode(function.payload)?.into();
    }
    Ok(function)
}

/// How a gate finds the windows of its side input number `index`.
pub fn window_mapping(
    node: NodeId,
    gate: &Step,
    index: usize,
    read: &SideRead,
    graph: &mut Graph,
) -> Result<WindowMapping, PlanError> {
    if graph.is_globally_windowed(&read.collection) {
        return Ok(WindowMapping::Global);
    }
    let function = read.window_mapping_fn.as_ref().ok_or_else(|| {
        gate.invalid(format!(
            "its side input {:?} has no window mapping",
            read.tag
        ))
    })?;
    let call = Call {
        id: format!("stage-{}-map-{index}", node.0),
        name: format!("{}/MapWindows{index}", gate.name),
        urn: MAP_WINDOWS,
        function,
        coders: [gate.input(), &read.collection].map(|id| graph.wire_window_coder(id)),
    };
    Ok(WindowMapping::Worker(
        call.stage(&gate.environment, graph).into(),
    ))
}

/// One transform between two data ports.
struct Call<'a> {
    id: String,
    name: String,
    urn: &'static str,
    function: &'a FunctionSpec,
    /// The wire coders of a question and an answer. Each is paired with bytes that match them up.
    coders: [String; 2],
}

impl Call<'_> {
    fn stage(self, environment: &str, graph: &mut Graph) -> WorkerStage {
        let mut descriptor = ProcessBundleDescriptor {
            id: self.id,
            ..Default::default()
        };
        let (bytes, global) = (graph.coders.atom(BYTES), graph.coders.atom(GLOBAL_WINDOW));
        let mut port_coders = BTreeMap::new();
        let mut add_port = |urn, collection: &str, coder: &String| {
            let coder_id = graph.coders.compose(KV, &[&bytes, coder]);
            let (id, transform) = data_port(urn, collection, graph);
            port_coders.insert(
                id.clone(),
                graph.coders.compose(WINDOWED_VALUE, &[&coder_id, &global]),
            );
            descriptor.transforms.insert(id.clone(), transform);
            let contents = PCollection {
                unique_name: collection.to_owned(),
                coder_id,
                is_bounded: is_bounded::Enum::Bounded.into(),
                windowing_strategy_id: WINDOWING.to_owned(),
                ..Default::default()
            };
            descriptor
                .pcollections
                .insert(collection.to_owned(), contents);
            id
        };
        let source_id = add_port(DATA_SOURCE, QUESTIONS, &self.coders[0]);
        let sink_id = add_port(DATA_SINK, ANSWERS, &self.coders[1]);

        let transform = PTransform {
            unique_name: self.name.clone(),
            spec: Some(FunctionSpec {
                urn: self.urn.to_owned(),
                payload: self.function.encode_to_vec().into(),
            }),
            inputs: BTreeMap::from([("in".to_owned(), QUESTIONS.to_owned())]),
            outputs: BTreeMap::from([("out".to_owned(), ANSWERS.to_owned())]),
            environment_id: environment.to_owned(),
            ..Default::default()
        };
        descriptor
            .transforms
            .insert(graph.transform_ids.claim("flare_call"), transform);
        descriptor
            .windowing_strategies
            .insert(WINDOWING.to_owned(), global_windowing(global));
        descriptor.coders = graph
            .coders
            .closure(port_coders.values().cloned().collect());
        WorkerStage {
            environment_id: environment.to_owned(),
            source_id,
            sinks: Vec::new(),
            call_sink: Some(sink_id),
            side_inputs: Vec::new(),
            splittable: None,
            stateful: None,
            steps: vec![self.name],
            template: Box::new(descriptor),
            drain_template: None,
            port_coders,
        }
    }
}

/// Beam's default strategy. Workers refuse one that leaves a choice unspecified.
fn global_windowing(window_coder_id: String) -> WindowingStrategy {
    WindowingStrategy {
        window_fn: Some(FunctionSpec {
            urn: GLOBAL_WINDOWS.to_owned(),
            ..Default::default()
        }),
        merge_status: merge_status::Enum::NonMerging.into(),
        window_coder_id,
        trigger: Some(default_trigger()),
        accumulation_mode: accumulation_mode::Enum::Discarding.into(),
        output_time: output_time::Enum::EndOfWindow.into(),
        closing_behavior: closing_behavior::Enum::EmitIfNonempty.into(),
        on_time_behavior: on_time_behavior::Enum::FireIfNonempty.into(),
        ..Default::default()
    }
}
