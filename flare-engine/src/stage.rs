//! One stage: its watermark, and what it is ready to run.

use std::collections::VecDeque;

use crate::holds::Holds;
use crate::pending::Pending;
use crate::span::earliest_hold;
use crate::{Span, Timestamp};

/// Bundles are bounded so that a DoFn which buffers until its bundle ends runs in flat memory,
/// and a failure repeats little work.
const MAX_BUNDLE_ROWS: u64 = 500_000;
const MAX_BUNDLE_BYTES: u64 = 32 << 20;

/// A stage, by its place in the list given to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StageId(pub usize);

/// A PCollection between stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub usize);

/// A set of slots, each of which runs one bundle at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(pub usize);

#[derive(Clone, Debug)]
pub struct StageSpec {
    /// An edge listed twice is delivered twice.
    pub inputs: Vec<EdgeId>,
    pub side_inputs: Vec<EdgeId>,
    pub outputs: Vec<EdgeId>,
    pub intake: Intake,
    pub pool: PoolId,
}

impl StageSpec {
    pub(crate) fn edges(&self) -> impl Iterator<Item = EdgeId> {
        let read = self.inputs.iter().chain(&self.side_inputs);
        read.chain(&self.outputs).copied()
    }
}

/// How a stage's input is cut into bundles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    /// As it arrives, in bounded bundles shared among the idle slots.
    Divided,
    /// As it arrives, whatever has piled up in one bundle.
    Whole,
    /// In exactly one bundle, even an empty one, once the watermark upstream reaches the end.
    Once,
}

/// The input of a bundle, and how often it has failed.
#[derive(Debug)]
pub(crate) struct Work<C> {
    pub input: Vec<Span<C>>,
    pub failures: u32,
}

impl<C> Work<C> {
    /// Even an empty bundle keeps its stage from completing.
    pub fn hold(&self) -> Timestamp {
        earliest_hold(&self.input).min(Timestamp::from_millis(i64::MAX))
    }
}

#[derive(Debug)]
pub(crate) struct Stage<C> {
    pub spec: StageSpec,
    pub pending: Pending<C>,
    pub retries: VecDeque<Work<C>>,
    /// Held by bundles that are running or waiting for a retry.
    pub work_holds: Holds,
    /// The earliest watermark among the producers of the main inputs.
    pub upstream: Timestamp,
    /// The same for the side inputs.
    pub side_upstream: Timestamp,
    pub watermark: Timestamp,
    awaits_only_bundle: bool,
}

impl<C: Copy> Stage<C> {
    pub fn new(spec: StageSpec) -> Self {
        Self {
            pending: Pending::new(),
            retries: VecDeque::new(),
            work_holds: Holds::default(),
            upstream: Timestamp::START,
            side_upstream: Timestamp::START,
            watermark: Timestamp::START,
            awaits_only_bundle: spec.intake == Intake::Once,
            spec,
        }
    }

    /// Moves the output watermark as far as it may go, and says whether it moved.
    pub fn advance(&mut self) -> bool {
        if self.awaits_only_bundle {
            return false;
        }
        let held = self.pending.hold().min(self.work_holds.earliest());
        let watermark = self.upstream.min(held).max(self.watermark);
        std::mem::replace(&mut self.watermark, watermark) != watermark
    }

    /// The next bundle's input, if any is ready, leaving a share for the other idle slots.
    pub fn take_work(&mut self, idle_slots: u64) -> Option<Work<C>> {
        if let Some(retry) = self.retries.pop_front() {
            return Some(retry);
        }
        if self.side_upstream != Timestamp::END {
            return None;
        }
        let rows = self.pending.ready_rows();
        let input = match self.spec.intake {
            Intake::Divided if rows > 0 => {
                let share = rows.div_ceil(idle_slots).min(MAX_BUNDLE_ROWS);
                self.pending.take(share, MAX_BUNDLE_BYTES)
            }
            Intake::Whole if rows > 0 => self.pending.take(u64::MAX, u64::MAX),
            Intake::Once if self.awaits_only_bundle && self.upstream == Timestamp::END => {
                self.awaits_only_bundle = false;
                self.pending.take(u64::MAX, u64::MAX)
            }
            _ => return None,
        };
        let work = Work { input, failures: 0 };
        self.work_holds.add(work.hold());
        Some(work)
    }
}
