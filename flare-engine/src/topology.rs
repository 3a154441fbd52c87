//! The shape of a job: its stages, and the edges between them.

use std::collections::BTreeMap;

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
    /// Edges that must be complete before the stage runs.
    pub side_inputs: Vec<EdgeId>,
    /// Edges that the stage looks at as they change. A change wakes a lane that has a hold.
    pub watched: Vec<EdgeId>,
    pub outputs: Vec<EdgeId>,
    pub intake: Intake,
    pub pool: PoolId,
    /// The watermark stays at the start until it can jump to the end, so that bounded data is
    /// never late, even when a DoFn moves timestamps back.
    pub bounded: bool,
    /// Outputs are passed on in the order that their bundles started, which keeps each key's
    /// elements in order. Such bundles must not be split.
    pub ordered: bool,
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
    /// Every lane is given all of it, to pick out its own keys, and runs one bundle at a time.
    /// A lane whose alarms are due is given a bundle with no input.
    Keyed {
        lanes: usize,
        /// Whether a lane waits for a full bundle or the end of its input. A worker loads and
        /// stores a key's state once for each bundle, so fewer bundles are less work.
        gathers: bool,
    },
    /// No bundles: the caller supplies outputs and watermarks.
    Scripted,
}

impl StageSpec {
    pub(crate) fn edges(&self) -> impl Iterator<Item = EdgeId> {
        let read = self.inputs.iter().chain(&self.side_inputs);
        read.chain(&self.watched).chain(&self.outputs).copied()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Edge {
    pub producer: Option<StageId>,
    pub readers: Vec<StageId>,
    pub side_readers: Vec<StageId>,
    pub watchers: Vec<StageId>,
    /// How many of the above have not completed.
    pub users: usize,
}

pub(crate) fn edges(specs: &[StageSpec]) -> BTreeMap<EdgeId, Edge> {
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
        for &edge in &spec.watched {
            edges.entry(edge).or_default().watchers.push(id);
        }
    }
    edges
}
