//! One stage: its lanes, its watermark, and the order in which its outputs are passed on.

use std::collections::BTreeMap;

use crate::lane::{Lane, Work};
use crate::{EdgeId, Intake, Span, StageSpec, Timestamp};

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
}

impl<C: Copy> Stage<C> {
    pub fn new(spec: StageSpec) -> Self {
        let lanes = match spec.intake {
            Intake::Keyed { lanes } => lanes.max(1),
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
        let has_work = |lane: &Lane<C>| lane.has_work(self.upstream, now);
        let lane = self.lanes.iter().position(has_work);
        lane.filter(|_| self.side_upstream == Timestamp::END)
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
