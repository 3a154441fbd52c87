//! Workers' reports in, what a client reads out.

use beam_model_rs::{
    pipeline::{
        BoundedTrie, BoundedTrieNode, Coder, Components, Environment, FunctionSpec, HistogramValue,
        MonitoringInfo, PCollection, PTransform, ParDoPayload, Pipeline, WindowingStrategy,
        is_bounded, merge_status,
    },
    urns::{
        global_windows_payload,
        monitoring_info_specs::*,
        monitoring_info_type_urns::*,
        standard_coders,
        standard_p_transforms::{composites, primitives},
    },
};
use flare_graph::{NodeKind, Plan, Splittable, WorkerStage};
use flare_store::{Commit, Store, StoreConfig};
use proptest::{prelude::*, test_runner::RngSeed};
use prost::Message;

use super::{
    JobMetrics, MetricSet, Progress,
    payload::{Field, write_items},
    progress,
};

fn spec(urn: &str, payload: Vec<u8>) -> Option<FunctionSpec> {
    Some(FunctionSpec {
        urn: urn.to_owned(),
        payload: payload.into(),
    })
}

/// Four stages of one ParDo each. Transform `x` is named `Step x` and writes the PCollection `x.out`.
fn plan() -> Plan {
    let mut components = Components::default();
    let steps = [
        ("impulse", primitives::IMPULSE, None, ""),
        ("a", primitives::PAR_DO, Some("impulse"), "one"),
        ("b", primitives::PAR_DO, Some("a"), "two"),
        ("shuffle", composites::RESHUFFLE, Some("b"), ""),
        ("c", primitives::PAR_DO, Some("shuffle"), "one"),
        ("d", primitives::PAR_DO, Some("shuffle"), "two"),
    ];
    for (id, urn, input, environment) in steps {
        let par_do = ParDoPayload {
            do_fn: spec("test:fn", vec![]),
            ..Default::default()
        };
        let transform = PTransform {
            unique_name: format!("Step {id}"),
            spec: spec(urn, par_do.encode_to_vec()),
            inputs: input
                .iter()
                .map(|input| ("in".into(), format!("{input}.out")))
                .collect(),
            outputs: [("out".into(), format!("{id}.out"))].into(),
            environment_id: environment.into(),
            ..Default::default()
        };
        let output = PCollection {
            unique_name: format!("{id}.out"),
            coder_id: "bytes".into(),
            windowing_strategy_id: "global".into(),
            is_bounded: is_bounded::Enum::Bounded.into(),
            ..Default::default()
        };
        components.transforms.insert(id.into(), transform);
        components.pcollections.insert(format!("{id}.out"), output);
    }
    for (id, urn) in [
        ("bytes", standard_coders::BYTES),
        ("window", standard_coders::GLOBAL_WINDOW),
    ] {
        let coder = Coder {
            spec: spec(urn, vec![]),
            ..Default::default()
        };
        components.coders.insert(id.into(), coder);
    }
    for id in ["one", "two"] {
        let environment = Environment {
            urn: format!("test:{id}"),
            ..Default::default()
        };
        components.environments.insert(id.into(), environment);
    }
    let global = WindowingStrategy {
        window_fn: spec(global_windows_payload::PROPERTIES, vec![]),
        window_coder_id: "window".into(),
        merge_status: merge_status::Enum::NonMerging.into(),
        ..Default::default()
    };
    components
        .windowing_strategies
        .insert("global".into(), global);
    let pipeline = Pipeline {
        components: Some(components),
        root_transform_ids: steps.iter().map(|step| step.0.to_owned()).collect(),
        ..Default::default()
    };
    flare_graph::plan(&pipeline).unwrap()
}

fn stages(plan: &Plan) -> impl Iterator<Item = &WorkerStage> {
    plan.nodes.iter().filter_map(|node| match &node.kind {
        NodeKind::Worker(stage) => Some(stage),
        _ => None,
    })
}

fn info(urn: &str, type_urn: &str, label: (&str, &str), payload: Vec<u8>) -> MonitoringInfo {
    MonitoringInfo {
        urn: urn.into(),
        r#type: type_urn.into(),
        labels: [(label.0.into(), label.1.into())].into(),
        payload: payload.into(),
        start_time: None,
    }
}

