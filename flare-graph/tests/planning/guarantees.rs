//! What the executor relies on in every plan.

use std::collections::HashSet;

use beam_model_rs::urns::standard_p_transforms::primitives::{MAP_WINDOWS, MERGE_WINDOWS, PAR_DO};
use flare_coders::{Coder, ElementCoder};
use flare_graph::{
    EdgeId, GatedSide, GroupByKey, Merging, Node, NodeId, NodeKind, Plan, SideInputAccess,
    Stateful, TestEvent, WindowMapping, Windowing, WorkerStage,
};
use itertools::Itertools;

use crate::descriptors::{Descriptor, endpoint};

/// Checks all that the executor relies on.
pub fn assert_guarantees(plan: &Plan) {
    assert!(plan.nodes.iter().map(|node| &node.name).all_unique());
    assert!(plan.edges.iter().map(|edge| &edge.name).all_unique());
    let outputs = plan
        .nodes
        .iter()
        .flat_map(|node| node.outputs.iter().copied());
    assert!(outputs.sorted().eq((0..plan.edges.len()).map(EdgeId)));
    let coder = |edge: &EdgeId| &plan.edges[edge.0].coder;
    let reads = |node: &Node| {
        node.side_inputs()
            .iter()
            .map(|side| side.edge)
            .chain(gated(node).iter().map(|side| side.view))
            .chain(node.inputs.clone())
            .collect_vec()
    };
    let read: HashSet<_> = plan.nodes.iter().flat_map(reads).collect();

    for (index, node) in plan.nodes.iter().enumerate() {
        // So the plan is acyclic, and no node produces its own side input.
        assert!(
            reads(node)
                .iter()
                .all(|edge| plan.edges[edge.0].producer < NodeId(index))
        );
        assert!(!node.bounded || reads(node).iter().all(|&edge| producer(plan, edge).bounded));
        for edge in &node.outputs {
            assert_eq!(plan.edges[edge.0].producer, NodeId(index));
            assert!(is_frameable(&coder(edge).value) && is_frameable(&coder(edge).window));
            assert!(matches!(
                coder(edge).window,
                Coder::GlobalWindow | Coder::IntervalWindow | Coder::CustomWindow(_)
            ));
        }
        if !matches!(node.kind, NodeKind::Worker(_)) {
            assert!(!node.inputs.iter().any(|edge| is_paged(&coder(edge).value)));
        }
        let forwards = || {
            node.inputs
                .iter()
                .chain(&node.outputs)
                .map(coder)
                .all_equal()
        };
        match &node.kind {
            NodeKind::Impulse => assert_eq!(coder(&node.outputs[0]).value, Coder::Bytes),
            NodeKind::Flatten | NodeKind::Reshuffle | NodeKind::SortByTime { .. } => {
                assert!(forwards())
            }
            NodeKind::TestStream(script) => {
                let coder = coder(&node.outputs[0]);
                assert!(!node.bounded && coder.window == Coder::GlobalWindow);
                for (_, event) in &script.events {
                    if let TestEvent::Elements(elements) = event {
                        assert!(elements.iter().all(|(_, value)| {
                            coder.value.encoded_len(value).unwrap() == value.len()
                        }));
                    }
                }
            }
            NodeKind::SideInputView(windowing) => {
                assert!(forwards() && !node.bounded && read.contains(&node.outputs[0]));
                assert_windowing_guarantees(plan, windowing, &coder(&node.inputs[0]).window);
            }
            NodeKind::SideInputGate(gate) => {
                assert!(forwards() && !gate.sides.is_empty());
                for side in &gate.sides {
                    assert!(matches!(
                        producer(plan, side.view).kind,
                        NodeKind::SideInputView(_)
                    ));
                    let windows =
                        [node.inputs[0], side.view].map(|edge| coder(&edge).window.clone());
                    match &side.mapping {
                        WindowMapping::Global => assert_eq!(windows[1], Coder::GlobalWindow),
                        WindowMapping::Worker(call) => {
                            assert_call_guarantees(plan, call, MAP_WINDOWS, windows)
                        }
                    }
                }
            }
            NodeKind::GroupByKey(group) => {
                let (input, output) = (coder(&node.inputs[0]), coder(&node.outputs[0]));
                let Coder::Kv(key, value) = input.value.clone() else {
                    panic!("{} groups {input:?}", node.name)
                };
                let iterable = if group.pages_large_values {
                    Coder::StateBackedIterable
                } else {
                    Coder::Iterable
                };
                assert_eq!(output.value, Coder::Kv(key, iterable(value).into()));
                assert_eq!(output.window, input.window);
                assert_windowing_guarantees(plan, &group.windowing, &input.window);
            }
            NodeKind::Worker(stage) => {
                assert!(node.outputs.iter().all(|edge| read.contains(edge)));
                assert_worker_guarantees(plan, node, stage);
                assert_gated(plan, node);
            }
        }
    }
    assert!(plan.nodes.iter().flat_map(descriptor_ids).all_unique());
}

