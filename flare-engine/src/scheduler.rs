//! Decides which bundle runs next, and moves watermarks as bundles commit.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::stage::{Stage, Work};
use crate::{EdgeId, PoolId, Residual, Span, StageId, StageSpec, Timestamp};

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
    pub slot: usize,
    pub input: Vec<Span<C>>,
    /// Counted from 1.
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    WillRetry,
    OutOfAttempts,
}

#[derive(Debug)]
struct Running<C> {
    stage: StageId,
    slot: Option<usize>,
    work: Work<C>,
}

#[derive(Debug, Default)]
struct Edge {
    producer: Option<StageId>,
    readers: Vec<StageId>,
    side_readers: Vec<StageId>,
    /// The producer and readers that have not completed.
    users: usize,
}

/// The scheduler of one job. `C` names a stored collection.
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
}

impl<C: Copy> Scheduler<C> {
    /// `specs` must be in topological order. Pools start with no slots.
    pub fn new(specs: Vec<StageSpec>) -> Self {
        let mut edges = BTreeMap::<EdgeId, Edge>::new();
        for (index, spec) in specs.iter().enumerate() {
            let id = StageId(index);
            for edge in spec.edges() {
                edges.entry(edge).or_default().users += 1;
            }
            for &edge in &spec.outputs {
                edges.entry(edge).or_default().producer = Some(id);
            }
            for &edge in &spec.inputs {
                edges.entry(edge).or_default().readers.push(id);
            }
            for &edge in &spec.side_inputs {
                edges.entry(edge).or_default().side_readers.push(id);
            }
        }
        let mut scheduler = Self {
            incomplete_stages: specs.len(),
            stages: specs.into_iter().map(Stage::new).collect(),
            edges,
            idle_slots: BTreeMap::new(),
            running: BTreeMap::new(),
            consumed_edges: VecDeque::new(),
            next_bundle: 0,
        };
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
        for (index, stage) in self.stages.iter_mut().enumerate().rev() {
            stage.pending.resume_due(now);
            let idle = self.idle_slots.entry(stage.spec.pool).or_default();
            let Some(&slot) = idle.first() else { continue };
            let Some(work) = stage.take_work(idle.len() as u64) else {
                continue;
            };
            idle.remove(&slot);
            self.next_bundle += 1;
            let bundle = Bundle {
                id: BundleId(self.next_bundle),
                stage: StageId(index),
                slot,
                input: work.input.clone(),
                attempt: work.failures + 1,
            };
            let running = Running {
                stage: bundle.stage,
                slot: Some(slot),
                work,
            };
            self.running.insert(bundle.id, running);
            return Some(bundle);
        }
        None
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
        let stage = &mut self.stages[running.stage.0];
        stage.work_holds.release(running.work.hold());
        running.work.input = kept;
        stage.work_holds.add(running.work.hold());
        for residual in residuals {
            stage.pending.push_residual(residual);
        }
    }

    /// The bundle's effects are durable: its outputs become input downstream.
    pub fn handle_commit(
        &mut self,
        bundle: BundleId,
        outputs: Vec<(EdgeId, Span<C>)>,
        residuals: Vec<Residual<C>>,
    ) {
        let Some(Running {
            stage: id, work, ..
        }) = self.stop(bundle)
        else {
            return;
        };
        for (edge, span) in outputs {
            for reader in &self.edges[&edge].readers {
                self.stages[reader.0].pending.push(span.clone());
            }
        }
        let stage = &mut self.stages[id.0];
        for residual in residuals {
            stage.pending.push_residual(residual);
        }
        stage.work_holds.release(work.hold());
        self.advance_watermarks(BTreeSet::from([id]));
    }

    /// The bundle left no trace; its input is run again, as one bundle, while attempts remain.
    pub fn handle_failure(&mut self, bundle: BundleId) -> Failure {
        if let Some(mut failed) = self.stop(bundle) {
            failed.work.failures += 1;
            if failed.work.failures >= MAX_ATTEMPTS {
                return Failure::OutOfAttempts;
            }
            self.stages[failed.stage.0].retries.push_back(failed.work);
        }
        Failure::WillRetry
    }

    /// An edge that nothing will write or read again. Each is reported once.
    pub fn poll_consumed_edge(&mut self) -> Option<EdgeId> {
        self.consumed_edges.pop_front()
    }

    /// The processing time at which [`Scheduler::poll_bundle`] may have more to give.
    pub fn poll_wakeup(&self) -> Option<Timestamp> {
        let stages = self.stages.iter();
        stages.filter_map(|stage| stage.pending.next_resume()).min()
    }

    pub fn idle_slots(&self, pool: PoolId) -> usize {
        self.idle_slots.get(&pool).map_or(0, BTreeSet::len)
    }

    /// The stage will commit no output earlier than this.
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

    fn earliest_watermark(&self, edges: &[EdgeId]) -> Timestamp {
        let producers = edges.iter().filter_map(|edge| self.edges[edge].producer);
        let watermarks = producers.map(|producer| self.watermark(producer));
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
            for output in &stage.spec.outputs {
                let edge = &self.edges[output];
                stale.extend(edge.readers.iter().chain(&edge.side_readers));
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
        }
    }
}
