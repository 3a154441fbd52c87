//! The executable graph: worker nodes and runner nodes, joined by stored PCollections.

use std::collections::BTreeMap;

use beam_model_rs::fn_execution::ProcessBundleDescriptor;
use beam_model_rs::pipeline::{Environment, WindowingStrategy};
use flare_coders::ElementCoder;
use prost::bytes::Bytes;

use crate::java;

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

    /// What will fail the job if its code does it, which a pipeline does not show.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for node in &self.nodes {
            if let NodeKind::Worker(stage) = &node.kind
                && let Some(stateful) = &stage.stateful
            {
                warnings.extend(stateful.unlistable_multimaps.iter().map(|id| {
                    format!(
                        "Transform {:?} must not call entries() on its multimap state {id:?}, \
                         because only the SDK can tell where its values end. Use keys() and get(), \
                         or wrap the value coder in a LengthPrefixCoder.",
                        stateful.step_name
                    )
                }));
            }
        }
        warnings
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
    /// Main inputs. A Flatten may have none, or list one twice; a source has none; the rest have one.
    pub inputs: Vec<EdgeId>,
    pub outputs: Vec<EdgeId>,
    pub kind: NodeKind,
    /// False for a TestStream, an unbounded source, and every node that depends on one.
    pub bounded: bool,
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
    /// Plays one output of a TestStream.
    TestStream(TestStream),
    /// Runs an unbounded side input's trigger over all of a window's elements. Each pane replaces the
    /// window's contents. Its output is encoded as its input.
    SideInputView(Windowing),
    /// Holds back each window of its input until the side inputs of the next stage are ready for it.
    /// Its output is encoded as its input. If that stage wants sorted input, the sort comes between.
    SideInputGate(SideInputGate),
    /// Releases each key's elements in timestamp order, once no earlier one can come. Its output is
    /// encoded as its input.
    SortByTime {
        /// In milliseconds.
        allowed_lateness: i64,
    },
    Worker(WorkerStage),
}

/// Turns `KV<K, V>` into `KV<K, Iterable<V>>`, with `K`, `V` and windows encoded alike on both sides.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupByKey {
    pub windowing: Windowing,
    /// Whether the output is a state-backed iterable. If so, only workers read it, as a main input.
    pub pages_large_values: bool,
}

/// How a runner node groups its input in time.
#[derive(Clone, Debug, PartialEq)]
pub struct Windowing {
    /// The input's strategy. Its trigger is present and complete, of known kinds and bounded depth.
    pub strategy: WindowingStrategy,
    pub merging: Merging,
}

/// Who decides which of a key's windows become one.
#[derive(Clone, Debug, PartialEq)]
pub enum Merging {
    Never,
    /// The runner merges interval windows that overlap.
    Sessions,
    /// A worker decides. With `W` a window as it is stored, the call takes `KV<bytes, Iterable<W>>`
    /// and returns `KV<bytes, KV<Iterable<W>, Iterable<KV<W, Iterable<W>>>>>`: the same bytes, the
    /// windows that stay as they are, and each new window with those that it replaces.
    Custom(Box<WorkerStage>),
}

/// The part of a TestStream's script that concerns one output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestStream {
    /// Each event with its position in the whole script. Only the first output advances processing time.
    pub events: Vec<(usize, TestEvent)>,
}

/// Times are in milliseconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TestEvent {
    /// Timestamps and values in the global window, in the wire coder of the output edge.
    Elements(Vec<(i64, Bytes)>),
    Watermark(i64),
    /// Moves the clock forward by this much.
    AdvanceProcessingTime(i64),
}

/// The unbounded side inputs of the stage that reads the gate's output.
#[derive(Clone, Debug, PartialEq)]
pub struct SideInputGate {
    pub sides: Vec<GatedSide>,
}

/// One side input that a gate waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct GatedSide {
    /// The output of a [`NodeKind::SideInputView`].
    pub view: EdgeId,
    pub mapping: WindowMapping,
}

