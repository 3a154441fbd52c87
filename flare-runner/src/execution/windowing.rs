//! Translates Beam's windowing strategies, windows and panes to and from the engine's.

use beam_model_rs::pipeline::{
    self, accumulation_mode, closing_behavior, on_time_behavior, output_time, timestamp_transform,
    trigger,
};
use flare_coders::wire::{self, IntervalWindow};
use flare_coders::{Coder, CoderError};
use flare_engine::{
    Merge, OutputTime, PaneInfo, Strategy, TimeTransform, Timestamp, Timing, Trigger, Window,
};
use flare_graph::{Merging, Windowing};

pub fn strategy(windowing: &Windowing) -> Strategy {
    let strategy = &windowing.strategy;
    Strategy {
        trigger: trigger(strategy.trigger.as_ref()),
        merge: match windowing.merging {
            Merging::Never => Merge::Never,
            Merging::Sessions => Merge::Sessions,
            Merging::Custom(_) => Merge::Custom,
        },
        accumulating: strategy.accumulation_mode() == accumulation_mode::Enum::Accumulating,
        allowed_lateness: strategy.allowed_lateness,
        output_time: match strategy.output_time() {
            output_time::Enum::EarliestInPane => OutputTime::Earliest,
            output_time::Enum::LatestInPane => OutputTime::Latest,
            _ => OutputTime::EndOfWindow,
        },
        fire_empty_on_time: strategy.on_time_behavior() == on_time_behavior::Enum::FireAlways,
        fire_empty_closing: strategy.closing_behavior() == closing_behavior::Enum::EmitAlways,
    }
}

fn trigger(proto: Option<&pipeline::Trigger>) -> Trigger {
    use trigger::Trigger as Kind;
    let boxed = |proto: &Option<Box<pipeline::Trigger>>| Box::new(trigger(proto.as_deref()));
    let all = |protos: &[pipeline::Trigger]| protos.iter().map(Some).map(trigger).collect();
    match proto.and_then(|proto| proto.trigger.as_ref()) {
        None | Some(Kind::Default(_)) => Trigger::Default,
        Some(Kind::Never(_)) => Trigger::Never,
        Some(Kind::Always(_)) => Trigger::Always,
        Some(Kind::ElementCount(count)) => Trigger::AfterCount(count.element_count.max(1) as u64),
        Some(Kind::AfterProcessingTime(after)) => {
            let transforms = after.timestamp_transforms.iter();
            Trigger::AfterProcessingTime(transforms.filter_map(time_transform).collect())
        }
        // As soon as the clock has moved on from the element's arrival.
        Some(Kind::AfterSynchronizedProcessingTime(_)) => {
            Trigger::AfterProcessingTime(vec![TimeTransform::Delay(1)])
        }
        Some(Kind::AfterEndOfWindow(after)) => Trigger::AfterEndOfWindow {
            early: after
                .early_firings
                .is_some()
                .then(|| boxed(&after.early_firings)),
            late: after
                .late_firings
                .is_some()
                .then(|| boxed(&after.late_firings)),
        },
        Some(Kind::AfterAll(after)) => Trigger::AfterAll(all(&after.subtriggers)),
        Some(Kind::AfterAny(after)) => Trigger::AfterAny(all(&after.subtriggers)),
        Some(Kind::AfterEach(after)) => Trigger::AfterEach(all(&after.subtriggers)),
        Some(Kind::OrFinally(either)) => Trigger::OrFinally {
            main: boxed(&either.main),
            finally: boxed(&either.finally),
        },
        Some(Kind::Repeat(repeat)) => Trigger::Repeat(boxed(&repeat.subtrigger)),
    }
}

fn time_transform(proto: &pipeline::TimestampTransform) -> Option<TimeTransform> {
    Some(match proto.timestamp_transform? {
        timestamp_transform::TimestampTransform::Delay(by) => TimeTransform::Delay(by.delay_millis),
        timestamp_transform::TimestampTransform::AlignTo(to) => TimeTransform::AlignTo {
            period: to.period,
            offset: to.offset,
        },
    })
}

pub fn decode_window(coder: &Coder, encoded: &[u8]) -> Result<Window, CoderError> {
    Ok(match coder {
        Coder::GlobalWindow => Window::Global,
        Coder::IntervalWindow => {
            let IntervalWindow { start, end } = IntervalWindow::decode(encoded)?;
            Window::Interval { start, end }
        }
        custom => Window::Custom {
            max_timestamp: Timestamp::from_millis(custom.window_max_timestamp(encoded)?),
            encoded: encoded.into(),
        },
    })
}

pub fn encode_window(window: &Window, out: &mut Vec<u8>) {
    match *window {
        Window::Global => {}
        Window::Interval { start, end } => IntervalWindow { start, end }.encode(out),
        Window::Custom { ref encoded, .. } => out.extend_from_slice(encoded),
    }
}

pub fn encode_pane(pane: PaneInfo, out: &mut Vec<u8>) {
    let encoded = wire::Pane {
        is_first: pane.index == 0,
        is_last: pane.is_last,
        timing: match pane.timing {
            Timing::Early => wire::Timing::Early,
            Timing::OnTime => wire::Timing::OnTime,
            Timing::Late => wire::Timing::Late,
        },
        index: pane.index,
        on_time_index: pane.on_time_index,
        metadata: None,
    };
    encoded.encode(out);
}
