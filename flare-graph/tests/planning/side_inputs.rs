//! Views and gates around unbounded side inputs.

use crate::builder::{Builder, spec};
use crate::check;

/// `rates` is unbounded and windowed as given, and `main` is bounded.
fn with_rates(windowing: &'static str) -> Builder {
    let mut p = Builder::new();
    p.windowing = windowing;
    p.par_do("main", "start", "kv");
    p.par_do("rates", "start", "int");
    p.mark_unbounded("rates");
    p
}

#[test]
fn readers_share_a_view_and_each_has_a_gate() {
    let mut p = with_rates("global");
    p.par_do("first", "main", "kv");
    p.side_input("first", "rates");
    p.side_input("first", "main");
    p.par_do("second", "first", "kv");
    p.side_input("second", "rates");
    p.par_do("third", "second", "kv");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  main
      out   main: KV<string, varint>
    Worker (unbounded)
      in    start
      step  rates
      out   rates: varint
    SideInputView (unbounded)
      in    rates
      step  rates/View
      out   rates/View: varint
    SideInputGate (unbounded)
      in    main
      side  rates/View (global window)
      step  first/Gate
      out   first/Gate: KV<string, varint>
    Worker (unbounded)
      in    first/Gate
      side  main (iterable)
      side  rates/View (iterable)
      step  first
      out   first: KV<string, varint>
    SideInputGate (unbounded)
      in    first
      side  rates/View (global window)
      step  second/Gate
      out   second/Gate: KV<string, varint>
    Worker (unbounded)
      in    second/Gate
      side  rates/View (iterable)
      step  second
      step  third
    ");
}

#[test]
fn a_worker_maps_windows_to_those_of_a_windowed_side_input() {
    let mut p = with_rates("fixed");
    p.par_do("convert", "main", "kv");
    p.side_input("convert", "rates");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  main
      out   main: KV<string, varint> in IntervalWindow
    Worker (unbounded)
      in    start
      step  rates
      out   rates: varint in IntervalWindow
    SideInputView (unbounded)
      in    rates
      step  rates/View
      out   rates/View: varint in IntervalWindow
    SideInputGate (unbounded)
      in    main
      side  rates/View (mapped windows)
      step  convert/Gate
      out   convert/Gate: KV<string, varint> in IntervalWindow
    Worker (unbounded)
      in    convert/Gate
      side  rates/View (iterable)
      step  convert
    ");

    p.edit_par_do("convert", |it| {
        it.side_inputs
            .values_mut()
            .for_each(|it| it.window_mapping_fn = None)
    });
    check!(p, @r#"transform "convert/Gate" is invalid: its side input "side_rates" has no window mapping"#);
}

#[test]
fn the_gate_goes_ahead_of_the_end_of_gos_cogroup() {
    let mut p = with_rates("global");
    p.group("group", "main");
    p.par_do("expand", "group", "groups");
    p.edit_par_do("expand", |it| {
        it.do_fn = spec("beam:go:transform:expand:v1")
    });
    p.par_do("join", "expand", "kv");
    p.side_input("join", "rates");
    check!(p, @"
    Impulse
      step  start
      out   start: bytes
    Worker
      in    start
      step  main
      out   main: KV<string, varint>
    GroupByKey
      in    main
      step  group
      out   group: KV<string, Iterable<varint>>
    Worker (unbounded)
      in    start
      step  rates
      out   rates: varint
    SideInputView (unbounded)
      in    rates
      step  rates/View
      out   rates/View: varint
    SideInputGate (unbounded)
      in    group
      side  rates/View (global window)
      step  expand/Copy/Gate
      out   expand/Copy/Gate: KV<string, Iterable<varint>>
    Worker (unbounded)
      in    expand/Copy/Gate
      side  rates/View (iterable)
      step  expand/Copy
      step  join
    ");

    p.stateful("count", "expand", "kv");
    check!(p, @r#"transform "count" needs state or timers directly after Go's CoGroupByKey, which FlareDB does not support"#);
}
