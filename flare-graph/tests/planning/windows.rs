//! Triggers and custom merging.

use beam_model_rs::pipeline::timestamp_transform::{AlignTo, TimestampTransform::AlignTo as Align};
use beam_model_rs::pipeline::trigger::{self, Trigger as Kind};
use beam_model_rs::pipeline::{TimestampTransform, Trigger};

use crate::builder::Builder;
use crate::check;

fn grouping(windowing: &'static str) -> Builder {
    let mut p = Builder::new();
    p.windowing = windowing;
    p.par_do("pair", "start", "kv");
    p.group("group", "pair");
    p
}

fn triggered(kind: Option<Kind>) -> Builder {
    let mut p = grouping("fixed");
    p.strategy("fixed").trigger = Some(Trigger { trigger: kind });
    p
}

fn repeat(kind: Option<Kind>) -> Option<Kind> {
    let subtrigger = Some(Trigger { trigger: kind }.into());
    Some(Kind::Repeat(trigger::Repeat { subtrigger }.into()))
}

#[test]
fn a_worker_merges_custom_windows() {
    let mut p = grouping("java_merging");
    p.strategy("java_merging").trigger = Some(Trigger {
        trigger: Some(Kind::Never(Default::default())),
    });
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  pair
      out   pair: KV<string, varint> in CustomWindow<pickle>
    GroupByKey (custom merging, triggered)
      in    pair
      step  group
      out   group: KV<string, Iterable<varint>> in CustomWindow<pickle>
    ");

    p.strategy("java_merging").window_fn = None;
    check!(p, @r#"transform "group" is invalid: its windows merge, but have no window function"#);
}

#[test]
fn triggers_that_cannot_be_followed_are_refused() {
    check!(triggered(repeat(None)), @r#"transform "group" needs an unknown kind of trigger, which FlareDB does not support"#);

    let never = Some(Kind::Never(Default::default()));
    check!(triggered((0..32).fold(never, |kind, _| repeat(kind))), @r#"transform "group" needs triggers nested more than 32 deep, which FlareDB does not support"#);

    let unaligned = TimestampTransform {
        timestamp_transform: Some(Align(AlignTo::default())),
    };
    for kind in [
        Kind::AfterEach(Default::default()),
        Kind::OrFinally(Default::default()),
        Kind::Repeat(Default::default()),
        Kind::ElementCount(Default::default()),
        Kind::AfterProcessingTime(trigger::AfterProcessingTime {
            timestamp_transforms: vec![unaligned],
        }),
    ] {
        assert_eq!(
            crate::describe(&triggered(repeat(Some(kind)))),
            r#"transform "group" is invalid: its trigger lacks a part, or has a count or period below 1"#
        );
    }

    let mut p = grouping("fixed");
    p.strategy("fixed").allowed_lateness = -1;
    check!(p, @r#"transform "group" is invalid: its allowed lateness is negative"#);
}