fn count(urn: &str, label: (&str, &str), count: i64) -> MonitoringInfo {
    info(urn, SUM_INT64_TYPE, label, fields(&[count]))
}

fn fields<T: Field>(fields: &[T]) -> Vec<u8> {
    let mut out = Vec::new();
    fields.iter().for_each(|field| field.write(&mut out));
    out
}

fn items<T: Field>(items: &[T]) -> Vec<u8> {
    let mut out = Vec::new();
    write_items(items.iter(), &mut out);
    out
}

/// The payload that results from reporting `payloads` for one metric.
fn merged(type_urn: &str, payloads: &[Vec<u8>]) -> Option<Vec<u8>> {
    let mut set = MetricSet::default();
    for payload in payloads {
        set.add(info(
            "test:metric",
            type_urn,
            ("NAME", "n"),
            payload.clone(),
        ));
    }
    let infos = set.infos();
    assert!(infos.len() <= 1);
    infos.first().map(|info| info.payload.to_vec())
}

#[track_caller]
fn check(type_urn: &str, payloads: &[Vec<u8>], expected: Vec<u8>) {
    assert_eq!(merged(type_urn, payloads), Some(expected));
}

/// Each counter as `value of the label=count`.
fn counts(infos: &[MonitoringInfo], label: &str) -> Vec<String> {
    let show = |info: &MonitoringInfo| {
        format!(
            "{}={}",
            info.labels[label],
            i64::read(&mut &info.payload[..]).unwrap()
        )
    };
    infos.iter().map(show).collect()
}

#[test]
fn numbers_merge_by_their_type() {
    let (ints, doubles) = (fields::<i64>, fields::<f64>);
    check(
        SUM_INT64_TYPE,
        &[vec![0xac, 0x02], ints(&[-1])],
        vec![0xab, 0x02],
    );
    check(
        SUM_INT64_TYPE,
        &[ints(&[i64::MAX]), ints(&[1])],
        ints(&[i64::MIN]),
    );
    check(
        SUM_DOUBLE_TYPE,
        &[doubles(&[0.5]), doubles(&[2.0])],
        2.5f64.to_be_bytes().into(),
    );
    let parts = [
        ints(&[2, 9, 4, 5]),
        ints(&[0, 0, 0, 0]),
        vec![0],
        ints(&[1, 7, 7, 7]),
    ];
    check(DISTRIBUTION_INT64_TYPE, &parts, ints(&[3, 16, 4, 7]));
    check(
        DISTRIBUTION_INT64_TYPE,
        &[vec![0]],
        ints(&[0, 0, i64::MAX, i64::MIN]),
    );
    let after = |first: u8, rest: &[f64]| [vec![first], doubles(rest)].concat();
    let parts = [after(2, &[1.0, -1.0, 2.0]), after(1, &[3.0, 3.0, 3.0])];
    check(
        DISTRIBUTION_DOUBLE_TYPE,
        &parts,
        after(3, &[4.0, -1.0, 3.0]),
    );
    check(
        LATEST_INT64_TYPE,
        &[ints(&[5, 1]), ints(&[9, 2]), ints(&[7, 3])],
        ints(&[9, 2]),
    );
    check(
        LATEST_DOUBLE_TYPE,
        &[after(1, &[1.0]), after(1, &[2.0])],
        after(1, &[2.0]),
    );
    let parts = [items(&[1i64, 8]), items(&[5i64, 9, 2])];
    check(TOP_N_INT64_TYPE, &parts, items(&[9i64, 8, 5]));
    check(BOTTOM_N_INT64_TYPE, &parts, items(&[1i64, 2, 5]));
    let parts = [items(&[1.5]), items(&[-2.5])];
    check(TOP_N_DOUBLE_TYPE, &parts, items(&[1.5]));
    check(BOTTOM_N_DOUBLE_TYPE, &parts, items(&[-2.5]));
}

#[test]
fn string_sets_are_united_up_to_a_size() {
    let counted = b"\0\0\0\x02\x01b\x01a".to_vec();
    let in_runs = b"\xff\xff\xff\xff\x01\x01c\x01\x01a\0".to_vec();
    check(
        SET_STRING_TYPE,
        &[counted, in_runs],
        b"\0\0\0\x03\x01a\x01b\x01c".to_vec(),
    );

    let large = ["a", "b", "c"].map(|letter| letter.repeat(600_000));
    let parts = large.clone().map(|string| items(&[string]));
    assert!(merged(SET_STRING_TYPE, &parts) == Some(items(&large[..2])));
}

