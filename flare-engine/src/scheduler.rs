//! Decides which bundle runs next, and moves watermarks as bundles commit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::lane::{Lane, Work};
use crate::stage::{Outputs, Stage};
use crate::topology::{self, Edge};
use crate::{
    Alarms, Clock, EdgeId, Intake, PoolId, ProcessingTime, Residual, Span, StageId, StageSpec,
    Timestamp,
};

/// How often a bundle is tried before its job fails.
pub const MAX_ATTEMPTS: u32 = 4;

/// One attempt at some input. A retry gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BundleId(pub u64);

/// Work for the caller to run.
#[derive(Clone, Debug)]
pub struct Bundle<C> {
    pub id: BundleId,
    pub stage: StageId,
    pub lane: usize,
    pub slot: usize,
    pub input: Vec<Span<C>>,
    pub clock: Clock,
    /// The watermark of each edge that the stage watches.
    pub watched: Vec<Timestamp>,
    /// Counted from 1.
    pub attempt: u32,
}

/// What a bundle made durable.
#[derive(Clone, Debug)]
pub struct Effects<C> {
    pub outputs: Vec<(EdgeId, Span<C>)>,
    pub residuals: Vec<Residual<C>>,
    /// Those of the bundle's whole lane, replacing what it had.
    pub alarms: Alarms,
}

