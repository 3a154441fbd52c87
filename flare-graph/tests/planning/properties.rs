//! Random pipelines, sound and damaged.

use std::collections::{BTreeMap, HashSet};

use beam_model_rs::urns::standard_p_transforms::composites::RESHUFFLE;
use beam_model_rs::urns::standard_side_input_types::{ITERABLE, MULTIMAP};
use flare_graph::{Drawing, NodeKind};
use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::builder::Builder;
use crate::guarantees::assert_guarantees;
use crate::test_stream::element;

#[derive(Clone, Copy, Debug)]
enum Kind {
    ParDo,
    TwoOutputs,
    Stable,
    Splittable,
    Endless,
    TestStream,
    Stateful,
    TimeSorted,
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
            select(vec![ParDo, ParDo, ParDo, TwoOutputs, Stable, Splittable, Endless, TestStream, Stateful, TimeSorted, Group, Combine, Flatten, Reshuffle])
        },
        input in any::<Index>(),
        others in prop_oneof![Just(Vec::new()), vec(any::<Index>(), 1..4)],
        coder in select(vec!["kv", "kv_pickle", "groups", "pickle", "other_pickle"]),
        environment in select(vec!["java", "java", "python"]),
        windowing in select(vec!["global", "global", "fixed", "sessions", "python_windows", "java_windows", "java_merging"]),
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
            Kind::TestStream => {
                p.windowing = "global";
                p.test_stream(&name, coder, vec![element("", 0, "abc")]);
            }
            kind => {
                let can_have_state = is_keyed && !["sessions", "java_merging"].contains(&windowing);
                p.windowing = transform.windowing;
                match kind {
                    Kind::Splittable => p.splittable(&name, &input, coder),
                    Kind::Endless => p.endless(&name, &input, coder),
                    Kind::Stateful | Kind::TimeSorted if can_have_state => {
                        p.stateful(&name, &input, coder)
                    }
                    _ => p.par_do(&name, &input, coder),
                }
                p.edit_par_do(&name, |payload| {
                    payload.requires_stable_input = matches!(kind, Kind::Stable);
                    payload.requires_time_sorted_input =
                        can_have_state && matches!(kind, Kind::TimeSorted);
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

        let steps = plan.nodes.iter().flat_map(|node| match &node.kind {
            NodeKind::Worker(stage) => stage.steps.clone(),
            _ => vec![node.name.clone()],
        }).collect_vec();
        assert!(steps.iter().all_unique());
        let planned: HashSet<_> = steps.iter().filter(|step| !step.contains("Reencode")).filter_map(|step| step.split(['/', '.']).next()).collect();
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