fn producer(plan: &Plan, edge: EdgeId) -> &Node {
    &plan.nodes[plan.edges[edge.0].producer.0]
}

fn gated(node: &Node) -> &[GatedSide] {
    match &node.kind {
        NodeKind::SideInputGate(gate) => &gate.sides,
        _ => &[],
    }
}

fn descriptor_ids(node: &Node) -> Vec<String> {
    let mut stages = Vec::new();
    match &node.kind {
        NodeKind::Worker(stage) => stages.push(stage),
        NodeKind::GroupByKey(GroupByKey { windowing, .. }) | NodeKind::SideInputView(windowing) => {
            if let Merging::Custom(call) = &windowing.merging {
                stages.push(call);
            }
        }
        _ => stages.extend(gated(node).iter().filter_map(|side| match &side.mapping {
            WindowMapping::Global => None,
            WindowMapping::Worker(call) => Some(&**call),
        })),
    }
    let descriptors = stages.iter().flat_map(|stage| {
        stage
            .drain_descriptor(&endpoint())
            .into_iter()
            .chain([stage.descriptor(&endpoint())])
    });
    descriptors.map(|descriptor| descriptor.id).collect()
}

/// A stage's unbounded side inputs are exactly those that the gate ahead of it waits for.
fn assert_gated(plan: &Plan, node: &Node) {
    let mut ahead = producer(plan, node.inputs[0]);
    if let NodeKind::SortByTime { .. } = ahead.kind {
        ahead = producer(plan, ahead.inputs[0]);
    }
    let sides = node.side_inputs().iter().map(|side| side.edge);
    let unbounded: HashSet<_> = sides
        .filter(|&edge| !producer(plan, edge).bounded)
        .collect();
    assert_eq!(
        unbounded,
        gated(ahead).iter().map(|side| side.view).collect()
    );
}

fn assert_windowing_guarantees(plan: &Plan, windowing: &Windowing, window: &Coder) {
    assert!(
        windowing
            .strategy
            .trigger
            .as_ref()
            .unwrap()
            .trigger
            .is_some()
    );
    match &windowing.merging {
        Merging::Never => {}
        Merging::Sessions => assert_eq!(*window, Coder::IntervalWindow),
        Merging::Custom(call) => {
            let windows = Coder::Iterable(window.clone().into());
            let merges = Coder::Iterable(kv(window.clone(), windows.clone()).into());
            assert_call_guarantees(
                plan,
                call,
                MERGE_WINDOWS,
                [windows.clone(), kv(windows, merges)],
            );
        }
    }
}

fn assert_call_guarantees(plan: &Plan, call: &WorkerStage, urn: &str, coders: [Coder; 2]) {
    assert!(plan.environments.contains_key(&call.environment_id) && call.sinks.is_empty());
    let descriptor = Descriptor::of(call);
    let transforms = descriptor.0.transforms.iter();
    let (_, transform) = transforms
        .filter(|(id, _)| descriptor.spec(id).urn == urn)
        .exactly_one()
        .unwrap();
    let ports = [&call.source_id, call.call_sink.as_ref().unwrap()];
    let collections = [&transform.inputs["in"], &transform.outputs["out"]];
    for (port, collection, coder) in itertools::izip!(ports, collections, coders) {
        let expected = ElementCoder {
            value: kv(Coder::Bytes, coder),
            window: Coder::GlobalWindow,
        };
        assert_eq!(descriptor.port_coder(port), expected);
        assert_eq!(descriptor.collection_coder(collection), expected);
    }
}

fn kv(key: Coder, value: Coder) -> Coder {
    Coder::Kv(key.into(), value.into())
}