/// Finds the window of a side input that a main window reads.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowMapping {
    /// The side input has only the global window.
    Global,
    /// A worker decides. The call takes `KV<bytes, main window>` and returns the same bytes in
    /// `KV<bytes, side window>`, with both windows as they are stored.
    Worker(Box<WorkerStage>),
}

/// A fused run of transforms that an SDK worker executes in bundles.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerStage {
    pub environment_id: String,
    /// The transform id of the data port that takes the node's main input.
    pub source_id: String,
    /// The transform id of the data port that emits each output.
    pub sinks: Vec<(String, EdgeId)>,
    /// The data port that returns the answers of a call about windows. Such a stage has no node and
    /// no other sink, and its ports carry values in the global window.
    pub call_sink: Option<String>,
    /// Includes those of the transform that truncates restrictions in a drain.
    pub side_inputs: Vec<SideInput>,
    pub splittable: Option<Splittable>,
    pub stateful: Option<Stateful>,
    /// The names of the fused transforms, producers first.
    pub steps: Vec<String>,
    /// Complete but for the endpoints.
    pub(crate) template: Box<ProcessBundleDescriptor>,
    /// The same for a drain, if that needs its own.
    pub(crate) drain_template: Option<Box<ProcessBundleDescriptor>>,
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
    /// the framing that the wire coder puts first.
    pub fn window_key<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        window_key(self.bare_windows, stored)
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
    /// Whether a restriction may never end.
    pub unbounded: bool,
    /// Whether the roots must go through [`Splittable::frame_root`] first. That is so for a custom
    /// Java window type, which the worker encodes without the framing that the wire coder puts first.
    pub bare_windows: bool,
}

impl Splittable {
    /// Turns a root with a bare window into an element of the input edge.
    ///
    /// `windows` are the stored windows of the bundle's input. `None` if the root is in none of them.
    pub fn frame_root<'a>(
        &self,
        root: &[u8],
        windows: impl IntoIterator<Item = &'a [u8]>,
    ) -> Option<Vec<u8>> {
        // A timestamp, and the number of windows, which is 1 as it was in the input.
        let (header, rest) = root.split_at_checked(size_of::<i64>() + size_of::<i32>())?;
        // A nested encoding is never the start of another, so only one window can match.
        windows.into_iter().find_map(|stored| {
            let pane_and_value = rest.strip_prefix(window_key(self.bare_windows, stored))?;
            Some([header, stored, pane_and_value].concat())
        })
    }
}

/// The DoFn with state or timers that is the only reader of a stage's source.
///
/// The stage's input is a KV. State keys and timers hold the key as it is stored, and timers hold the
/// window as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stateful {
    pub transform_id: String,
    pub step_name: String,
    pub timer_families: Vec<TimerFamily>,
    /// The index of the family to fire for each key as one of its windows expires.
    pub on_window_expiration: Option<usize>,
    /// Whether the worker, given several of a key's timers at once, skips those that an earlier
    /// callback changed and first fires those that it set earlier. Java's does.
    pub orders_timers: bool,
    /// In milliseconds.
    pub allowed_lateness: i64,
    /// The ids of the multimaps whose values the runner cannot count, as listing entries takes.
    pub(crate) unlistable_multimaps: Vec<String>,
    pub(crate) bare_windows: bool,
}

impl Stateful {
    /// The bytes of a window in the worker's state keys, given those that the input edge stores.
    pub fn window_key<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        window_key(self.bare_windows, stored)
    }
}

/// Timers that share a callback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimerFamily {
    pub id: String,
    /// False for processing time.
    pub event_time: bool,
}

fn window_key(is_bare: bool, stored: &[u8]) -> &[u8] {
    match is_bare {
        true => java::bare_window(stored).unwrap_or(stored),
        false => stored,
    }
}
