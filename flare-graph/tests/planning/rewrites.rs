//! Combiner lifting, splittable DoFn expansion and re-encoding.

use beam_model_rs::pipeline::trigger::{self, Trigger as Kind};
use beam_model_rs::pipeline::{
    CombinePayload, FunctionSpec, Trigger, WindowingStrategy, merge_status, output_time,
};
use beam_model_rs::urns::standard_coders::KV;
use beam_model_rs::urns::standard_p_transforms::combine_components::*;
use beam_model_rs::urns::standard_p_transforms::composites;
use prost::Message;

use crate::builder::{Builder, stage};
use crate::descriptors::Descriptor;
use crate::{check, describe};

fn summing(windowing: &'static str) -> Builder {
    let mut p = Builder::new();
    p.windowing = windowing;
    p.par_do("pair", "start", "kv");
    p.combine("sum", "pair");
    p
}

#[test]
fn a_combine_is_lifted() {
    let p = summing("fixed");
    assert_eq!(p.plan().step_name("sum/Precombine"), Some("sum"));
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      step  sum/Precombine
      out   sum/Precombine: KV<string, pickle> in IntervalWindow
    GroupByKey
      in    sum/Precombine
      step  sum/Group
      out   sum/Group: KV<string, Iterable<pickle>> in IntervalWindow
    Worker
      in    sum/Group
      step  sum/Merge
      step  sum/ExtractOutputs
    ");
}

fn lifted_by_python() -> Builder {
    let mut p = Builder::new();
    p.par_do("pair", "start", "kv");
    p.bare_combine("sum", "pair");
    let payload = p.transform("sum").spec.clone().unwrap().payload;
    for (name, urn, input) in [
        ("sum/TheirPrecombine", COMBINE_PER_KEY_PRECOMBINE, "pair"),
        (
            "sum/TheirMerge",
            COMBINE_PER_KEY_MERGE_ACCUMULATORS,
            "sum/TheirGroup",
        ),
    ] {
        p.add(name, urn, &[input], "kv")
            .spec
            .as_mut()
            .unwrap()
            .payload = payload.clone();
    }
    p.group("sum/TheirGroup", "sum/TheirPrecombine");
    p.nest(
        "sum",
        &["sum/TheirPrecombine", "sum/TheirGroup", "sum/TheirMerge"],
    );
    p
}

#[test]
fn what_python_lifted_is_unlifted_if_its_panes_would_differ() {
    let first_part = |kind, is_unbounded| {
        let mut p = lifted_by_python();
        p.strategy("global").trigger = Some(Trigger {
            trigger: Some(kind),
        });
        if is_unbounded {
            p.mark_unbounded("pair");
        }
        let plan = p.plan();
        assert_eq!(plan.step_name("sum/TheirPrecombine"), Some("sum"));
        Descriptor::of(stage(&plan, "pair"))
            .spec("sum/TheirPrecombine")
            .urn
            .clone()
    };
    let always = || Kind::Always(Default::default());
    assert_eq!(
        first_part(always(), true),
        COMBINE_PER_KEY_CONVERT_TO_ACCUMULATORS
    );
    assert_eq!(first_part(always(), false), COMBINE_PER_KEY_PRECOMBINE);
    assert_eq!(
        first_part(Kind::Never(Default::default()), true),
        COMBINE_PER_KEY_PRECOMBINE
    );
}

#[test]
fn a_java_combine_that_takes_a_context_is_not_lifted() {
    let is_lifted = |serialized: &'static [u8]| {
        let payload = CombinePayload {
            combine_fn: Some(FunctionSpec {
                urn: "beam:combinefn:javasdk:v1".to_owned(),
                payload: serialized.into(),
            }),
            accumulator_coder_id: "pickle".to_owned(),
        };
        let mut p = summing("global");
        p.transform("sum").spec.as_mut().unwrap().payload = payload.encode_to_vec().into();
        !describe(&p).contains("sum/Values")
    };
    // Java's SerializableUtils wrote these: Sum.ofLongs(), bare and under CombineFnUtil.toFnWithContext.
    let with_context = include_bytes!("java/sum_with_context.bin");
    assert!(is_lifted(include_bytes!("java/sum.bin")));
    assert!(!is_lifted(with_context));
    assert!(is_lifted(&with_context[..40]));
}

