//! What follows for a job and its nodes from the shape of the whole plan.

use flare_coders::Coder;
use flare_engine::Trigger;
use flare_graph::{NodeKind, Plan};

use super::windowing::strategy;

pub fn has_refreshing_global_side_input(plan: &Plan) -> bool {
    plan.nodes.iter().any(|node| {
        let NodeKind::SideInputView(windowing) = &node.kind else {
            return false;
        };
        let fires_only_at_the_end = matches!(
            strategy(windowing).trigger,
            Trigger::Default | Trigger::Never
        );
        plan.edges[node.outputs[0].0].coder.window == Coder::GlobalWindow && !fires_only_at_the_end
    })
}

/// For each node, whether it has timers or its main input comes from one that does.
pub fn follows_timers(plan: &Plan) -> Vec<bool> {
    let mut follows: Vec<bool> = Vec::new();
    for node in &plan.nodes {
        let has_timers = match &node.kind {
            NodeKind::Worker(stage) => stage
                .stateful
                .iter()
                .any(|dofn| !dofn.timer_families.is_empty()),
            _ => false,
        };
        let mut producers = node.inputs.iter().map(|input| plan.edges[input.0].producer);
        follows.push(has_timers || producers.any(|producer| follows[producer.0]));
    }
    follows
}

/// For each node, whether it lies on the way to one that can tell the order of a key's elements.
pub fn order_matters(plan: &Plan) -> Vec<bool> {
    let mut matters = vec![false; plan.nodes.len()];
    for (index, node) in plan.nodes.iter().enumerate().rev() {
        let notices_order = match &node.kind {
            NodeKind::Worker(stage) if stage.splittable.is_some() => {
                // The parts of a restriction are processed in no particular order.
                matters[index] = false;
                false
            }
            NodeKind::Worker(stage) => stage.stateful.is_some() || matters[index],
            NodeKind::GroupByKey(_) => !node.bounded,
            NodeKind::SideInputView(_) => true,
            _ => matters[index],
        };
        for input in node.inputs.iter().filter(|_| notices_order) {
            matters[plan.edges[input.0].producer.0] = true;
        }
    }
    matters
}
