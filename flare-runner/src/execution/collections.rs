//! Where in the Element Store a job's data lives.

use std::collections::BTreeMap;

use flare_graph::{EdgeId, NodeId, NodeKind, Plan};
use flare_store::{CollectionId, CollectionSpec, Store, StoreError};

pub struct Collections {
    edges: Vec<CollectionId>,
    /// For a splittable stage, the parts of elements that were split or checkpointed. For a
    /// GroupByKey, the values that did not fit in their key's element.
    auxiliary: BTreeMap<NodeId, CollectionId>,
}

impl Collections {
    pub fn create(store: &Store, job_id: &str, plan: &Plan) -> Result<Self, StoreError> {
        let spec = |name: String, edge: EdgeId, keep| CollectionSpec {
            name,
            coder: plan.edges[edge.0].coder.value.to_string().into_bytes(),
            keep,
        };
        let edges = plan.edges.iter().enumerate();
        let mut specs: Vec<_> = edges
            .map(|(index, edge)| spec(edge.name.clone(), EdgeId(index), true))
            .collect();
        let mut owners = Vec::new();
        for (index, node) in plan.nodes.iter().enumerate() {
            let (role, keep) = match &node.kind {
                NodeKind::Worker(stage) if stage.splittable.is_some() => ("restrictions", false),
                NodeKind::GroupByKey(group) if group.pages_large_values => ("paged values", true),
                _ => continue,
            };
            specs.push(spec(
                format!("{} ({role})", node.name),
                node.inputs[0],
                keep,
            ));
            owners.push(NodeId(index));
        }
        let mut edges = store.create_collections(job_id, specs)?;
        let auxiliary = edges.split_off(plan.edges.len());
        Ok(Self {
            edges,
            auxiliary: owners.into_iter().zip(auxiliary).collect(),
        })
    }

    pub fn edge(&self, edge: EdgeId) -> CollectionId {
        self.edges[edge.0]
    }

    /// All that unbounded nodes write.
    pub fn unbounded(&self, plan: &Plan) -> impl Iterator<Item = CollectionId> {
        let nodes = plan.nodes.iter().enumerate();
        let unbounded = nodes.filter(|(_, node)| !node.bounded);
        unbounded.flat_map(|(index, node)| {
            let outputs = node.outputs.iter().map(|&edge| self.edge(edge));
            outputs.chain(self.auxiliary(NodeId(index)))
        })
    }

    pub fn auxiliary(&self, node: NodeId) -> Option<CollectionId> {
        self.auxiliary.get(&node).copied()
    }
}