#[test]
fn a_combine_that_python_lifted_is_not_lifted_again() {
    let p = lifted_by_python();
    assert_eq!(p.plan().step_name("sum/TheirMerge"), Some("sum"));
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      step  sum/TheirPrecombine
      out   sum/TheirPrecombine: KV<string, varint>
    GroupByKey
      in    sum/TheirPrecombine
      step  sum/TheirGroup
      out   sum/TheirGroup: KV<string, Iterable<varint>>
    Worker
      in    sum/TheirGroup
      step  sum/TheirMerge
    ");
}

#[test]
fn a_combine_is_not_lifted_where_that_would_show() {
    let is_lifted = |edit: fn(&mut WindowingStrategy)| {
        let mut p = summing("fixed");
        edit(p.strategy("fixed"));
        !describe(&p).contains("sum/Values")
    };
    fn repeatedly(kind: Kind) -> Option<Trigger> {
        let subtrigger = Some(Box::new(Trigger {
            trigger: Some(kind),
        }));
        Some(Trigger {
            trigger: Some(Kind::Repeat(Box::new(trigger::Repeat { subtrigger }))),
        })
    }
    assert!(is_lifted(
        |it| it.trigger = repeatedly(Kind::AfterProcessingTime(Default::default()))
    ));
    assert!(!is_lifted(|it| it.trigger =
        repeatedly(Kind::ElementCount(trigger::ElementCount {
            element_count: 2
        }))));
    assert!(!is_lifted(
        |it| it.trigger = repeatedly(Kind::Always(Default::default()))
    ));
    assert!(!is_lifted(
        |it| it.set_output_time(output_time::Enum::EarliestInPane)
    ));
    assert!(!is_lifted(
        |it| it.set_output_time(output_time::Enum::LatestInPane)
    ));

    let mut p = summing("global");
    p.transform("sum")
        .inputs
        .insert("side".into(), "start".into());
    assert!(describe(&p).contains("sum/Values"));
}

#[test]
fn sessions_merge_once() {
    let mut p = summing("sessions");
    p.strategy("sessions")
        .set_output_time(output_time::Enum::LatestInPane);
    *p.strategy("merged") = p.strategy("sessions").clone();
    p.strategy("merged")
        .set_merge_status(merge_status::Enum::AlreadyMerged);
    p.windowing = "merged";
    p.output("sum", "sum", "kv");
    p.group("again", "sum");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      out   pair: KV<string, varint> in IntervalWindow
    GroupByKey (sessions, latest timestamp)
      in    pair
      step  sum/GroupByKey
      out   sum/GroupByKey: KV<string, Iterable<varint>> in IntervalWindow
    Worker
      in    sum/GroupByKey
      step  sum/Values
      out   sum/Values: KV<string, varint> in IntervalWindow
    GroupByKey (latest timestamp)
      in    sum/Values
      step  again
      out   again: KV<string, Iterable<varint>> in IntervalWindow
    ");
}

#[test]
fn a_combine_without_parts_that_cannot_precombine_shuffles_single_accumulators() {
    let mut p = Builder::new();
    p.windowing = "sessions";
    p.par_do("pair", "start", "kv");
    p.bare_combine("sum", "pair");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      step  sum/ConvertToAccumulators
      out   sum/ConvertToAccumulators: KV<string, pickle> in IntervalWindow
    GroupByKey (sessions)
      in    sum/ConvertToAccumulators
      step  sum/Group
      out   sum/Group: KV<string, Iterable<pickle>> in IntervalWindow
    Worker
      in    sum/Group
      step  sum/Merge
      step  sum/ExtractOutputs
    ");
}