#[test]
fn histograms_add_their_buckets() {
    let histogram = |count, buckets: &[i64]| {
        let (count, bucket_counts) = (Some(count), buckets.to_vec());
        HistogramValue {
            count,
            bucket_counts,
            bucket_options: None,
        }
        .encode_to_vec()
    };
    check(
        HISTOGRAM,
        &[histogram(2, &[1]), histogram(5, &[2, 0, 3])],
        histogram(7, &[3, 0, 3]),
    );
}

#[test]
fn tries_shorten_their_fullest_branch() {
    fn list(node: &BoundedTrieNode, prefix: &str) -> Vec<String> {
        if node.children.is_empty() {
            return vec![format!("{prefix}{}", if node.truncated { "*" } else { "" })];
        }
        let children = node.children.iter();
        children
            .flat_map(|(name, child)| list(child, &format!("{prefix}{name}")))
            .collect()
    }
    let merge = |paths: &[&str]| {
        let payload = |path: &&str| {
            let singleton = path.chars().map(String::from).collect();
            BoundedTrie {
                bound: 3,
                root: None,
                singleton,
            }
            .encode_to_vec()
        };
        let payload = merged(
            BOUNDED_TRIE_TYPE,
            &Vec::from_iter(paths.iter().map(payload)),
        );
        let trie = BoundedTrie::decode(&payload.unwrap()[..]).unwrap();
        trie.root.map(|root| list(&root, "")).unwrap_or_default()
    };
    assert!(merge(&["", ""]).is_empty());
    assert_eq!(merge(&["ab", "", "a", "ac", "ab", "x"]), ["ab", "ac", "x"]);
    assert_eq!(
        merge(&["abc", "abd", "x", "abe", "abf", "az"]),
        ["ab*", "az", "x"]
    );
    assert_eq!(merge(&["a", "b", "c", "d", "e"]), ["*"]);
    assert_eq!(merge(&[&"a".repeat(100_000)]), ["a".repeat(48) + "*"]);
}

