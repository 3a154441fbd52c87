//! Turns stages into the plan's nodes, and the PCollections between them into its edges.

use std::collections::{BTreeMap, HashMap, HashSet};

use beam_model_rs::pipeline::Environment;
use beam_model_rs::urns::standard_coders::{STATE_BACKED_ITERABLE, WINDOWED_VALUE};
use beam_model_rs::urns::standard_p_transforms::primitives::FLATTEN;
use flare_coders::ElementCoder;

use crate::descriptor::{self, Port};
use crate::fusion::Stage;
use crate::graph::{Graph, Role, Step};
use crate::names::Names;
use crate::{
    Edge, EdgeId, GatedSide, GroupByKey, Node, NodeId, NodeKind, Plan, PlanError, SideInputGate,
    calls, windowing,
};

/// Builds the plan from sorted stages.
pub fn assemble(
    stages: &[Stage],
    environments: BTreeMap<String, Environment>,
    graph: &mut Graph,
) -> Result<Plan, PlanError> {
    let (stored, inline) = classify_reads(stages, &environments);
    let mut plan = Plan {
        nodes: Vec::new(),
        edges: Vec::new(),
        environments,
        step_names: BTreeMap::new(),
    };
    let mut ports: HashMap<&str, Port> = HashMap::new();
    let (mut node_names, mut edge_names) = (Names::default(), Names::default());

    for (index, stage) in stages.iter().enumerate() {
        let root = stage.root();
        let pages = root.role == Role::GroupByKey
            && stored.contains(root.output())
            && !inline.contains(root.output());
        let mut outputs = Vec::new();
        for step in &stage.steps {
            plan.step_names
                .insert(step.id.clone(), step.user_name().to_owned());
            for (tag, id) in &step.outputs {
                if step.role == Role::Sdk && !stored.contains(id.as_str()) {
                    continue;
                }
                let value = if pages {
                    paged_coder(step, graph)?
                } else {
                    graph.wire_coder(id)
                };
                let window = graph.wire_window_coder(id);
                let parse = |id| {
                    graph
                        .coders
                        .parse(id)
                        .map_err(|reason| step.invalid(reason))
                };
                let edge = EdgeId(plan.edges.len());
                plan.edges.push(Edge {
                    name: edge_names.claim(&step.output_name(tag)),
                    pcollection_id: id.clone(),
                    coder: ElementCoder {
                        value: parse(&value)?,
                        window: parse(&window)?,
                    },
                    producer: NodeId(index),
                });
                ports.insert(
                    id,
                    Port {
                        edge,
                        coder_id: graph.coders.compose(WINDOWED_VALUE, &[value, window]),
                    },
                );
                outputs.push(edge);
            }
        }
        let kind = kind(NodeId(index), stage, pages, &ports, graph)?;
        if let Some(truncate) = &root.truncate_id {
            plan.step_names
                .insert(truncate.clone(), root.user_name().to_owned());
        }
        let inputs = root
            .inputs
            .values()
            .map(|id| ports[id.as_str()].edge)
            .collect();
        plan.nodes.push(Node {
            name: node_names.claim(&root.name),
            inputs,
            outputs,
            kind,
            bounded: root.bounded,
        });
    }
    Ok(plan)
}

fn kind(
    node: NodeId,
    stage: &Stage,
    pages_large_values: bool,
    ports: &HashMap<&str, Port>,
    graph: &mut Graph,
) -> Result<NodeKind, PlanError> {
    let root = stage.root();
    Ok(match &root.role {
        Role::Impulse => NodeKind::Impulse,
        Role::Flatten => NodeKind::Flatten,
        Role::Reshuffle => NodeKind::Reshuffle,
        Role::GroupByKey => NodeKind::GroupByKey(GroupByKey {
            windowing: windowing::of(node, root, graph)?,
            pages_large_values,
        }),
        Role::TestStream(script) => NodeKind::TestStream(script.clone()),
        Role::SideInputView => NodeKind::SideInputView(windowing::of(node, root, graph)?),
        Role::SideInputGate => {
            let mut sides = Vec::new();
            for (index, read) in root.gated_by.iter().enumerate() {
                sides.push(GatedSide {
                    view: ports[read.collection.as_str()].edge,
                    mapping: calls::window_mapping(node, root, index, read, graph)?,
                });
            }
            NodeKind::SideInputGate(SideInputGate { sides })
        }
        Role::SortByTime => NodeKind::SortByTime {
            allowed_lateness: windowing::allowed_lateness(root, graph)?,
        },
        Role::Sdk => NodeKind::Worker(descriptor::worker_stage(node, stage, ports, graph)?),
    })
}

/// The PCollections that are read from the store, and those with a reader that needs whole elements.
fn classify_reads<'a>(
    stages: &[Stage<'a>],
    environments: &BTreeMap<String, Environment>,
) -> (HashSet<&'a str>, HashSet<&'a str>) {
    let (mut stored, mut inline) = (HashSet::new(), HashSet::new());
    for stage in stages {
        stored.extend(stage.root().dependencies().map(String::as_str));
        for step in &stage.steps {
            inline.extend(step.waits_for.iter().map(String::as_str));
            if !reads_pages(step, environments) {
                inline.extend(step.inputs.values().map(String::as_str));
            }
        }
    }
    (stored, inline)
}

/// Whether a step can take a group as a state-backed iterable.
fn reads_pages(step: &Step, environments: &BTreeMap<String, Environment>) -> bool {
    // Re-encoding puts the whole group in one element anyway, and a split would outlive its token.
    step.role == Role::Sdk
        && step.spec.urn != FLATTEN
        && !step.is_splittable()
        && environments[&step.environment]
            .capabilities
            .iter()
            .any(|urn| urn == STATE_BACKED_ITERABLE)
}

fn paged_coder(group_by_key: &Step, graph: &mut Graph) -> Result<String, PlanError> {
    let [key, value] = graph
        .key_value(group_by_key, group_by_key.input())?
        .map(|id| graph.coders.wire(&id));
    Ok(graph.coders.grouped(&key, STATE_BACKED_ITERABLE, &value))
}