#[test]
fn a_splittable_dofn_is_expanded_and_every_part_has_its_side_inputs() {
    let mut p = Builder::new();
    p.par_do("files", "start", "string");
    p.splittable("read", "files", "kv");
    p.side_input("read", "files");
    p.par_do("parse", "read", "kv");
    p.group("group", "read");
    assert_eq!(p.plan().step_name("read/Process"), Some("read"));
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  files
      out   files: string
    Worker
      in    files
      side  files (iterable)
      step  read/PairWithRestriction
      step  read/SplitAndSize
      out   read/SplitAndSize: KV<KV<string, pickle>, double>
    Worker (splittable)
      in    read/SplitAndSize
      side  files (iterable)
      step  read/Process
      step  parse
      out   read: KV<string, varint>
    GroupByKey
      in    read
      step  group
      out   group: KV<string, Iterable<varint>>
    ");
}

#[test]
fn flatten_reencodes_only_the_inputs_that_differ() {
    let mut p = Builder::new();
    p.coder("same_pickle", "beam:coder:pickle:v1", &[]);
    p.par_do("equal", "start", "same_pickle");
    p.par_do("lookalike", "start", "other_pickle");
    p.par_do("pairs", "start", "kv");
    p.group("group", "pairs");
    p.flatten("all", &["equal", "lookalike", "pairs", "group"], "pickle");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  equal
      step  lookalike
      step  pairs
      step  all/Reencode1
      step  all/Reencode2
      out   equal: pickle
      out   pairs: KV<string, varint>
      out   all/Reencode1: pickle
      out   all/Reencode2: pickle
    GroupByKey
      in    pairs
      step  group
      out   group: KV<string, Iterable<varint>>
    Worker
      in    group
      step  all/Reencode3
      out   all/Reencode3: pickle
    Flatten
      in    equal
      in    all/Reencode1
      in    all/Reencode2
      in    all/Reencode3
      step  all
      out   all: pickle
    ");
}

#[test]
fn the_sdk_that_built_a_flatten_reencodes_what_another_sdk_produced() {
    let mut p = Builder::new();
    p.par_do("from java", "start", "kv");
    p.environment = "python";
    p.flatten("all", &["from java"], "pickle");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker (java)
      in    start
      step  from java
      out   from java: KV<string, varint>
    Worker (python)
      in    from java
      step  all/Reencode0
      out   all/Reencode0: pickle
    Flatten
      in    all/Reencode0
      step  all
      out   all: pickle
    ");
}

#[test]
fn reshuffles_replace_their_parts() {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv");
    p.group("part", "a");
    p.add("b", composites::RESHUFFLE, &["a"], "kv");
    p.nest("b", &["part"]);
    p.add("c", composites::REDISTRIBUTE_BY_KEY, &["b"], "kv");
    p.add("d", composites::REDISTRIBUTE_ARBITRARILY, &["c"], "pickle")
        .environment_id
        .clear();
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  a
      out   a: KV<string, varint>
    Reshuffle
      in    a
      step  b
      out   b: KV<string, varint>
    Reshuffle
      in    b
      step  c
      out   c: KV<string, varint>
    Worker
      in    c
      step  d/Reencode0
      out   d/Reencode0: pickle
    Reshuffle
      in    d/Reencode0
      step  d
      out   d: pickle
    ");
}

#[test]
fn groups_are_encoded_as_their_input_whatever_the_pipeline_declares() {
    let mut p = Builder::new();
    p.coder("mixed", KV, &["pickle", "string"]);
    p.windowing = "python_windows";
    p.par_do("a", "start", "mixed");
    p.group("group", "a");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  a
      out   a: KV<pickle, string> in CustomWindow<pickle>
    GroupByKey
      in    a
      step  group
      out   group: KV<pickle, Iterable<string>> in CustomWindow<pickle>
    ");
}
