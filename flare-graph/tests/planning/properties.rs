//! What holds for the plan of any pipeline.

use std::collections::{BTreeMap, HashSet};

use beam_model_rs::urns::standard_p_transforms::composites::RESHUFFLE;
use beam_model_rs::urns::standard_side_input_types::{ITERABLE, MULTIMAP};
use flare_coders::Coder;
use flare_graph::{Drawing, EdgeId, Node, NodeId, NodeKind, Plan, SideInputAccess, WorkerStage};
use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::builder::Builder;
use crate::descriptors::Descriptor;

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
        match &node.kind {
            NodeKind::Impulse => assert_eq!(coder(&node.outputs[0]).value, Coder::Bytes),
            NodeKind::Flatten | NodeKind::Reshuffle => assert!(
                node.inputs
                    .iter()
                    .chain(&node.outputs)
                    .map(coder)
                    .all_equal()
            ),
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
            }
            NodeKind::Worker(stage) => {
                assert!(node.outputs.iter().all(|edge| read.contains(edge)));
                assert_worker_guarantees(plan, node, stage);
            }
        }
    }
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
    for side in &stage.side_inputs {
        let collection = &transforms[&side.transform_id].inputs[&side.side_input_id];
        assert!(available.insert(collection));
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
    if let Some(splittable) = &stage.splittable {
        let readers = transforms
            .iter()
            .filter(|(_, it)| it.inputs.values().contains(source));
        assert!(readers.map(|(id, _)| id).eq([&splittable.transform_id]));
        assert_eq!(descriptor.collection_coder(source), coder(input));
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

#[derive(Clone, Copy, Debug)]
enum Kind {
    ParDo,
    TwoOutputs,
    Stable,
    Splittable,
    Group,
    Combine,
    Flatten,
    Reshuffle,
}

#[derive(Clone, Debug)]
struct Transform {
    kind: Kind,
    input: Index,
    /// Side inputs, or all the inputs of a Flatten.
    others: Vec<Index>,
    coder: &'static str,
    environment: &'static str,
    windowing: &'static str,
}

prop_compose! {
    fn transform()(
        kind in {
            use Kind::*;
            select(vec![ParDo, ParDo, ParDo, TwoOutputs, Stable, Splittable, Group, Combine, Flatten, Reshuffle])
        },
        input in any::<Index>(),
        others in prop_oneof![Just(Vec::new()), vec(any::<Index>(), 1..4)],
        coder in select(vec!["kv", "kv_pickle", "groups", "pickle", "other_pickle"]),
        environment in select(vec!["java", "java", "python"]),
        windowing in select(vec!["global", "global", "fixed", "sessions", "python_windows"]),
    ) -> Transform {
        Transform { kind, input, others, coder, environment, windowing }
    }
}

/// A sound pipeline whose transforms are named `t0`, `t1` and so on.
fn build(transforms: &[Transform]) -> Builder {
    let mut p = Builder::new();
    // Each PCollection, whether it is keyed, and its windowing.
    let mut collections = vec![("start".to_owned(), false, "global")];
    for (index, transform) in transforms.iter().enumerate() {
        let (name, coder) = (format!("t{index}"), transform.coder);
        let (input, is_keyed, windowing) = transform.input.get(&collections).clone();
        let others = transform
            .others
            .iter()
            .map(|other| other.get(&collections).clone())
            .collect_vec();
        (p.environment, p.windowing) = (transform.environment, windowing);
        match transform.kind {
            Kind::Group if is_keyed => p.group(&name, &input),
            Kind::Combine if is_keyed => p.combine(&name, &input),
            Kind::Flatten => p.flatten(
                &name,
                &others.iter().map(|other| other.0.as_str()).collect_vec(),
                coder,
            ),
            Kind::Reshuffle => p
                .add(&name, RESHUFFLE, &[&input], coder)
                .environment_id
                .clear(),
            kind => {
                p.windowing = transform.windowing;
                match kind {
                    Kind::Splittable => p.splittable(&name, &input, coder),
                    _ => p.par_do(&name, &input, coder),
                }
                p.edit_par_do(&name, |payload| {
                    payload.requires_stable_input = matches!(kind, Kind::Stable)
                });
                for (side, is_keyed, _) in &others {
                    p.side_input_as(&name, side, if *is_keyed { MULTIMAP } else { ITERABLE });
                }
                if matches!(kind, Kind::TwoOutputs) {
                    p.output(&name, &format!("{name}.extra"), "kv");
                    collections.push((format!("{name}.extra"), true, p.windowing));
                }
            }
        }
        let is_keyed = !["pickle", "other_pickle"].contains(&p.collection(&name).coder_id.as_str());
        collections.push((name, is_keyed, p.windowing));
    }
    p
}

/// The same pipeline with its transforms listed backwards, under other ids.
fn relabel(mut p: Builder) -> Builder {
    let ids: BTreeMap<_, _> = p
        .components
        .transforms
        .keys()
        .rev()
        .cloned()
        .zip(0..)
        .collect();
    let rename = |id: &String| ids[id].to_string();
    p.roots = p.roots.iter().rev().map(rename).collect();
    for (id, mut transform) in std::mem::take(&mut p.components.transforms) {
        transform.subtransforms = transform.subtransforms.iter().map(rename).collect();
        p.components.transforms.insert(rename(&id), transform);
    }
    p
}

/// Removes or redirects one thing that the pipeline may depend on.
fn damage(p: &mut Builder, how: u8, which: Index, target: Index) {
    fn key<V>(map: &BTreeMap<String, V>, index: Index) -> String {
        map.keys().nth(index.index(map.len())).unwrap().clone()
    }
    let parts = &p.components;
    let (transform, coder, collection) = (
        key(&parts.transforms, which),
        key(&parts.coders, which),
        key(&parts.pcollections, which),
    );
    let (other_transform, other_coder, other_collection) = (
        key(&parts.transforms, target),
        key(&parts.coders, target),
        key(&parts.pcollections, target),
    );
    match how {
        0 => p.transform(&transform).inputs.clear(),
        1 => p.transform(&transform).outputs.clear(),
        2 => p.transform(&transform).environment_id.clear(),
        3 => p.transform(&transform).spec = p.transform(&other_transform).spec.clone(),
        4 => p.transform(&transform).subtransforms.push(other_transform),
        5 => drop(
            p.transform(&transform)
                .inputs
                .insert("i0".into(), other_collection),
        ),
        6 => drop(
            p.transform(&transform)
                .outputs
                .insert("extra".into(), other_collection),
        ),
        7 => p.collection(&collection).coder_id = other_coder,
        8 => p.strategy("fixed").window_coder_id = other_coder,
        9 => p
            .components
            .coders
            .get_mut(&coder)
            .unwrap()
            .component_coder_ids
            .push(other_coder),
        _ => drop(p.components.coders.remove(&coder)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_sound_pipeline_has_a_sound_plan(transforms in vec(transform(), 0..25)) {
        let p = build(&transforms);
        let plan = p.plan();
        assert_guarantees(&plan);

        let steps = plan.nodes.iter().flat_map(|node| match &node.kind {
            NodeKind::Worker(stage) => stage.steps.clone(),
            _ => vec![node.name.clone()],
        }).collect_vec();
        assert!(steps.iter().all_unique());
        let planned: HashSet<_> = steps.iter().filter(|step| !step.contains("Reencode")).filter_map(|step| step.split('/').next()).collect();
        assert_eq!(planned, p.roots.iter().map(String::as_str).collect());

        assert_eq!(plan, p.plan());
        assert_eq!(Drawing::new(&plan, &[]).svg(), Drawing::new(&relabel(p).plan(), &[]).svg());
    }

    #[test]
    fn a_damaged_pipeline_is_refused_or_has_a_sound_plan(
        transforms in vec(transform(), 1..10),
        damages in vec((0..11u8, any::<Index>(), any::<Index>()), 1..3),
    ) {
        let mut p = build(&transforms);
        for (how, which, target) in damages {
            damage(&mut p, how, which, target);
        }
        if let Ok(plan) = flare_graph::plan(&p.build()) {
            assert_guarantees(&plan);
        }
    }
}
