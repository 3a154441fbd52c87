//! A queue of input with its own watermark. A keyed stage has several, and any other has one.

use std::collections::VecDeque;

use crate::holds::Holds;
use crate::pending::Pending;
use crate::span::earliest_hold;
use crate::{Alarms, Intake, Span, Timestamp, timer_horizon};

/// Bundles are bounded so that a DoFn which buffers until its bundle ends runs in flat memory,
/// and a failure repeats little work.
const MAX_BUNDLE_ROWS: u64 = 500_000;
const MAX_BUNDLE_BYTES: u64 = 32 << 20;

/// The input of a bundle, and how often it has failed.
#[derive(Debug)]
pub(crate) struct Work<C> {
    pub input: Vec<Span<C>>,
    pub failures: u32,
    /// Its place among the lane's bundles.
    pub sequence: u64,
}

impl<C> Work<C> {
    /// Even an empty bundle keeps its stage from completing.
    pub fn hold(&self) -> Timestamp {
        earliest_hold(&self.input).min(Timestamp::LAST)
    }
}

#[derive(Debug)]
pub(crate) struct Lane<C> {
    intake: Intake,
    pub pending: Pending<C>,
    pub retries: VecDeque<Work<C>>,
    /// Held by bundles from their start until their outputs are passed on.
    pub work_holds: Holds,
    pub input_watermark: Timestamp,
    pub alarms: Alarms,
    /// Something that the stage watches has changed since the lane's last bundle began.
    pub stirred: bool,
    started: u64,
    last_had_input: bool,
}

impl<C: Copy> Lane<C> {
    pub fn new(intake: Intake) -> Self {
        let hold = match intake {
            Intake::Scripted | Intake::Once => Timestamp::START,
            _ => Timestamp::END,
        };
        Self {
            intake,
            pending: Pending::new(),
            retries: VecDeque::new(),
            work_holds: Holds::default(),
            input_watermark: Timestamp::START,
            alarms: Alarms {
                hold,
                ..Alarms::NONE
            },
            stirred: false,
            started: 0,
            last_had_input: false,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.work_holds.earliest() != Timestamp::END
    }

    /// Moves the input watermark, and returns how far the stage's output watermark may go.
    pub fn advance(&mut self, upstream: Timestamp, bounded: bool) -> Timestamp {
        let unprocessed = self.pending.hold().min(self.work_holds.earliest());
        let reachable = upstream.min(unprocessed);
        if !bounded || reachable == Timestamp::END {
            self.input_watermark = self.input_watermark.max(reachable);
        }
        let still_to_wake = self.alarms.event.min(self.alarms.processing) != Timestamp::END;
        let hold = self.alarms.hold.min(if still_to_wake {
            Timestamp::LAST
        } else {
            Timestamp::END
        });
        reachable.min(hold)
    }

    pub fn has_work(&self, upstream: Timestamp, now: Timestamp) -> bool {
        let has_rows = self.pending.ready_rows() > 0;
        !self.retries.is_empty()
            || match self.intake {
                Intake::Divided | Intake::Whole => has_rows,
                Intake::Once => self.started == 0 && upstream == Timestamp::END,
                Intake::Keyed { lanes, gathers } => {
                    let is_full = self.pending.ready_rows() >= keyed_limit(MAX_BUNDLE_ROWS, lanes);
                    let has_enough = !gathers || is_full || upstream == Timestamp::END;
                    !self.is_busy() && (has_rows && has_enough || self.is_due(now))
                }
                Intake::Scripted => false,
            }
    }

    /// The next bundle's input, leaving a share for the other idle slots. The lane must have work.
    pub fn take_work(&mut self, idle_slots: u64, now: Timestamp) -> Work<C> {
        if let Some(retry) = self.retries.pop_front() {
            return retry;
        }
        let input = match self.intake {
            Intake::Divided => {
                let share = self.pending.ready_rows().div_ceil(idle_slots);
                self.pending
                    .take(share.min(MAX_BUNDLE_ROWS), MAX_BUNDLE_BYTES)
            }
            // Elements that came after the watermark passed a timer must not overtake it, whereas
            // processing time, which is always passing, only takes turns with them.
            Intake::Keyed { .. } if self.event_is_due() => Vec::new(),
            Intake::Keyed { .. } if self.last_had_input && self.is_due(now) => Vec::new(),
            Intake::Keyed { lanes, .. } => self
                .pending
                .take(keyed_limit(MAX_BUNDLE_ROWS, lanes), MAX_BUNDLE_BYTES),
            _ => self.pending.take(u64::MAX, u64::MAX),
        };
        self.last_had_input = !input.is_empty();
        self.stirred = false;
        let work = Work {
            input,
            failures: 0,
            sequence: self.started,
        };
        self.started += 1;
        self.work_holds.add(work.hold());
        work
    }

    fn event_is_due(&self) -> bool {
        self.alarms.event < self.input_watermark
    }

    fn is_due(&self, now: Timestamp) -> bool {
        let now = timer_horizon(self.input_watermark, now);
        let stirred = self.stirred && self.alarms.hold != Timestamp::END;
        self.event_is_due() || self.alarms.processing <= now || stirred
    }
}

/// A lane keeps only its share of the rows that it is given.
fn keyed_limit(limit: u64, lanes: usize) -> u64 {
    limit * lanes.max(1) as u64
}
