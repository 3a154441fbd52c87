//! Shows a plan to people, as text, DOT or SVG.

mod dot;
mod layout;
mod svg;

use beam_model_rs::pipeline::output_time::Enum as OutputTime;
use flare_coders::Coder;
use itertools::Itertools;

use crate::windowing::default_trigger;
use crate::{Edge, Merging, Node, NodeKind, Plan, SideInputAccess, WindowMapping, Windowing};

/// The most characters in a line of a picture.
const LINE_LIMIT: usize = 72;
/// The most fused steps that a picture lists in one node.
const STEP_LIMIT: usize = 30;

/// A plan reduced to what people see of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Drawing {
    nodes: Vec<DrawnNode>,
    edges: Vec<DrawnEdge>,
}

#[derive(Clone, Debug, PartialEq)]
struct DrawnNode {
    is_worker: bool,
    title: String,
    /// A worker node's fused steps, or a runner node's name.
    steps: Vec<String>,
    reads: Vec<Read>,
    writes: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Read {
    edge: usize,
    /// `None` for a main input.
    side: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
struct DrawnEdge {
    name: String,
    coder: String,
    count: Option<String>,
}

impl Drawing {
    /// `counts` holds the number of elements in each edge, where it is known. It may be short.
    pub fn new(plan: &Plan, counts: &[Option<u64>]) -> Self {
        let count = |index: usize| counts.get(index).copied().flatten();
        Self {
            nodes: plan
                .nodes
                .iter()
                .map(|node| DrawnNode::new(node, plan))
                .collect(),
            edges: plan
                .edges
                .iter()
                .enumerate()
                .map(|(index, edge)| DrawnEdge::new(edge, count(index)))
                .collect(),
        }
    }

    /// Each node in order, with what it reads, runs and writes. Nothing is shortened.
    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for node in &self.nodes {
            lines.push(node.title.clone());
            for read in &node.reads {
                let name = &self.edges[read.edge].name;
                lines.push(match read.side {
                    None => format!("  in    {name}"),
                    Some(access) => format!("  side  {name} ({access})"),
                });
            }
            lines.extend(node.steps.iter().map(|step| format!("  step  {step}")));
            for edge in node.writes.iter().map(|&edge| &self.edges[edge]) {
                let contents = [&edge.coder].into_iter().chain(&edge.count).join(", ");
                lines.push(format!("  out   {}: {contents}", edge.name));
            }
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// Source for Graphviz.
    pub fn dot(&self) -> String {
        dot::Dot(self).to_string()
    }

    /// A picture that needs no other file or program.
    pub fn svg(&self) -> String {
        svg::Svg(self).to_string()
    }
}

impl DrawnNode {
    fn new(node: &Node, plan: &Plan) -> Self {
        let steps = match &node.kind {
            NodeKind::Worker(stage) => stage.steps.as_slice(),
            _ => std::slice::from_ref(&node.name),
        };
        let main = node.inputs.iter().map(|edge| Read {
            edge: edge.0,
            side: None,
        });
        let side = node.side_inputs().iter().map(|input| Read {
            edge: input.edge.0,
            side: Some(match input.access {
                SideInputAccess::Iterable => "iterable",
                SideInputAccess::Multimap => "multimap",
            }),
        });
        let gated = match &node.kind {
            NodeKind::SideInputGate(gate) => gate.sides.as_slice(),
            _ => &[],
        };
        let awaited = gated.iter().map(|side| Read {
            edge: side.view.0,
            side: Some(match side.mapping {
                WindowMapping::Global => "global window",
                WindowMapping::Worker(_) => "mapped windows",
            }),
        });
        Self {
            is_worker: matches!(node.kind, NodeKind::Worker(_)),
            title: printable(&title(node, plan)),
            steps: steps.iter().map(|step| printable(step)).collect(),
            reads: main.chain(side.chain(awaited).unique()).collect(),
            writes: node.outputs.iter().map(|edge| edge.0).collect(),
        }
    }

    /// The node's text in a picture, title first.
    fn label(&self) -> Vec<String> {
        let shown = [&self.title]
            .into_iter()
            .chain(self.steps.iter().take(STEP_LIMIT));
        let hidden = self.steps.len().saturating_sub(STEP_LIMIT);
        shown
            .map(|line| shorten(line))
            .chain((hidden > 0).then(|| format!("… and {hidden} more")))
            .collect()
    }
}

impl DrawnEdge {
    fn new(edge: &Edge, count: Option<u64>) -> Self {
        let coder = match innermost(&edge.coder.window) {
            Coder::GlobalWindow => edge.coder.value.to_string(),
            window => format!("{} in {window}", edge.coder.value),
        };
        Self {
            name: printable(&edge.name),
            coder: printable(&coder),
            count: count.map(elements),
        }
    }

    /// The edge's text in a picture, name first.
    fn label(&self) -> Vec<String> {
        [&self.name, &self.coder]
            .into_iter()
            .chain(&self.count)
            .map(|line| shorten(line))
            .collect()
    }
}

/// A window coder without the second timestamp that frames a Java window type.
fn innermost(window: &Coder) -> &Coder {
    if let Coder::CustomWindow(framed) = window
        && let Coder::LengthPrefix(nested) = &**framed
        && let Coder::CustomWindow(_) = **nested
    {
        return nested;
    }
    window
}

fn title(node: &Node, plan: &Plan) -> String {
    let (name, mut details) = match &node.kind {
        NodeKind::Impulse => ("Impulse", vec![]),
        NodeKind::Flatten => ("Flatten", vec![]),
        NodeKind::Reshuffle => ("Reshuffle", vec![]),
        NodeKind::GroupByKey(grouping) => ("GroupByKey", window_details(&grouping.windowing)),
        NodeKind::TestStream(_) => ("TestStream", vec![]),
        NodeKind::SideInputView(windowing) => ("SideInputView", window_details(windowing)),
        NodeKind::SideInputGate(_) => ("SideInputGate", vec![]),
        NodeKind::SortByTime { .. } => ("SortByTime", vec![]),
        NodeKind::Worker(stage) => {
            let details = vec![
                // An environment's id is only good for telling it from another.
                (plan.environments.len() > 1).then_some(stage.environment_id.as_str()),
                stage.splittable.as_ref().map(|_| "splittable"),
                stage.stateful.as_ref().map(|_| "stateful"),
            ];
            ("Worker", details)
        }
    };
    details.push((!node.bounded).then_some("unbounded"));
    match details.into_iter().flatten().join(", ").as_str() {
        "" => name.to_owned(),
        details => format!("{name} ({details})"),
    }
}

fn window_details(windowing: &Windowing) -> Vec<Option<&'static str>> {
    let merging = match windowing.merging {
        Merging::Never => None,
        Merging::Sessions => Some("sessions"),
        Merging::Custom(_) => Some("custom merging"),
    };
    let is_triggered = windowing.strategy.trigger != Some(default_trigger());
    let output_time = match windowing.strategy.output_time() {
        OutputTime::EndOfWindow | OutputTime::Unspecified => None,
        OutputTime::EarliestInPane => Some("earliest timestamp"),
        OutputTime::LatestInPane => Some("latest timestamp"),
    };
    vec![merging, is_triggered.then_some("triggered"), output_time]
}

fn elements(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .join(",");
    format!("{groups} element{}", if count == 1 { "" } else { "s" })
}

/// Spells out the characters that would break a line, drive a terminal or make XML ill-formed.
fn printable(text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            result.extend(c.escape_default());
        } else {
            result.push(c);
        }
    }
    result
}

/// Drops the middle of a long line. Both ends of a transform's name say more than its middle.
fn shorten(line: &str) -> String {
    let length = line.chars().count();
    if length <= LINE_LIMIT {
        return line.to_owned();
    }
    let head = line.chars().take(LINE_LIMIT / 2 - 1);
    head.chain(['…'])
        .chain(line.chars().skip(length - LINE_LIMIT / 2))
        .collect()
}

/// The colours of one kind of shape.
#[derive(Clone, Copy)]
struct Colours {
    fill: &'static str,
    stroke: &'static str,
}

const WORKER: Colours = Colours {
    fill: "#e3effd",
    stroke: "#2f6fbd",
};
const RUNNER: Colours = Colours {
    fill: "#ffe9d2",
    stroke: "#c8651b",
};
const COLLECTION: Colours = Colours {
    fill: "#f6f7f8",
    stroke: "#a4abb3",
};
const MAIN_LINK: &str = "#57606a";
const SIDE_LINK: &str = "#8250df";