fn assert_worker_guarantees(plan: &Plan, node: &Node, stage: &WorkerStage) {
    let coder = |edge: EdgeId| plan.edges[edge.0].coder.clone();
    let descriptor = Descriptor::of(stage);
    let transforms = &descriptor.0.transforms;
    let input = *node.inputs.iter().exactly_one().unwrap();
    let source = &plan.edges[input.0].pcollection_id;
    assert!(plan.environments.contains_key(&stage.environment_id));

    assert_eq!(descriptor.port_coder(&stage.source_id), coder(input));
    assert!(stage.sinks.iter().map(|(_, edge)| edge).eq(&node.outputs));
    for (sink, edge) in &stage.sinks {
        assert_eq!(descriptor.port_coder(sink), coder(*edge));
    }
    let mut available: HashSet<_> = transforms
        .values()
        .flat_map(|it| it.outputs.values())
        .collect();
    let drain = stage.drain_descriptor(&endpoint()).map(Descriptor);
    let with_truncation = &drain.as_ref().unwrap_or(&descriptor).0.transforms;
    for side in &stage.side_inputs {
        let collection = &with_truncation[&side.transform_id].inputs[&side.side_input_id];
        assert_eq!(
            available.insert(collection),
            transforms.contains_key(&side.transform_id)
        );
        assert_eq!(descriptor.collection_coder(collection), coder(side.edge));
        assert!(!is_paged(&coder(side.edge).value));
        assert!(
            side.access == SideInputAccess::Iterable
                || matches!(coder(side.edge).value, Coder::Kv(..))
        );
    }
    assert!(
        transforms
            .values()
            .flat_map(|it| it.inputs.values())
            .all(|id| available.contains(id))
    );
    assert!(
        available
            .iter()
            .all(|id| !is_paged(&descriptor.collection_coder(id).value))
    );

    let splittable = transforms
        .iter()
        .filter(|(_, it)| it.spec.as_ref().unwrap().urn.contains("process_sized"));
    assert!(
        splittable
            .map(|(id, _)| id)
            .eq(stage.splittable.iter().map(|it| &it.transform_id))
    );
    let splittable = stage.splittable.iter().map(|it| &it.transform_id);
    for sole_reader in splittable.chain(stage.stateful.iter().map(|it| &it.transform_id)) {
        let readers = transforms
            .iter()
            .filter(|(_, it)| it.inputs.values().contains(source));
        assert!(readers.map(|(id, _)| id).eq([sole_reader]));
        assert_eq!(descriptor.collection_coder(source), coder(input));
    }

    let par_dos = transforms
        .keys()
        .filter(|id| descriptor.spec(id).urn == PAR_DO);
    let with_timers = par_dos.filter(|id| !descriptor.par_do(id).timer_family_specs.is_empty());
    let stateful = stage
        .stateful
        .iter()
        .filter(|it| !it.timer_families.is_empty());
    assert!(with_timers.eq(stateful.clone().map(|it| &it.transform_id)));
    assert_eq!(
        descriptor.0.timer_api_service_descriptor,
        stateful.map(|_| endpoint()).next()
    );
    if let Some(stateful) = &stage.stateful {
        assert_stateful_guarantees(&descriptor, stateful, coder(input));
    }

    assert_eq!(
        drain.is_some(),
        stage.splittable.as_ref().is_some_and(|it| it.unbounded)
    );
    if let (Some(drain), Some(splittable)) = (&drain, &stage.splittable) {
        for port in stage
            .sinks
            .iter()
            .map(|(id, _)| id)
            .chain([&stage.source_id])
        {
            assert_eq!(drain.0.transforms[port], transforms[port]);
        }
        let inputs = drain.0.transforms[&splittable.transform_id].inputs.values();
        let truncated = inputs
            .filter(|id| !available.contains(id))
            .exactly_one()
            .unwrap();
        assert_eq!(drain.collection_coder(truncated), coder(input));
    }
}

fn assert_stateful_guarantees(descriptor: &Descriptor, stateful: &Stateful, input: ElementCoder) {
    let Coder::Kv(key, _) = input.value else {
        panic!("{} has no key", stateful.step_name)
    };
    let timer = Coder::Timer {
        key,
        window: input.window.into(),
    };
    for family in descriptor
        .par_do(&stateful.transform_id)
        .timer_family_specs
        .values()
    {
        assert_eq!(descriptor.coder(&family.timer_family_coder_id), timer);
    }
}

fn is_frameable(coder: &Coder) -> bool {
    match coder {
        Coder::Unknown { .. } => false,
        Coder::Kv(key, value) => is_frameable(key) && is_frameable(value),
        Coder::Iterable(inner) | Coder::StateBackedIterable(inner) | Coder::CustomWindow(inner) => {
            is_frameable(inner)
        }
        _ => true,
    }
}

fn is_paged(coder: &Coder) -> bool {
    matches!(coder, Coder::Kv(_, values) if matches!(**values, Coder::StateBackedIterable(_)))
}
