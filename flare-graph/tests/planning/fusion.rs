//! Which transforms share a stage, and which PCollections are stored.

use beam_model_rs::pipeline::Pipeline;
use beam_model_rs::urns::standard_p_transforms::{deprecated_primitives, primitives};
use beam_model_rs::urns::standard_resource_hints::{ACCELERATOR, MIN_RAM_BYTES};
use flare_graph::NodeKind;

use crate::builder::{Builder, spec};
use crate::check;

#[test]
fn an_empty_pipeline_has_an_empty_plan() {
    assert_eq!(flare_graph::plan(&Pipeline::default()).unwrap().nodes, []);
}

#[test]
fn a_runner_only_pipeline_needs_no_environment() {
    let mut p = Builder::new();
    p.flatten("twice", &["start", "start"], "bytes");
    p.flatten("nothing", &[], "kv");
    assert!(p.plan().environments.is_empty());
    check!(p, @"
    Flatten
      step  nothing
      out   nothing: KV<string, varint>
    Impulse
      step  start
      out   start: bytes
    Flatten
      in    start
      in    start
      step  twice
      out   twice: bytes
    ");
}

#[test]
fn only_what_another_node_reads_is_stored() {
    let mut p = Builder::new();
    p.par_do("parse", "start", "kv");
    p.output("parse", "errors", "string");
    p.output("parse", "unread", "string");
    p.par_do("log", "errors", "string");
    p.par_do("print", "parse", "string");
    p.transform("print").outputs.clear();
    p.add("window", primitives::ASSIGN_WINDOWS, &["start"], "bytes");
    p.group("group", "parse");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  parse
      step  log
      step  print
      step  window
      out   parse.parse: KV<string, varint>
    GroupByKey
      in    parse.parse
      step  group
      out   group: KV<string, Iterable<varint>>
    ");
}

#[test]
fn siblings_share_a_stage_only_if_they_wait_for_the_same_side_inputs() {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv");
    p.par_do("b", "start", "kv");
    for (name, input) in [("c", "start"), ("d", "start"), ("e", "c"), ("f", "e")] {
        p.par_do(name, input, "kv");
        p.side_input(name, "a");
    }
    p.side_input("f", "d");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  a
      step  b
      out   a: KV<string, varint>
    Worker
      in    start
      side  a (iterable)
      step  c
      step  d
      step  e
      out   d: KV<string, varint>
      out   e: KV<string, varint>
    Worker
      in    e
      side  a (iterable)
      side  d (iterable)
      step  f
    ");
}

#[test]
fn environments_and_stable_input_break_fusion() {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv");
    p.par_do("stable", "a", "kv");
    p.edit_par_do("stable", |payload| payload.requires_stable_input = true);
    p.environment = "python";
    p.par_do("b", "a", "kv");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker (java)
      in    start
      step  a
      out   a: KV<string, varint>
    Worker (python)
      in    a
      step  b
    Worker (java)
      in    a
      step  stable
    ");
}

#[test]
fn environments_that_differ_only_in_their_minimums_merge() {
    let mut p = Builder::new();
    let mut input = "start";
    for (id, hint, value) in [
        ("small", MIN_RAM_BYTES, "900"),
        ("large", MIN_RAM_BYTES, "1000"),
        ("medium", MIN_RAM_BYTES, "950"),
        ("gpu", ACCELERATOR, "1"),
    ] {
        let mut environment = p.components.environments["java"].clone();
        environment
            .resource_hints
            .insert(hint.to_owned(), value.into());
        p.components.environments.insert(id.to_owned(), environment);
        p.environment = id;
        p.par_do(id, input, "kv");
        input = id;
    }
    let environments = p.plan().environments;
    assert_eq!(Vec::from_iter(environments.keys()), ["gpu", "small"]);
    assert_eq!(environments["small"].resource_hints[MIN_RAM_BYTES], "1000");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker (small)
      in    start
      step  small
      step  large
      step  medium
      out   medium: KV<string, varint>
    Worker (gpu)
      in    medium
      step  gpu
    ");
}

#[test]
fn transforms_that_do_nothing_are_left_out() {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv");
    p.sink("returns input", "example:composite", &["a"])
        .outputs
        .insert("out".into(), "a".into());
    p.sink("returns nothing", "", &["a"]);
    p.add("view", deprecated_primitives::CREATE_VIEW, &["a"], "kv");
    p.sink("custom sink", "example:sink", &["a"]);
    p.sink("outer", "example:composite", &["start"]);
    p.nest("outer", &["a", "view"]);
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  a
      step  custom sink
    ");
}

#[test]
fn go_never_stores_the_end_of_a_cogroupbykey() {
    let mut p = Builder::new();
    p.par_do("inject", "start", "kv");
    p.group("group", "inject");
    p.par_do("expand", "group", "groups");
    p.edit_par_do("expand", |payload| {
        payload.do_fn = spec("beam:go:transform:expand:v1")
    });
    p.par_do("join", "expand", "kv");
    p.par_do("join again", "expand", "kv");
    p.side_input("join again", "join");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  inject
      out   inject: KV<string, varint>
    GroupByKey
      in    inject
      step  group
      out   group: KV<string, Iterable<varint>>
    Worker
      in    group
      step  expand
      step  join
      out   join: KV<string, varint>
    Worker
      in    group
      side  join (iterable)
      step  expand/Copy
      step  join again
    ");
}

#[test]
fn groups_are_paged_only_if_every_reader_can_page() {
    let pages = |add_reader: fn(&mut Builder)| {
        let mut p = Builder::new();
        p.par_do("a", "start", "kv");
        p.group("group", "a");
        p.par_do("b", "group", "kv");
        add_reader(&mut p);
        p.plan().nodes.iter().any(
            |node| matches!(&node.kind, NodeKind::GroupByKey(group) if group.pages_large_values),
        )
    };
    assert!(pages(|p| p.par_do("c", "group", "kv")));
    assert!(!pages(|p| p.flatten("c", &["group"], "groups")));
    assert!(!pages(|p| p.flatten("c", &["group"], "pickle")));
    assert!(!pages(|p| p.side_input("b", "group")));
    assert!(!pages(|p| {
        p.environment = "python";
        p.par_do("c", "group", "kv");
    }));
}

#[test]
fn a_long_deeply_nested_chain_becomes_stages_that_a_worker_can_run() {
    let mut p = Builder::new();
    let mut input = "start".to_owned();
    for index in 0..5000 {
        let name = format!("step{index}");
        p.par_do(&name, &input, "kv");
        let parts = std::mem::take(&mut p.roots);
        p.sink(&format!("scope{index}"), "", &[]).subtransforms = parts;
        input = name;
    }
    assert_eq!(p.plan().nodes.len(), 1 + 50);
}

#[test]
fn what_follows_an_unbounded_source_is_unbounded_and_fuses_with_nothing_bounded() {
    let mut p = Builder::new();
    p.par_do("finite", "start", "kv");
    p.par_do("marked", "finite", "kv");
    p.mark_unbounded("marked");
    p.flatten("both", &["finite", "marked"], "kv");
    p.par_do("unmarked", "both", "kv");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  finite
      out   finite: KV<string, varint>
    Worker (unbounded)
      in    finite
      step  marked
      out   marked: KV<string, varint>
    Flatten (unbounded)
      in    finite
      in    marked
      step  both
      out   both: KV<string, varint>
    Worker (unbounded)
      in    both
      step  unmarked
    ");
}
