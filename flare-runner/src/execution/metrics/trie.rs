//! Bounded tries: sets of paths, such as lineage, that shorten their paths to stay within a size.

use beam_model_rs::pipeline::{BoundedTrie, BoundedTrieNode as Node};

/// What the SDKs use, for a payload that names no bound.
const DEFAULT_BOUND: i32 = 100;
/// Protobuf readers refuse messages nested 100 deep, and each segment takes two levels.
const MAX_SEGMENTS: usize = 48;

#[derive(Clone, Debug, PartialEq)]
pub struct Trie {
    bound: i32,
    root: Node,
}

impl From<BoundedTrie> for Trie {
    fn from(proto: BoundedTrie) -> Self {
        let bound = if proto.bound > 0 {
            proto.bound
        } else {
            DEFAULT_BOUND
        };
        let root = proto.root.unwrap_or_else(|| path(proto.singleton));
        Self { bound, root }
    }
}

impl Trie {
    pub fn to_proto(&self) -> BoundedTrie {
        BoundedTrie {
            bound: self.bound,
            // Clients would read a bare root as one path with no segments.
            root: (self.root != Node::default()).then(|| self.root.clone()),
            singleton: Vec::new(),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.bound = self.bound.min(other.bound);
        merge(&mut self.root, &other.root);
        while paths(&self.root) > self.bound as usize {
            shorten(&mut self.root);
        }
    }
}

fn path(segments: Vec<String>) -> Node {
    let leaf = Node {
        truncated: segments.len() > MAX_SEGMENTS,
        ..Node::default()
    };
    let segments = segments.into_iter().take(MAX_SEGMENTS).rev();
    segments.fold(leaf, |child, segment| Node {
        truncated: false,
        children: [(segment, child)].into(),
    })
}

fn merge(node: &mut Node, other: &Node) {
    if node.truncated || other.truncated {
        return truncate(node);
    }
    for (segment, child) in &other.children {
        merge(node.children.entry(segment.clone()).or_default(), child);
    }
}

fn paths(node: &Node) -> usize {
    node.children.values().map(paths).sum::<usize>().max(1)
}

/// Follows the fullest branches down to a node whose children are single paths, and cuts there.
fn shorten(node: &mut Node) {
    match node.children.values_mut().max_by_key(|child| paths(child)) {
        Some(fullest) if paths(fullest) > 1 => shorten(fullest),
        _ => truncate(node),
    }
}

fn truncate(node: &mut Node) {
    node.truncated = true;
    node.children.clear();
}
