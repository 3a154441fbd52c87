//! Runs one key's elements through a `Grouping`, as a stage with one lane would.

use flare_engine::*;

pub use Step::*;

const WIDTH: i64 = 10;

/// One bundle.
#[derive(Debug)]
pub enum Step {
    /// Elements whose values are their timestamps.
    Input(&'static [u8]),
    Watermark(i64),
    Now(i64),
    /// Expects the output watermark to be here.
    HeldAt(i64),
    /// Expects so many windows to take up memory.
    Open(usize),
}

/// Fixed windows, discarding, with 100 ms of lateness and an on-time pane even if it is empty.
pub fn fixed(trigger: Trigger) -> Strategy {
    Strategy {
        trigger,
        merge: Merge::Never,
        accumulating: false,
        allowed_lateness: 100,
        output_time: OutputTime::EndOfWindow,
        fire_empty_on_time: true,
        fire_empty_closing: false,
    }
}

pub fn count(elements: u64) -> Trigger {
    Trigger::AfterCount(elements)
}

pub fn delay(millis: i64) -> Trigger {
    Trigger::AfterProcessingTime(vec![TimeTransform::Delay(millis)])
}

pub fn repeat(trigger: Trigger) -> Trigger {
    Trigger::Repeat(trigger.into())
}

pub fn end_of_window(early: Option<Trigger>, late: Option<Trigger>) -> Trigger {
    Trigger::AfterEndOfWindow {
        early: early.map(Box::new),
        late: late.map(Box::new),
    }
}

/// Each step comes with what it puts out, as `window values @timestamp timing #index/on-time-index`.
#[track_caller]
pub fn check(strategy: Strategy, transcript: &[(Step, &str)]) {
    let merge = strategy.merge;
    let mut grouping = Grouping::new(strategy);
    let mut clock = Clock {
        input: Timestamp::START,
        output: Timestamp::START,
        now: at(0),
    };
    for (row, (step, expected)) in transcript.iter().enumerate() {
        let context = format!("row {row}, {step:?}, merging {merge:?}");
        match *step {
            Watermark(time) => clock.input = at(time),
            Now(time) => clock.now = at(time),
            HeldAt(time) => assert_eq!(clock.output, at(time), "{context}"),
            Open(windows) => assert_eq!(grouping.open_windows(), windows, "{context}"),
            Input(_) => {}
        }
        let mut said = fire(&mut grouping, clock);
        if let Input(values) = step {
            add(&mut grouping, merge, values, clock);
            said.extend(fire(&mut grouping, clock));
        }
        let Dropped { late, closed } = grouping.take_dropped();
        said.extend((late > 0).then(|| format!("{late} expired")));
        said.extend((closed > 0).then(|| format!("{closed} closed out")));
        assert_eq!(said.join("; "), *expected, "{context}");

        let alarms = grouping.alarms();
        let is_idle = alarms.event >= clock.input && alarms.processing > clock.now;
        assert!(is_idle && alarms.hold >= clock.output, "{context}");
        clock.output = clock.input.min(alarms.hold);
    }
    clock.input = Timestamp::END;
    fire(&mut grouping, clock);
    assert_eq!(grouping.open_windows(), 0);
    assert_eq!(grouping.alarms(), Alarms::NONE);
}

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

fn add(grouping: &mut Grouping, merge: Merge, values: &[u8], clock: Clock) {
    for &value in values {
        let time = i64::from(value);
        let start = match merge {
            Merge::Never => time - time % WIDTH,
            Merge::Sessions | Merge::Custom => time,
        };
        let end = start + WIDTH;
        let window = Window::Interval { start, end };
        grouping.handle_element(b"key", window, at(time), &[&[value]], clock);
    }
    if merge == Merge::Custom {
        for (key, windows) in grouping.unmerged() {
            for (sources, start, end) in sessions(windows) {
                grouping.handle_merge(&key, &sources, Window::Interval { start, end }, clock);
            }
        }
    }
}

/// What an SDK would answer, given windows in order.
fn sessions(windows: Vec<Window>) -> Vec<(Vec<Window>, i64, i64)> {
    let mut merges: Vec<(Vec<Window>, i64, i64)> = Vec::new();
    for window in windows {
        let (start, end) = bounds(&window);
        match merges.last_mut() {
            Some((sources, _, last)) if start < *last => {
                sources.push(window);
                *last = end.max(*last);
            }
            _ => merges.push((vec![window], start, end)),
        }
    }
    merges.retain(|(sources, ..)| sources.len() > 1);
    merges
}

fn bounds(window: &Window) -> (i64, i64) {
    match *window {
        Window::Interval { start, end } => (start, end),
        _ => panic!("{window:?} is not an interval"),
    }
}

fn fire(grouping: &mut Grouping, clock: Clock) -> Vec<String> {
    let mut panes = Vec::new();
    let Ok(()) = grouping.fire(clock, |pane| {
        let (Pane { info, .. }, (start, end)) = (pane, bounds(pane.window));
        let mut values = pane.values.to_vec();
        values.sort_unstable();
        assert_eq!(values.len() as u64, pane.count);
        assert!(info.timing == Timing::Late || pane.timestamp >= clock.output);
        let timing = match info.timing {
            Timing::Early if info.on_time_index == -1 => format!("early #{}", info.index),
            Timing::Early => panic!("{info:?} has an on-time index"),
            Timing::OnTime => format!("on time #{}/{}", info.index, info.on_time_index),
            Timing::Late => format!("late #{}/{}", info.index, info.on_time_index),
        };
        let (time, last) = (
            pane.timestamp.millis(),
            if info.is_last { " last" } else { "" },
        );
        panes.push(format!("{start}..{end} {values:?} @{time} {timing}{last}"));
        Ok::<_, std::convert::Infallible>(())
    });
    panes.sort();
    panes
}
