//! The executable graph: worker nodes and runner nodes, joined by stored PCollections.

use std::collections::BTreeMap;

use beam_model_rs::fn_execution::ProcessBundleDescriptor;
use beam_model_rs::pipeline::Environment;
use flare_coders::ElementCoder;
use flare_coders::wire::read_varint;

/// An index into [`Plan::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// An index into [`Plan::edges`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub usize);

/// What a job runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Each node comes after the producers of its main and side inputs.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The environments that worker nodes use, by id.
    pub environments: BTreeMap<String, Environment>,
    pub(crate) step_names: BTreeMap<String, String>,
}

impl Plan {
    /// The user's name for a transform that a worker reports on.
    ///
    /// The parts of a lifted combine or a splittable DoFn have the name of the whole. Data ports
    /// have none.
    pub fn step_name(&self, transform_id: &str) -> Option<&str> {
        self.step_names.get(transform_id).map(String::as_str)
    }
}

/// A PCollection that goes through the Element Store.
#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    /// Unique in the plan, and made from transform names, so it does not change with proto ids.
    pub name: String,
    pub pcollection_id: String,
    /// The encoding on the wire and in the store. The runner can frame every part of it.
    pub coder: ElementCoder,
    pub producer: NodeId,
}

/// A unit of scheduling.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Unique in the plan, and made from transform names, so it does not change with proto ids.
    pub name: String,
    /// Main inputs. A Flatten may have none, or list one twice; an Impulse has none; the rest have one.
    pub inputs: Vec<EdgeId>,
    pub outputs: Vec<EdgeId>,
    pub kind: NodeKind,
}

impl Node {
    /// The side inputs that must be ready before this node runs.
    pub fn side_inputs(&self) -> &[SideInput] {
        match &self.kind {
            NodeKind::Worker(stage) => &stage.side_inputs,
            _ => &[],
        }
    }
}

/// Who runs a node, and how.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeKind {
    /// Emits one empty byte string in the global window.
    Impulse,
    /// Forwards its inputs, which are all encoded exactly as its output.
    Flatten,
    /// Forwards its input, which is encoded exactly as its output.
    Reshuffle,
    GroupByKey(GroupByKey),
    Worker(WorkerStage),
}

/// Turns `KV<K, V>` into `KV<K, Iterable<V>>`, with `K`, `V` and windows encoded alike on both sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupByKey {
    /// Whether a key's overlapping interval windows merge.
    pub sessions: bool,
    pub output_time: OutputTime,
    /// Whether the output is a state-backed iterable. If so, only workers read it, as a main input.
    pub pages_large_values: bool,
}

/// The timestamp of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputTime {
    EndOfWindow,
    Earliest,
    Latest,
}

/// A fused run of transforms that an SDK worker executes in bundles.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerStage {
    pub environment_id: String,
    /// The transform id of the data port that takes the node's main input.
    pub source_id: String,
    /// The transform id of the data port that emits each output.
    pub sinks: Vec<(String, EdgeId)>,
    pub side_inputs: Vec<SideInput>,
    pub splittable: Option<Splittable>,
    /// The names of the fused transforms, producers first.
    pub steps: Vec<String>,
    /// Complete but for the endpoints.
    pub(crate) template: Box<ProcessBundleDescriptor>,
    /// The coder id of each data port, by transform id.
    pub(crate) port_coders: BTreeMap<String, String>,
}

/// A stored PCollection that a transform reads through the state API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SideInput {
    pub transform_id: String,
    pub side_input_id: String,
    pub edge: EdgeId,
    pub access: SideInputAccess,
    pub(crate) bare_windows: bool,
}

impl SideInput {
    /// The bytes by which the worker asks for a window, given those that the edge stores.
    ///
    /// They are the same except for a custom Java window type, which the worker encodes without
    /// the end timestamp and length that the wire coder puts first.
    pub fn window_key<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        match stored.get(size_of::<i64>()..) {
            Some(mut window) if self.bare_windows => {
                read_varint(&mut window).map_or(stored, |_| window)
            }
            _ => stored,
        }
    }
}

/// How a side input is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideInputAccess {
    /// All the elements of a window.
    Iterable,
    /// The values of one key in a window. The edge's coder is a KV.
    Multimap,
}

/// The splittable DoFn that is the only reader of a stage's source.
///
/// The roots of its splits and checkpoints are elements of the stage's input edge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Splittable {
    pub transform_id: String,
    pub output_pcollections: Vec<String>,
}