impl<C> Default for Effects<C> {
    fn default() -> Self {
        Self {
            outputs: Vec::new(),
            residuals: Vec::new(),
            alarms: Alarms::NONE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    WillRetry,
    OutOfAttempts,
}

#[derive(Debug)]
struct Running<C> {
    stage: StageId,
    lane: usize,
    slot: Option<usize>,
    work: Work<C>,
}

/// The scheduler of one job. `C` names a stored collection, and `now` is always the time of day.
///
/// Reports about a bundle that is not running are ignored.
#[derive(Debug)]
pub struct Scheduler<C> {
    stages: Vec<Stage<C>>,
    edges: BTreeMap<EdgeId, Edge>,
    idle_slots: BTreeMap<PoolId, BTreeSet<usize>>,
    running: BTreeMap<BundleId, Running<C>>,
    consumed_edges: VecDeque<EdgeId>,
    incomplete_stages: usize,
    next_bundle: u64,
    pub processing_time: ProcessingTime,
    /// Residuals are resumed without the delay that they asked for.
    pub hurrying: bool,
}

impl<C: Copy> Scheduler<C> {
    /// `specs` must be in topological order. Pools start with no slots.
    pub fn new(specs: Vec<StageSpec>) -> Self {
        let mut scheduler = Self {
            incomplete_stages: specs.len(),
            edges: topology::edges(&specs),
            stages: specs.into_iter().map(Stage::new).collect(),
            idle_slots: BTreeMap::new(),
            running: BTreeMap::new(),
            consumed_edges: VecDeque::new(),
            next_bundle: 0,
            processing_time: ProcessingTime::Running(0),
            hurrying: false,
        };
        for index in 0..scheduler.stages.len() {
            let spec = &scheduler.stages[index].spec;
            let watched = scheduler.producers(&spec.watched);
            let mut upstream = scheduler.producers(&spec.inputs).chain(watched);
            let follows_script = upstream.any(|stage| stage.paces_script && !stage.spec.bounded);
            let paces = spec.bounded || spec.intake == Intake::Scripted || follows_script;
            drop(upstream);
            scheduler.stages[index].paces_script = paces;
        }
        scheduler.advance_watermarks((0..scheduler.stages.len()).map(StageId).collect());
        scheduler
    }

    /// A slot has become able to run bundles.
    pub fn handle_slot_ready(&mut self, pool: PoolId, slot: usize) {
        self.idle_slots.entry(pool).or_default().insert(slot);
    }

    /// The next bundle that has both input and a slot. Later stages go first, so that data
    /// drains before more is made.
    pub fn poll_bundle(&mut self, now: Timestamp) -> Option<Bundle<C>> {
        let resume_by = if self.hurrying { Timestamp::LAST } else { now };
        let now = self.processing_time.at(now);
        let (id, lane, slot, work) =
            self.stages
                .iter_mut()
                .enumerate()
                .rev()
                .find_map(|(index, stage)| {
                    stage.lanes[0].pending.resume_due(resume_by);
                    let lane = stage.lane_with_work(now)?;
                    let idle = self.idle_slots.get_mut(&stage.spec.pool)?;
                    // A lane keeps to one slot if it can, whose worker has its state cached.
                    let slot = idle.take(&lane).or_else(|| idle.pop_first())?;
                    let work = stage.lanes[lane].take_work(idle.len() as u64 + 1, now);
                    stage.next_lane = lane + 1;
                    Some((StageId(index), lane, slot, work))
                })?;

        self.next_bundle += 1;
        let stage = &self.stages[id.0];
        let watched = self.producers(&stage.spec.watched);
        let bundle = Bundle {
            id: BundleId(self.next_bundle),
            stage: id,
            lane,
            slot,
            input: work.input.clone(),
            clock: stage.clock(lane, &work, now),
            watched: watched.map(|stage| stage.watermark).collect(),
            attempt: work.failures + 1,
        };
        let running = Running {
            stage: id,
            lane,
            slot: Some(slot),
            work,
        };
        self.running.insert(bundle.id, running);
        Some(bundle)
    }

    /// The bundle no longer needs its slot, which may start another while this one is synced.
    pub fn handle_processed(&mut self, bundle: BundleId) {
        if let Some(running) = self.running.get_mut(&bundle)
            && let Some(slot) = running.slot.take()
        {
            let pool = self.stages[running.stage.0].spec.pool;
            self.handle_slot_ready(pool, slot);
        }
    }

    /// The bundle now answers for `kept` alone, and others may take `residuals`.
    pub fn handle_split(
        &mut self,
        bundle: BundleId,
        kept: Vec<Span<C>>,
        residuals: Vec<Residual<C>>,
    ) {
        let Some(running) = self.running.get_mut(&bundle) else {
            return;
        };
        let lane = &mut self.stages[running.stage.0].lanes[running.lane];
        lane.work_holds.release(running.work.hold());
        running.work.input = kept;
        lane.work_holds.add(running.work.hold());
        for residual in residuals {
            lane.pending.push_residual(residual);
        }
    }

    /// The bundle's effects are durable: its outputs become input downstream.
    pub fn handle_commit(&mut self, bundle: BundleId, effects: Effects<C>) {
        let Some(done) = self.stop(bundle) else {
            return;
        };
        let stage = &mut self.stages[done.stage.0];
        let lane = &mut stage.lanes[done.lane];
        lane.alarms = effects.alarms;
        for residual in effects.residuals {
            lane.pending.push_residual(residual);
        }
        let outputs = stage.finish(done.lane, &done.work, effects.outputs);
        self.pass_on(done.stage, outputs);
    }

    /// A scripted stage has committed `outputs`, and its watermark is now `watermark`.
    pub fn handle_script(&mut self, stage: StageId, outputs: Outputs<C>, watermark: Timestamp) {
        self.stages[stage.0].lanes[0].alarms.hold = watermark;
        self.pass_on(stage, outputs);
    }

    /// The bundle left no trace; its input is run again, as one bundle, while attempts remain.
    pub fn handle_failure(&mut self, bundle: BundleId) -> Failure {
        if let Some(mut failed) = self.stop(bundle) {
            failed.work.failures += 1;
            if failed.work.failures >= MAX_ATTEMPTS {
                return Failure::OutOfAttempts;
            }
            let lane = &mut self.stages[failed.stage.0].lanes[failed.lane];
            lane.retries.push_back(failed.work);
        }
        Failure::WillRetry
    }

    /// An edge that nothing will write or read again. Each is reported once.
    pub fn poll_consumed_edge(&mut self) -> Option<EdgeId> {
        self.consumed_edges.pop_front()
    }

    /// The time of day at which [`Scheduler::poll_bundle`], having had nothing to give at this
    /// same `now`, may have more.
    pub fn poll_wakeup(&self, now: Timestamp) -> Option<Timestamp> {
        let lanes = self.stages.iter().flat_map(|stage| &stage.lanes);
        let wakeups = lanes.flat_map(|lane| {
            let alarm = self.processing_time.reaches(lane.alarms.processing);
            alarm.into_iter().chain(lane.pending.next_resume())
        });
        wakeups.filter(|wakeup| *wakeup > now).min()
    }

    /// Whether the last scripted step has had all of its effects, so that the next may be taken.
    pub fn script_may_step(&self, now: Timestamp) -> bool {
        let now = self.processing_time.at(now);
        let mut pacing = self.stages.iter().filter(|stage| stage.paces_script);
        pacing.all(|stage| {
            stage.lane_with_work(now).is_none() && !stage.lanes.iter().any(Lane::is_busy)
        })
    }

    /// Every stored row that some stage has been given and has yet to finish with.
    pub fn unconsumed(&self) -> impl Iterator<Item = &Span<C>> {
        let running = self.running.values().flat_map(|bundle| &bundle.work.input);
        self.stages.iter().flat_map(Stage::spans).chain(running)
    }

    pub fn idle_slots(&self, pool: PoolId) -> usize {
        self.idle_slots.get(&pool).map_or(0, BTreeSet::len)
    }

    /// Whatever the stage commits that is earlier than this is late.
    pub fn watermark(&self, stage: StageId) -> Timestamp {
        self.stages[stage.0].watermark
    }

    pub fn is_done(&self) -> bool {
        self.incomplete_stages == 0
    }

    fn stop(&mut self, bundle: BundleId) -> Option<Running<C>> {
        self.handle_processed(bundle);
        self.running.remove(&bundle)
    }

    fn pass_on(&mut self, producer: StageId, outputs: Outputs<C>) {
        for (edge, span) in outputs {
            let edge = &self.edges[&edge];
            for reader in &edge.readers {
                self.stages[reader.0].receive(span.clone());
            }
            stir(&mut self.stages, edge);
        }
        self.advance_watermarks(BTreeSet::from([producer]));
    }

    fn producers<'a>(&'a self, edges: &'a [EdgeId]) -> impl Iterator<Item = &'a Stage<C>> {
        let producers = edges.iter().filter_map(|edge| self.edges[edge].producer);
        producers.map(|producer| &self.stages[producer.0])
    }

    fn earliest_watermark(&self, edges: &[EdgeId]) -> Timestamp {
        let watermarks = self.producers(edges).map(|stage| stage.watermark);
        watermarks.min().unwrap_or(Timestamp::END)
    }

    /// Stage ids are topological, so taking the lowest first visits each stage once.
    fn advance_watermarks(&mut self, mut stale: BTreeSet<StageId>) {
        while let Some(id) = stale.pop_first() {
            let spec = &self.stages[id.0].spec;
            let upstream = self.earliest_watermark(&spec.inputs);
            let side_upstream = self.earliest_watermark(&spec.side_inputs);
            let stage = &mut self.stages[id.0];
            (stage.upstream, stage.side_upstream) = (upstream, side_upstream);
            if !stage.advance() {
                continue;
            }
            if stage.watermark == Timestamp::END {
                self.incomplete_stages -= 1;
                for id in stage.spec.edges() {
                    let edge = self.edges.entry(id).or_default();
                    edge.users -= 1;
                    if edge.users == 0 {
                        self.consumed_edges.push_back(id);
                    }
                }
            }
            for output in stage.spec.outputs.clone() {
                let edge = &self.edges[&output];
                stale.extend(edge.readers.iter().chain(&edge.side_readers));
                stir(&mut self.stages, edge);
            }
        }
    }
}

fn stir<C>(stages: &mut [Stage<C>], changed: &Edge) {
    for watcher in &changed.watchers {
        for lane in &mut stages[watcher.0].lanes {
            lane.stirred = true;
        }
    }
}