#[test]
fn unknown_types_keep_their_last_value_and_malformed_ones_are_ignored() {
    check("test:unknown", &[vec![1], vec![2, 3]], vec![2, 3]);
    check(SUM_INT64_TYPE, &[vec![4], vec![0x80], vec![]], vec![4]);
    assert_eq!(
        merged(SET_STRING_TYPE, &[vec![0x7f, 0xff, 0xff, 0xff, 1]]),
        None
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_payloads_merge_to_one_that_reads_back(
        payloads in prop::collection::vec(
            prop::collection::vec(prop_oneof![0..3u8, Just(0xff), any::<u8>()], 0..40),
            1..4,
        ),
    ) {
        for type_urn in [
            SUM_INT64_TYPE, SUM_DOUBLE_TYPE, DISTRIBUTION_INT64_TYPE, DISTRIBUTION_DOUBLE_TYPE,
            LATEST_INT64_TYPE, LATEST_DOUBLE_TYPE, TOP_N_INT64_TYPE, BOTTOM_N_DOUBLE_TYPE,
            SET_STRING_TYPE, BOUNDED_TRIE_TYPE, HISTOGRAM,
        ] {
            if let Some(payload) = merged(type_urn, &payloads) {
                check(type_urn, std::slice::from_ref(&payload), payload.clone());
            }
        }
    }
}

#[test]
fn metrics_take_step_names_and_the_runners_own_are_left_out() {
    let plan = plan();
    let source = (
        "PTRANSFORM",
        stages(&plan).next().unwrap().source_id.as_str(),
    );
    let infos = [
        count(USER_SUM_INT64, ("PTRANSFORM", "a"), 2),
        count(USER_SUM_INT64, ("PTRANSFORM", "a"), 3),
        count(ELEMENT_COUNT, ("PCOLLECTION", "a.out"), 7),
        count(PROCESS_BUNDLE_MSECS, source, 1),
        count(DATA_CHANNEL_READ_INDEX, source, 1),
        info(
            WORK_REMAINING,
            PROGRESS_TYPE,
            ("PTRANSFORM", "a"),
            items(&[1.0]),
        ),
    ];
    let infos = MetricSet::from_infos(&infos, &plan).infos();
    assert_eq!(counts(&infos, "PTRANSFORM"), ["=7", "Step a=5"]);
}

#[test]
fn a_pcollection_is_counted_once_however_many_stages_see_it() {
    let plan = plan();
    let mut job = MetricSet::default();
    for stage in stages(&plan) {
        let mut infos = vec![count(
            DATA_CHANNEL_READ_INDEX,
            ("PTRANSFORM", &stage.source_id),
            0,
        )];
        for id in stage.descriptor(&Default::default()).pcollections.keys() {
            infos.push(count(ELEMENT_COUNT, ("PCOLLECTION", id), 1));
        }
        job.merge(&MetricSet::from_infos(&infos, &plan));
    }
    let expected = ["a", "b", "c", "d", "impulse", "shuffle"].map(|id| format!("{id}.out=1"));
    assert_eq!(counts(&job.infos(), "PCOLLECTION"), expected);
}

#[test]
fn only_committed_bundles_count_as_committed_and_all_survive_a_restart() {
    let plan = plan();
    let set = |id, n| MetricSet::from_infos(&[count(USER_SUM_INT64, ("PTRANSFORM", id), n)], &plan);
    let shown = |metrics: &JobMetrics| {
        let results = metrics.results();
        [results.attempted, results.committed].map(|infos| counts(&infos, "PTRANSFORM").join(", "))
    };
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path(), StoreConfig::default()).unwrap();
    let write = |fill: &dyn Fn(&mut Commit)| {
        let mut commit = Commit::new("job");
        fill(&mut commit);
        store.commit(commit).wait().unwrap();
        shown(&JobMetrics::load(&store, "job").unwrap())
    };

    let metrics = JobMetrics::default();
    metrics.observe(1, set("a", 10));
    metrics.observe(1, set("a", 40));
    metrics.observe(2, set("b", 1));
    assert_eq!(shown(&metrics), ["Step a=40, Step b=1", ""]);
    metrics.fail(1);
    metrics.fail(2);
    metrics.observe(3, set("a", 60));
    let stored = write(&|commit| metrics.commit(3, set("a", 100), commit));
    assert_eq!(stored, ["Step a=140, Step b=1", "Step a=100"]);
    assert_eq!(shown(&metrics), stored);

    metrics.observe(4, set("c", 5));
    let stored = write(&|commit| metrics.save(commit));
    assert_eq!(stored, ["Step a=140, Step b=1, Step c=5", "Step a=100"]);

    // Another job's commit shows what is written: only what changed.
    let mut changes = set("b", 2);
    changes.merge(&set("a", 0));
    let mut commit = Commit::new("other");
    metrics.commit(5, changes, &mut commit);
    store.commit(commit).wait().unwrap();
    assert_eq!(
        shown(&JobMetrics::load(&store, "other").unwrap()),
        ["Step b=3", "Step b=2"]
    );
}

#[test]
fn progress_is_that_of_the_source_and_the_splittable_transform() {
    let mut stage = stages(&plan()).next().unwrap().clone();
    let work = |urn, id, work| info(urn, PROGRESS_TYPE, ("PTRANSFORM", id), items(&[work]));
    let infos = [
        count(DATA_CHANNEL_READ_INDEX, ("PTRANSFORM", &stage.source_id), 3),
        work(WORK_COMPLETED, "other", 9.0),
        work(WORK_COMPLETED, "a", 2.0),
        work(WORK_REMAINING, "a", 6.0),
        count(ELEMENT_COUNT, ("PCOLLECTION", "x"), 4),
        count(ELEMENT_COUNT, ("PCOLLECTION", "y"), 5),
        count(ELEMENT_COUNT, ("PCOLLECTION", "other"), 50),
    ];
    let read = Progress {
        read_index: Some(3),
        ..Progress::default()
    };
    assert_eq!(progress(&infos, &stage), read);
    stage.splittable = Some(Splittable {
        transform_id: "a".into(),
        output_pcollections: vec!["x".into(), "y".into()],
        unbounded: false,
        bare_windows: false,
    });
    let expected = Progress {
        work_completed: Some(2.0),
        work_remaining: Some(6.0),
        splittable_outputs: 9,
        ..read
    };
    assert_eq!(progress(&infos, &stage), expected);
    assert_eq!(progress(&[], &stage), Progress::default());
}
