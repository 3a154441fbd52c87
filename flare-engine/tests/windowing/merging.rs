//! Sessions, merged by the engine and as an SDK would merge them.

use flare_engine::*;

use crate::transcript::*;

#[track_caller]
fn check_sessions(mut strategy: Strategy, transcript: &[(Step, &str)]) {
    for merge in [Merge::Sessions, Merge::Custom] {
        strategy.merge = merge;
        check(strategy.clone(), transcript);
    }
}

#[test]
fn an_element_bridges_sessions_and_touching_ones_stay_apart() {
    let strategy = Strategy {
        output_time: OutputTime::Earliest,
        ..fixed(Trigger::Default)
    };
    check_sessions(
        strategy,
        &[
            (Input(&[1, 15, 25]), ""),
            (Open(3), ""),
            (Input(&[8]), ""),
            (Open(2), ""),
            (Watermark(24), ""),
            (HeldAt(1), ""),
            (
                Watermark(40),
                "1..25 [1, 8, 15] @1 on time #0/0; 25..35 [25] @25 on time #0/0",
            ),
        ],
    );
}

#[test]
fn panes_are_numbered_afresh_only_when_the_window_grows() {
    let strategy = Strategy {
        accumulating: true,
        ..fixed(end_of_window(Some(count(2)), Some(count(3))))
    };
    check_sessions(
        strategy,
        &[
            (Input(&[1, 2]), "1..12 [1, 2] @11 early #0"),
            (Input(&[3]), ""),
            (Input(&[4]), "1..14 [1, 2, 3, 4] @13 early #0"),
            (Input(&[5]), ""),
            (Watermark(100), "1..15 [1, 2, 3, 4, 5] @14 on time #0/0"),
            (Input(&[1]), ""),
            (
                Input(&[3, 4]),
                "1..15 [1, 1, 2, 3, 3, 4, 4, 5] @14 late #1/1",
            ),
        ],
    );
}

#[test]
fn counts_add_up() {
    check_sessions(
        fixed(repeat(count(4))),
        &[
            (Input(&[1, 2, 16]), ""),
            (Input(&[9]), "1..26 [1, 2, 9, 16] @25 early #0"),
        ],
    );
}

#[test]
fn the_earliest_deadline_stands() {
    check_sessions(
        fixed(repeat(delay(5))),
        &[
            (Input(&[16]), ""),
            (Now(3), ""),
            (Input(&[1]), ""),
            (Input(&[9]), ""),
            (Now(5), "1..26 [1, 9, 16] @25 early #0"),
            (Now(8), ""),
        ],
    );
}

#[test]
fn a_session_that_grows_past_the_watermark_is_early_again() {
    let trigger = end_of_window(Some(count(2)), Some(count(1)));
    check_sessions(
        fixed(trigger),
        &[
            (Input(&[1]), ""),
            (Watermark(12), "1..11 [1] @10 on time #0/0"),
            (Input(&[1]), "1..11 [1] @10 late #1/1"),
            (Input(&[8]), ""),
            (Input(&[9]), "1..19 [8, 9] @18 early #0"),
            (Watermark(19), "1..19 [] @18 on time #1/0"),
        ],
    );
}

#[test]
fn a_finished_end_of_window_is_waited_for_again() {
    let trigger = Trigger::AfterEach(vec![end_of_window(None, None), repeat(count(1))]);
    check_sessions(
        fixed(trigger),
        &[
            (Input(&[1]), ""),
            (Watermark(12), "1..11 [1] @10 on time #0/0"),
            (Input(&[2]), "1..12 [2] @11 late #0/0"),
            (Input(&[8]), ""),
            (Watermark(18), "1..18 [8] @17 on time #0/0"),
        ],
    );
}

#[test]
fn a_count_that_either_session_reached_stays_reached() {
    let trigger = Trigger::AfterEach(vec![count(2), repeat(count(5))]);
    check_sessions(
        fixed(trigger),
        &[
            (Input(&[1, 2]), "1..12 [1, 2] @11 early #0"),
            (Input(&[16]), ""),
            (Input(&[9]), ""),
            (Input(&[3, 4]), ""),
            (Input(&[5]), "1..26 [3, 4, 5, 9, 16] @25 early #0"),
        ],
    );
}

#[test]
fn a_closed_session_merges_with_nothing() {
    check_sessions(
        fixed(count(2)),
        &[
            (Input(&[1, 2]), "1..12 [1, 2] @11 early #0 last"),
            (Open(0), ""),
            (Input(&[3]), ""),
            (Input(&[4]), "3..14 [3, 4] @13 early #0 last"),
        ],
    );
}

#[test]
fn a_merge_saves_an_element_whose_own_window_has_expired() {
    let strategy = Strategy {
        allowed_lateness: 0,
        ..fixed(Trigger::Default)
    };
    check_sessions(
        strategy,
        &[
            (Watermark(25), ""),
            (Input(&[1, 12, 20]), "1 expired"),
            (Watermark(30), "12..30 [12, 20] @29 on time #0/0 last"),
            (Open(0), ""),
        ],
    );
}
