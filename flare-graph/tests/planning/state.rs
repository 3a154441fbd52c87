//! DoFns with state and timers.

use beam_model_rs::pipeline::state_spec::Spec;
use beam_model_rs::pipeline::{
    MultimapStateSpec, OrderedListStateSpec, ParDoPayload, merge_status, time_domain,
};
use beam_model_rs::urns::standard_p_transforms::primitives::ASSIGN_WINDOWS;
use flare_coders::Coder;
use flare_graph::NodeKind;

use crate::builder::{Builder, node, spec, stage};
use crate::check;
use crate::descriptors::Descriptor;

fn counting(windowing: &'static str) -> Builder {
    let mut p = Builder::new();
    p.windowing = windowing;
    p.par_do("pair", "start", "kv_pickle");
    p.stateful("count", "pair", "kv");
    p
}

fn edited(edit: impl FnOnce(&mut ParDoPayload)) -> Builder {
    let mut p = counting("global");
    p.edit_par_do("count", edit);
    p
}

#[test]
fn a_stateful_dofn_has_its_source_to_itself() {
    let mut p = counting("global");
    p.stateful("sibling", "pair", "kv");
    p.par_do("format", "count", "kv");
    p.stateful("next", "format", "kv");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      out   pair: KV<pickle, pickle>
    Worker (stateful)
      in    pair
      step  count
      step  format
      out   format: KV<string, varint>
    Worker (stateful)
      in    format
      step  next
    Worker (stateful)
      in    pair
      step  sibling
    ");
}

#[test]
fn timer_families_are_described() {
    let mut p = counting("fixed");
    p.strategy("fixed").allowed_lateness = 7;
    p.timer("count", "alarm", time_domain::Enum::ProcessingTime);
    p.timer("count", "expire", time_domain::Enum::EventTime);
    p.edit_par_do("count", |it| {
        it.on_window_expiration_timer_family_spec = "expire".to_owned()
    });
    let plan = p.plan();
    let stateful = stage(&plan, "count").stateful.as_ref().unwrap();
    let families = stateful
        .timer_families
        .iter()
        .map(|it| (&*it.id, it.event_time));
    assert!(families.eq([("alarm", false), ("expire", true), ("flush", true)]));
    assert_eq!(stateful.on_window_expiration, Some(1));
    assert_eq!(stateful.allowed_lateness, 7);
}

#[test]
fn only_the_entries_of_ordered_lists_get_a_length() {
    let p = edited(|it| {
        let list = OrderedListStateSpec {
            element_coder_id: "int".to_owned(),
        };
        it.state_specs.entry("list".to_owned()).or_default().spec =
            Some(Spec::OrderedListSpec(list));
    });
    let descriptor = Descriptor::of(stage(&p.plan(), "count"));
    let states = descriptor.par_do("count").state_specs;
    let (Some(Spec::BagSpec(bag)), Some(Spec::OrderedListSpec(list))) =
        (&states["bag"].spec, &states["list"].spec)
    else {
        panic!("the states changed kind: {states:?}")
    };
    assert!(matches!(
        descriptor.coder(&bag.element_coder_id),
        Coder::Unknown { .. }
    ));
    assert_eq!(
        descriptor.coder(&list.element_coder_id),
        Coder::LengthPrefix(Coder::VarInt.into())
    );
}

#[test]
fn a_multimap_whose_values_cannot_be_counted_is_warned_of() {
    let warnings = |value_coder: &str| {
        let map = MultimapStateSpec {
            key_coder_id: "other_pickle".to_owned(),
            value_coder_id: value_coder.to_owned(),
        };
        let mut p = edited(|it| {
            it.state_specs.entry("map".to_owned()).or_default().spec =
                Some(Spec::MultimapSpec(map));
        });
        let java = p.components.coders.entry("java".to_owned()).or_default();
        let java = java.spec.insert(Default::default());
        java.urn = "beam:coders:javasdk:0.1".to_owned();
        java.payload = include_bytes!("java/var_int_coder.bin")[..].into();
        p.plan().warnings().concat()
    };
    assert_eq!(warnings("kv"), "");
    assert_eq!(warnings("java"), "");
    assert!(
        warnings("kv_pickle").starts_with(
            r#"Transform "count" must not call entries() on its multimap state "map""#
        )
    );
}

