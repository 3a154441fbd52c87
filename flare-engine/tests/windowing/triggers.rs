//! Each kind of trigger, in windows that do not merge.

use flare_engine::*;

use crate::transcript::*;

#[test]
fn the_default_fires_at_the_end_and_for_late_elements() {
    check(
        fixed(Trigger::Default),
        &[
            (Input(&[1, 2, 10]), ""),
            (Watermark(9), ""),
            (Watermark(10), "0..10 [1, 2] @9 on time #0/0"),
            (Input(&[3, 4]), "0..10 [3, 4] @9 late #1/1"),
            (Watermark(25), "10..20 [10] @19 on time #0/0"),
            (Watermark(200), ""),
        ],
    );
}

#[test]
fn never_fires_only_at_expiry() {
    check(
        fixed(Trigger::Never),
        &[
            (Input(&[1]), ""),
            (Watermark(109), ""),
            (Input(&[2]), ""),
            (Watermark(110), "0..10 [1, 2] @9 on time #0/0 last"),
        ],
    );
}

#[test]
fn always_fires_for_every_bundle() {
    check(
        fixed(Trigger::Always),
        &[
            (Input(&[1]), "0..10 [1] @9 early #0"),
            (Input(&[2, 3]), "0..10 [2, 3] @9 early #1"),
            (Watermark(10), ""),
            (Input(&[4]), "0..10 [4] @9 late #2/0"),
        ],
    );
}

#[test]
fn a_count_closes_its_window() {
    check(
        fixed(count(2)),
        &[
            (Input(&[1, 10]), ""),
            (Input(&[2]), "0..10 [1, 2] @9 early #0 last"),
            (Input(&[3, 4]), "2 closed out"),
            (Watermark(109), ""),
            (Open(2), ""),
            (Watermark(110), ""),
            (Open(1), ""),
        ],
    );
}

#[test]
fn new_elements_do_not_push_a_deadline_back() {
    check(
        fixed(repeat(delay(5))),
        &[
            (Input(&[1]), ""),
            (Now(4), ""),
            (Input(&[2]), ""),
            (Now(5), "0..10 [1, 2] @9 early #0"),
            (Now(20), ""),
            (Input(&[3]), ""),
            (Now(24), ""),
            (Now(25), "0..10 [3] @9 early #1"),
        ],
    );
}

#[test]
fn time_transforms_apply_in_order() {
    let align = TimeTransform::AlignTo {
        period: 10,
        offset: 33,
    };
    let trigger = Trigger::AfterProcessingTime(vec![TimeTransform::Delay(3), align]);
    check(
        fixed(repeat(trigger)),
        &[
            (Input(&[1]), ""),
            (Now(2), ""),
            (Now(3), "0..10 [1] @9 early #0"),
            (Input(&[2]), ""),
            (Now(12), ""),
            (Now(13), "0..10 [2] @9 early #1"),
        ],
    );
}

#[test]
fn the_end_of_the_window_alone_closes_it() {
    check(
        fixed(end_of_window(None, None)),
        &[
            (Input(&[1]), ""),
            (Watermark(20), "0..10 [1] @9 on time #0/0 last"),
            (Input(&[2]), "1 closed out"),
            (Input(&[11]), "10..20 [11] @19 late #0/0 last"),
        ],
    );
}

#[test]
fn early_and_late_firings_repeat() {
    let trigger = end_of_window(Some(count(2)), Some(count(3)));
    check(
        fixed(trigger),
        &[
            (Input(&[1, 2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[3, 4]), "0..10 [3, 4] @9 early #1"),
            (Input(&[5]), ""),
            (Watermark(10), "0..10 [5] @9 on time #2/0"),
            (Input(&[1, 2]), ""),
            (Input(&[3]), "0..10 [1, 2, 3] @9 late #3/1"),
            (Input(&[4]), ""),
            (Watermark(110), "0..10 [4] @9 late #4/2 last"),
        ],
    );
}

#[test]
fn the_end_of_the_window_cancels_an_early_deadline() {
    let trigger = end_of_window(Some(delay(5)), Some(delay(20)));
    check(
        fixed(trigger),
        &[
            (Input(&[1]), ""),
            (Watermark(10), "0..10 [1] @9 on time #0/0"),
            (Input(&[2]), ""),
            (Now(19), ""),
            (Now(20), "0..10 [2] @9 late #1/1"),
        ],
    );
}

#[test]
fn all_waits_for_each_part() {
    let trigger = repeat(Trigger::AfterAll(vec![count(2), delay(5)]));
    check(
        fixed(trigger),
        &[
            (Input(&[1]), ""),
            (Now(5), ""),
            (Input(&[2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[3, 4]), ""),
            (Now(10), "0..10 [3, 4] @9 early #1"),
        ],
    );
}

#[test]
fn any_starts_every_part_afresh() {
    let trigger = repeat(Trigger::AfterAny(vec![count(2), delay(5)]));
    check(
        fixed(trigger),
        &[
            (Input(&[1, 2]), "0..10 [1, 2] @9 early #0"),
            (Now(3), ""),
            (Input(&[3]), ""),
            (Now(7), ""),
            (Now(8), "0..10 [3] @9 early #1"),
            (Input(&[4]), ""),
        ],
    );
}

#[test]
fn any_goes_on_until_a_part_finishes() {
    let trigger = Trigger::AfterAny(vec![repeat(count(2)), count(5)]);
    check(
        fixed(trigger),
        &[
            (Input(&[1, 2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[3, 4]), "0..10 [3, 4] @9 early #1"),
            (Input(&[5]), "0..10 [5] @9 early #2 last"),
        ],
    );
}

#[test]
fn all_goes_on_until_every_part_finishes() {
    let trigger = Trigger::AfterAll(vec![repeat(count(1)), count(2)]);
    check(
        fixed(trigger),
        &[
            (Input(&[1]), ""),
            (Input(&[2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[3]), "0..10 [3] @9 early #1"),
        ],
    );
}

#[test]
fn each_takes_its_parts_in_turn() {
    let trigger = Trigger::AfterEach(vec![count(2), delay(5), count(1)]);
    check(
        fixed(trigger),
        &[
            (Input(&[1]), ""),
            (Now(10), ""),
            (Input(&[2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[3]), ""),
            (Now(15), "0..10 [3] @9 early #1"),
            (Input(&[4]), "0..10 [4] @9 early #2 last"),
        ],
    );
}

#[test]
fn finally_ends_the_main_trigger() {
    let trigger = Trigger::OrFinally {
        main: repeat(count(2)).into(),
        finally: end_of_window(None, None).into(),
    };
    check(
        fixed(trigger),
        &[
            (Input(&[1, 2]), "0..10 [1, 2] @9 early #0"),
            (Input(&[3]), ""),
            (Watermark(10), "0..10 [3] @9 on time #1/0 last"),
            (Input(&[4]), "1 closed out"),
        ],
    );
}

#[test]
fn the_main_trigger_may_end_first() {
    let trigger = Trigger::OrFinally {
        main: count(1).into(),
        finally: count(5).into(),
    };
    check(
        fixed(trigger),
        &[(Input(&[1]), "0..10 [1] @9 early #0 last")],
    );
}
