//! Pipelines with two SDKs, each of which knows only the standard coders and its own.

use beam_model_rs::urns::standard_p_transforms::primitives::ASSIGN_WINDOWS;
use flare_graph::{GroupByKey, Merging, NodeKind, Windowing};

use crate::builder::{Builder, node};
use crate::check;

#[test]
fn groups_reach_another_sdk_in_the_coder_that_was_declared() {
    let mut p = Builder::new();
    p.environment = "python";
    p.par_do("pair", "start", "kv_pickle");
    p.group("group", "pair");
    p.environment = "java";
    p.par_do("write", "group", "string");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker (python)
      in    start
      step  pair
      out   pair: KV<pickle, pickle>
    GroupByKey
      in    pair
      step  group
      out   group: KV<pickle, Iterable<pickle>>
    Worker (python)
      in    group
      step  group/Reencode
      out   group/Reencode: KV<string, Iterable<varint>>
    Worker (java)
      in    group/Reencode
      step  write
    ");
}

#[test]
fn windows_are_merged_by_the_sdk_that_assigned_them() {
    let merger = |p: &Builder| match &node(&p.plan(), "group").kind {
        NodeKind::GroupByKey(GroupByKey {
            windowing:
                Windowing {
                    merging: Merging::Custom(stage),
                    ..
                },
            ..
        }) => stage.environment_id.clone(),
        other => panic!("group is {other:?}"),
    };
    let mut p = Builder::new();
    p.strategy("java_merging").environment_id = "python".to_owned();
    p.windowing = "java_merging";
    p.add("window", ASSIGN_WINDOWS, &["start"], "kv");
    p.par_do("pair", "window", "kv");
    p.group("group", "pair");
    assert_eq!(merger(&p), "java");

    p.par_do("window", "start", "kv");
    assert_eq!(merger(&p), "python");

    p.strategy("java_merging").environment_id.clear();
    check!(p, @r#"transform "group" is invalid: it has no environment"#);
}
