//! Gives each node of a plan its place in the scheduler, and the code that runs its bundles.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::available_parallelism;

use flare_engine::{Intake, PoolId, StageSpec};
use flare_fnapi::JobWorkers;
use flare_graph::{EdgeId, Node, NodeKind, Plan, WorkerStage};

use super::context::{Bundle, Context, Effects};
use super::error::{BundleError, ExecutionError};
use super::keys::MAX_LANES;
use super::lineage::{follows_timers, order_matters};
use super::runner::RunnerNode;
use super::worker::{Call, WorkerNode, WorkerPool};

/// Worker pools are numbered from 0; runner nodes share this one.
pub const RUNNER_POOL: PoolId = PoolId(usize::MAX);

#[derive(Clone)]
pub enum Executor {
    Runner(Arc<RunnerNode>),
    Worker(Arc<WorkerNode>),
}

impl Executor {
    pub async fn run(
        self,
        context: &Arc<Context>,
        bundle: &Bundle,
    ) -> Result<Effects, BundleError> {
        match self {
            Self::Runner(node) => node.run(context, bundle).await,
            Self::Worker(node) => node.run(context, bundle).await,
        }
    }
}

pub struct Nodes {
    pub specs: Vec<StageSpec>,
    pub executors: Vec<Executor>,
    pub pools: Vec<Arc<WorkerPool>>,
}

pub fn cores() -> usize {
    available_parallelism().map_or(1, usize::from)
}

impl Nodes {
    pub fn new(plan: &Plan, workers: &JobWorkers) -> Result<Self, ExecutionError> {
        let pool_of = |stage: &WorkerStage| {
            let id = &stage.environment_id;
            let missing = || ExecutionError::Bug(format!("environment {id} has no workers"));
            workers.pool(id).ok_or_else(missing)
        };
        let call = |stage: &WorkerStage| Ok(Call::new(stage, pool_of(stage)?, &workers.endpoint()));
        let mut nodes = Self {
            specs: Vec::new(),
            executors: Vec::new(),
            pools: Vec::new(),
        };
        let mut shared_pools = BTreeMap::new();
        let follows_timers = follows_timers(plan);
        for (index, (node, ordered)) in plan.nodes.iter().zip(order_matters(plan)).enumerate() {
            let (executor, intake, pool) = if let NodeKind::Worker(stage) = &node.kind {
                // An unbounded source may never leave its slot, so it has slots of its own.
                let is_source = stage.splittable.as_ref().is_some_and(|dofn| dofn.unbounded);
                let pool_workers = pool_of(stage)?;
                let slots = match stage.stateful {
                    Some(_) => pool_workers.stateful_slots(),
                    None => pool_workers.slots(),
                };
                let sharers = (
                    &stage.environment_id,
                    slots,
                    is_source.then_some(&node.name),
                );
                let pool = *shared_pools.entry(sharers).or_insert(nodes.pools.len());
                if pool == nodes.pools.len() {
                    nodes
                        .pools
                        .push(Arc::new(WorkerPool::new(pool_workers, slots)));
                }
                let lanes = slots.min(MAX_LANES);
                let intake = match stage.stateful {
                    Some(_) => Intake::Keyed {
                        lanes,
                        gathers: node.bounded,
                    },
                    None => Intake::Divided,
                };
                let node = WorkerNode::new(
                    stage,
                    nodes.pools[pool].clone(),
                    &workers.endpoint(),
                    lanes,
                    ordered,
                );
                (Executor::Worker(Arc::new(node)), intake, PoolId(pool))
            } else {
                let node = RunnerNode::new(node, follows_timers[index], call)?;
                let intake = node.intake();
                (Executor::Runner(Arc::new(node)), intake, RUNNER_POOL)
            };
            nodes.executors.push(executor);
            nodes
                .specs
                .push(stage_spec(plan, node, intake, pool, ordered));
        }
        Ok(nodes)
    }
}

fn stage_spec(plan: &Plan, node: &Node, intake: Intake, pool: PoolId, ordered: bool) -> StageSpec {
    let engine_edges = |edges: &[EdgeId]| {
        edges
            .iter()
            .map(|edge| flare_engine::EdgeId(edge.0))
            .collect()
    };
    let sides = node.side_inputs().iter().map(|side| side.edge);
    let is_view = |edge: &EdgeId| {
        matches!(
            plan.nodes[plan.edges[edge.0].producer.0].kind,
            NodeKind::SideInputView(_)
        )
    };
    let (mut watched, complete): (Vec<_>, Vec<_>) = sides.partition(is_view);
    if let NodeKind::SideInputGate(gate) = &node.kind {
        watched.extend(gate.sides.iter().map(|side| side.view));
    }
    StageSpec {
        inputs: engine_edges(&node.inputs),
        side_inputs: engine_edges(&complete),
        watched: engine_edges(&watched),
        outputs: engine_edges(&node.outputs),
        intake,
        pool,
        bounded: node.bounded,
        ordered,
    }
}
