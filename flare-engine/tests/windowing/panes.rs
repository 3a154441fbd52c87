//! What panes hold, their timestamps and holds, and lateness.

use flare_engine::*;

use crate::transcript::*;

#[test]
fn accumulating_panes_repeat_what_came_before() {
    let strategy = Strategy {
        accumulating: true,
        ..fixed(end_of_window(Some(count(2)), Some(count(1))))
    };
    check(
        strategy,
        &[
            (Input(&[1, 2]), "0..10 [1, 2] @9 early #0"),
            (Watermark(10), "0..10 [1, 2] @9 on time #1/0"),
            (Input(&[3]), "0..10 [1, 2, 3] @9 late #2/1"),
            (Watermark(110), ""),
        ],
    );
}

#[test]
fn without_lateness_the_on_time_pane_is_the_last() {
    let strategy = Strategy {
        allowed_lateness: 0,
        ..fixed(end_of_window(Some(count(2)), None))
    };
    check(
        strategy,
        &[
            (Input(&[1, 2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[14, 18]), "10..20 [14, 18] @19 early #0"),
            (Input(&[6]), ""),
            (
                Watermark(100),
                "0..10 [6] @9 on time #1/0 last; 10..20 [] @19 on time #1/0 last",
            ),
        ],
    );
}

#[test]
fn an_empty_on_time_pane_can_be_left_out() {
    let strategy = Strategy {
        fire_empty_on_time: false,
        ..fixed(end_of_window(Some(count(1)), Some(count(1))))
    };
    check(
        strategy,
        &[
            (Input(&[1]), "0..10 [1] @9 early #0"),
            (Watermark(10), ""),
            (Input(&[2]), "0..10 [2] @9 late #1/0"),
        ],
    );
}

#[test]
fn an_empty_closing_pane_can_be_asked_for() {
    let strategy = Strategy {
        fire_empty_closing: true,
        ..fixed(Trigger::Default)
    };
    check(
        strategy,
        &[
            (Input(&[1, 11]), ""),
            (Watermark(10), "0..10 [1] @9 on time #0/0"),
            (
                Watermark(500),
                "0..10 [] @9 late #1/1 last; 10..20 [11] @19 on time #0/0 last",
            ),
        ],
    );
}

#[test]
fn a_window_takes_elements_until_it_expires() {
    let strategy = Strategy {
        allowed_lateness: 20,
        ..fixed(Trigger::Default)
    };
    check(
        strategy,
        &[
            (Watermark(29), ""),
            (Input(&[1]), "0..10 [1] @9 late #0/0"),
            (Open(1), ""),
            (Watermark(30), ""),
            (Open(0), ""),
            (Input(&[2, 3, 11]), "10..20 [11] @19 late #0/0; 2 expired"),
            (Open(1), ""),
        ],
    );
}

#[test]
fn the_earliest_unfired_element_holds_the_watermark() {
    let strategy = Strategy {
        output_time: OutputTime::Earliest,
        ..fixed(end_of_window(Some(count(3)), Some(count(1))))
    };
    check(
        strategy,
        &[
            (Input(&[4, 2]), ""),
            (Watermark(5), ""),
            (HeldAt(2), ""),
            (Input(&[7]), "0..10 [2, 4, 7] @2 early #0"),
            (HeldAt(5), ""),
            (Input(&[8]), ""),
            (Watermark(10), "0..10 [8] @8 on time #1/0"),
            (HeldAt(10), ""),
            (Input(&[1]), "0..10 [1] @9 late #2/1"),
        ],
    );
}

#[test]
fn the_latest_element_moves_the_hold_on() {
    let strategy = Strategy {
        output_time: OutputTime::Latest,
        ..fixed(Trigger::Default)
    };
    check(
        strategy,
        &[
            (Input(&[2]), ""),
            (Watermark(8), ""),
            (HeldAt(2), ""),
            (Input(&[6, 3]), ""),
            (HeldAt(6), ""),
            (Watermark(10), "0..10 [2, 3, 6] @6 on time #0/0"),
        ],
    );
}

#[test]
fn elements_behind_the_output_watermark_give_no_timestamp() {
    let strategy = Strategy {
        output_time: OutputTime::Earliest,
        ..fixed(Trigger::Default)
    };
    check(
        strategy,
        &[
            (Watermark(5), ""),
            (Input(&[2, 3, 7, 8]), ""),
            (Watermark(18), "0..10 [2, 3, 7, 8] @7 on time #0/0"),
            (Input(&[12, 17]), ""),
            (Watermark(20), "10..20 [12, 17] @19 on time #0/0"),
        ],
    );
}

#[test]
fn elements_stay_on_time_however_long_the_trigger_waits() {
    let strategy = Strategy {
        output_time: OutputTime::Earliest,
        ..fixed(repeat(delay(5)))
    };
    check(
        strategy,
        &[
            (Input(&[3]), ""),
            (Watermark(50), ""),
            (HeldAt(3), ""),
            (Input(&[4]), ""),
            (Now(5), "0..10 [3, 4] @3 on time #0/0"),
            (HeldAt(50), ""),
            (Input(&[5]), ""),
            (Watermark(60), ""),
            (HeldAt(60), ""),
            (Now(10), "0..10 [5] @9 late #1/1"),
        ],
    );
}

#[test]
fn no_lateness_outlasts_the_global_window() {
    let global = Window::Global.max_timestamp();
    assert_eq!(Window::Global.expiry(1000), global);
    assert_eq!(
        Window::Interval { start: 0, end: 1 }.expiry(i64::MAX),
        global
    );
}
