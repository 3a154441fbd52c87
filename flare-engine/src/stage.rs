//! One stage: its lanes, its watermark, and the order in which its outputs are passed on.

use std::collections::BTreeMap;

use crate::lane::{Lane, Work};
use crate::{Clock, EdgeId, Intake, Span, StageSpec, Timestamp};

pub(crate) type Outputs<C> = Vec<(EdgeId, Span<C>)>;

#[derive(Debug)]
pub(crate) struct Stage<C> {
    pub spec: StageSpec,
    pub lanes: Vec<Lane<C>>,
    /// The earliest watermark among the producers of the main inputs.
    pub upstream: Timestamp,
    /// The same for the side inputs.
    pub side_upstream: Timestamp,
    pub watermark: Timestamp,
    /// Whether a scripted step has to wait for this stage.
    pub paces_script: bool,
    /// Committed bundles that an earlier one is still ahead of, with their holds.
    waiting: BTreeMap<u64, (Timestamp, Outputs<C>)>,
    passed_on: u64,
    /// Lanes take turns, starting here, so that a busy one cannot keep a slot from the rest.
    pub next_lane: usize,
}

impl<C: Copy> Stage<C> {
    pub fn new(spec: StageSpec) -> Self {
        let lanes = match spec.intake {
            Intake::Keyed { lanes, .. } => lanes.max(1),
            _ => 1,
        };
        Self {
            lanes: (0..lanes).map(|_| Lane::new(spec.intake)).collect(),
            upstream: Timestamp::START,
            side_upstream: Timestamp::START,
            watermark: Timestamp::START,
            paces_script: false,
            waiting: BTreeMap::new(),
            passed_on: 0,
            next_lane: 0,
            spec,
        }
    }

    /// Moves the output watermark as far as it may go, and says whether it moved.
    pub fn advance(&mut self) -> bool {
        let (upstream, bounded) = (self.upstream, self.spec.bounded);
        let lanes = self
            .lanes
            .iter_mut()
            .map(|lane| lane.advance(upstream, bounded));
        let reachable = lanes.min().unwrap_or(upstream);
        let moves = reachable > self.watermark && (!bounded || reachable == Timestamp::END);
        if moves {
            self.watermark = reachable;
        }
        moves
    }

    pub fn lane_with_work(&self, now: Timestamp) -> Option<usize> {
        let mut lanes = (self.next_lane..self.lanes.len()).chain(0..self.next_lane);
        let lane = lanes.find(|&lane| self.lanes[lane].has_work(self.upstream, now));
        lane.filter(|_| self.side_upstream == Timestamp::END)
    }

    /// Late rows hold the watermark where it was when they came. If they held it at their own
    /// time, a steady trickle of them would stop it for good. In a keyed stage all rows do, so that
    /// a timer never overtakes a row that was sent before its watermark.
    pub fn receive(&mut self, mut span: Span<C>) {
        let on_arrival = self.upstream.min(Timestamp::LAST);
        span.hold = match self.spec.intake {
            Intake::Keyed { .. } => on_arrival,
            _ => span.hold.max(on_arrival),
        };
        for lane in &mut self.lanes {
            lane.pending.push(span.clone());
        }
    }

    /// The clock of a bundle that `lane` is about to run.
    pub fn clock(&self, lane: usize, work: &Work<C>, now: Timestamp) -> Clock {
        let lane = &self.lanes[lane];
        let input = lane.input_watermark;
        let reachable = input.min(work.hold()).min(lane.alarms.hold);
        let output = match self.spec.bounded {
            true => self.watermark,
            false => self.watermark.max(reachable),
        };
        Clock { input, output, now }
    }

    /// Takes a committed bundle's outputs, and returns all that may now be passed on.
    pub fn finish(&mut self, lane: usize, work: &Work<C>, outputs: Outputs<C>) -> Outputs<C> {
        let holds = &mut self.lanes[lane].work_holds;
        // A lane of a keyed stage runs one bundle at a time, and has its keys to itself.
        if !self.spec.ordered || matches!(self.spec.intake, Intake::Keyed { .. }) {
            holds.release(work.hold());
            return outputs;
        }
        self.waiting.insert(work.sequence, (work.hold(), outputs));
        let mut ready = Vec::new();
        while let Some((hold, outputs)) = self.waiting.remove(&self.passed_on) {
            holds.release(hold);
            ready.extend(outputs);
            self.passed_on += 1;
        }
        ready
    }

    /// The stored rows that the stage has yet to read or pass on, other than in running bundles.
    pub fn spans(&self) -> impl Iterator<Item = &Span<C>> {
        let lanes = self.lanes.iter().flat_map(|lane| {
            let retries = lane.retries.iter().flat_map(|work| &work.input);
            lane.pending.spans().chain(retries)
        });
        let waiting = self.waiting.values().flat_map(|(_, outputs)| outputs);
        lanes.chain(waiting.map(|(_, span)| span))
    }
}