#[test]
fn time_sorted_input_is_sorted_after_its_gate() {
    let mut p = edited(|it| it.requires_time_sorted_input = true);
    p.strategy("global").allowed_lateness = 7;
    p.par_do("rates", "start", "int");
    p.mark_unbounded("rates");
    p.side_input("count", "rates");
    assert_eq!(
        node(&p.plan(), "count/Sort").kind,
        NodeKind::SortByTime {
            allowed_lateness: 7
        }
    );
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      out   pair: KV<pickle, pickle>
    Worker (unbounded)
      in    start
      step  rates
      out   rates: varint
    SideInputView (unbounded)
      in    rates
      step  rates/View
      out   rates/View: varint
    SideInputGate (unbounded)
      in    pair
      side  rates/View (global window)
      step  count/Gate
      out   count/Gate: KV<pickle, pickle>
    SortByTime (unbounded)
      in    count/Gate
      step  count/Sort
      out   count/Sort: KV<pickle, pickle>
    Worker (stateful, unbounded)
      in    count/Sort
      side  rates/View (iterable)
      step  count
    ");
}

#[test]
fn state_is_refused_in_windows_that_are_yet_to_merge() {
    check!(counting("sessions"), @r#"transform "count" needs state or timers in merging windows, which FlareDB does not support"#);

    // As in Python and Go, whose strategy is the same on both sides of a GroupByKey.
    let mut p = Builder::new();
    p.windowing = "sessions";
    p.par_do("pair", "start", "kv");
    p.group("group", "pair");
    p.par_do("sum", "group", "kv");
    p.stateful("count", "sum", "kv");
    p.plan();
    p.transform("sum").spec = spec(ASSIGN_WINDOWS);
    check!(p, @r#"transform "count" needs state or timers in merging windows, which FlareDB does not support"#);

    // As in Java, where `sum` is Window.remerge().
    p.par_do("sum", "group", "kv");
    *p.strategy("merged") = p.strategy("sessions").clone();
    p.strategy("merged")
        .set_merge_status(merge_status::Enum::AlreadyMerged);
    p.collection("group").windowing_strategy_id = "merged".to_owned();
    check!(p, @r#"transform "count" needs state or timers in merging windows, which FlareDB does not support"#);
    p.collection("sum").windowing_strategy_id = "merged".to_owned();
    p.plan();
}

#[test]
fn malformed_state_is_refused() {
    check!(edited(|it| it.restriction_coder_id = "int".to_owned()), @r#"transform "count" is invalid: a splittable DoFn cannot have state, timers or time-sorted input"#);
    check!(edited(|it| it.on_window_expiration_timer_family_spec = "gone".to_owned()), @r#"transform "count" is invalid: its window expiration timer "gone" does not exist"#);
    check!(edited(|it| it.timer_family_specs.values_mut().for_each(|it| it.time_domain = 9)), @r#"transform "count" is invalid: its timer "flush" has no known time domain"#);
    check!(edited(|it| it.state_specs.values_mut().for_each(|it| it.protocol = spec("example:state"))), @r#"transform "count" needs the state protocol "example:state", which FlareDB does not support"#);

    let mut p = counting("global");
    p.components.coders.remove("other_pickle");
    check!(p, @r#"transform "count" is invalid: coder "other_pickle" does not exist"#);

    let mut p = Builder::new();
    p.stateful("count", "start", "kv");
    check!(p, @r#"transform "count" is invalid: PCollection "start" must have a KV coder, but has "beam:coder:bytes:v1""#);
}
