//! The order in which timers fire, and what they ask of the watermark.

use flare_engine::Domain::{EventTime, ProcessingTime};
use flare_engine::*;

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// From `key/window/tag`, where no tag means the window's expiry.
fn id(name: &str) -> TimerId {
    let mut parts = name.split('/').map(|part| part.as_bytes().into());
    TimerId {
        key: parts.next().unwrap(),
        window: parts.next().unwrap(),
        purpose: parts
            .next()
            .map_or(Purpose::Expiry, |tag| Purpose::User { family: 0, tag }),
    }
}

fn set(timers: &mut Timers, name: &str, domain: Domain, fire_at: i64, hold: i64) {
    let timer = Timer {
        domain,
        fire_at: at(fire_at),
        hold: at(hold),
        pane: [].into(),
    };
    timers.set(id(name), Some(timer));
}

fn timers(all: &[(&str, Domain, i64)]) -> Timers {
    let mut timers = Timers::default();
    for &(name, domain, fire_at) in all {
        set(&mut timers, name, domain, fire_at, fire_at);
    }
    timers
}

/// Fires one round of at most two timers.
#[track_caller]
fn check(timers: &mut Timers, input: i64, now: i64, expected: &[&str]) {
    let clock = Clock {
        input: at(input),
        output: Timestamp::START,
        now: at(now),
    };
    let alarms = timers.alarms();
    let would_wake = alarms.event < clock.input || alarms.processing <= clock.now;
    let due: Vec<_> = timers.due(clock, 2).into_iter().map(|(id, _)| id).collect();
    assert_eq!(due, expected.iter().copied().map(id).collect::<Vec<_>>());
    assert_eq!(would_wake, !due.is_empty());
    due.into_iter().for_each(|id| timers.set(id, None));
}

#[test]
fn event_time_must_be_passed_and_processing_time_reached() {
    let timers = &mut timers(&[("a/w/x", EventTime, 5), ("b/w/x", ProcessingTime, 7)]);
    check(timers, 5, 6, &[]);
    check(timers, 5, 7, &["b/w/x"]);
    check(timers, 6, 7, &["a/w/x"]);
    assert_eq!(timers.alarms(), Alarms::NONE);
}

#[test]
fn a_key_fires_one_timer_at_a_time_so_a_callback_can_set_an_earlier_one() {
    let timers = &mut timers(&[
        ("a/w/z", EventTime, 5),
        ("a/v/y", EventTime, 5),
        ("a/w/x", EventTime, 1),
        ("b/w/x", EventTime, 3),
        ("c/w/x", EventTime, 4),
    ]);
    check(timers, 9, 0, &["a/w/x", "b/w/x"]);
    set(timers, "a/w/x", EventTime, 2, 2);
    check(timers, 9, 0, &["a/w/x", "c/w/x"]);
    check(timers, 9, 0, &["a/w/z"]);
    check(timers, 9, 0, &["a/v/y"]);
    check(timers, 9, 0, &[]);
}

#[test]
fn setting_replaces_a_timer_and_its_hold() {
    let timers = &mut timers(&[]);
    set(timers, "a/w/x", EventTime, 5, 1);
    set(timers, "a/w/y", EventTime, 6, 3);
    set(timers, "b/w/y", EventTime, 7, 3);
    assert_eq!(timers.alarms().hold, at(1));
    set(timers, "a/w/x", EventTime, 20, 8);
    assert_eq!(timers.alarms().hold, at(3));
    timers.set(id("a/w/y"), None);
    timers.set(id("c/w/never set"), None);
    assert_eq!(timers.alarms().hold, at(3));
    assert!(timers.contains(&id("a/w/x")) && !timers.contains(&id("a/w/y")));
    check(timers, 10, 0, &["b/w/y"]);
    assert_eq!(timers.alarms().hold, at(8));
    check(timers, 21, 0, &["a/w/x"]);
    assert_eq!(timers.alarms(), Alarms::NONE);
}

#[test]
fn expiry_follows_every_timer_that_is_due_and_waits_for_no_other() {
    let timers = &mut timers(&[
        ("a/w", EventTime, 9),
        ("a/w/due", ProcessingTime, 50),
        ("a/w/later", ProcessingTime, 51),
        ("a/w/x", EventTime, 9),
    ]);
    check(timers, 10, 50, &["a/w/x"]);
    check(timers, 10, 50, &["a/w/due"]);
    check(timers, 10, 50, &["a/w"]);
    check(timers, 10, 50, &[]);
    check(timers, 10, i64::MAX, &["a/w/later"]);
}

#[test]
fn a_window_lists_only_its_own_timers() {
    let names = ["a/v/x", "a/w/", "a/w/x", "a/w", "a/ww/x", "b/w/x"];
    let timers = timers(&names.map(|name| (name, EventTime, 1)));
    let TimerId { key, window, .. } = id("a/w");
    let listed = timers.in_window(&key, &window);
    let listed: Vec<_> = listed.into_iter().map(|(id, _)| id).collect();
    assert_eq!(listed, ["a/w/", "a/w/x", "a/w"].map(id));
}

#[test]
fn a_run_of_timers_ends_at_the_watermark_another_window_or_an_expiry() {
    let run = |all: &[(&str, Domain, i64)], first| {
        let clock = Clock {
            input: at(10),
            output: Timestamp::START,
            now: at(10),
        };
        let (timers, first) = (timers(all), id(first));
        timers
            .due_after(&first, clock)
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
    };
    let (x, y) = (("a/w/x", EventTime, 1), ("a/w/y", EventTime, 2));
    let beyond = ("a/w/z", EventTime, 9);
    assert_eq!(
        run(&[x, y, beyond, ("b/w/x", EventTime, 3)], "a/w/x"),
        [id("a/w/y"), id("a/w/z")]
    );
    assert_eq!(
        run(&[x, y, ("a/w/z", EventTime, 10)], "a/w/x"),
        [id("a/w/y")]
    );
    assert_eq!(
        run(&[x, y, ("a/v/x", EventTime, 3), beyond], "a/w/x"),
        [id("a/w/y")]
    );
    assert_eq!(
        run(&[x, y, ("a/w", EventTime, 3), beyond], "a/w/x"),
        [id("a/w/y")]
    );
    assert_eq!(
        run(
            &[("a/w/p", ProcessingTime, 1), ("a/w/q", ProcessingTime, 2)],
            "a/w/p"
        ),
        []
    );
}
