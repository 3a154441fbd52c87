//! Adds the runner steps that make elements wait: for unbounded side inputs, or for earlier elements.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::boundedness;
use crate::graph::{Graph, Role, SideRead, Step};

/// Puts a view behind each unbounded side input, a gate ahead of each of its readers, and a sort
/// ahead of each step that wants one. Sorted steps stay sorted.
pub fn insert(steps: Vec<Step>, graph: &mut Graph) -> Vec<Step> {
    let side_inputs = steps.iter().flat_map(|step| &step.waits_for);
    let unbounded: HashSet<_> = side_inputs
        .filter(|id| !graph.is_bounded(id))
        .cloned()
        .collect();
    let mut views: HashMap<String, String> = HashMap::new();
    let mut result = Vec::with_capacity(steps.len());
    for mut step in steps {
        let gated_by = read_views(&mut step, &views);
        if !gated_by.is_empty() {
            let gate = Step {
                environment: step.environment.clone(),
                calls_worker: true,
                waits_for: gated_by
                    .iter()
                    .map(|read| read.collection.clone())
                    .collect(),
                gated_by,
                ..ahead_of(&mut step, Role::SideInputGate, "Gate", graph)
            };
            push(gate, &mut result, graph);
        }
        // After the gate, which lets windows through in any order.
        if step.is_time_sorted {
            push(
                ahead_of(&mut step, Role::SortByTime, "Sort", graph),
                &mut result,
                graph,
            );
        }
        let viewed = step
            .outputs
            .iter()
            .filter(|(_, id)| unbounded.contains(*id));
        let viewed = viewed
            .map(|(tag, id)| (format!("{}/View", step.output_name(tag)), id.clone()))
            .collect_vec();
        result.push(step);
        for (name, id) in viewed {
            let view = forward(Role::SideInputView, name, &id, graph);
            views.insert(id, view.output().to_owned());
            push(view, &mut result, graph);
        }
    }
    result
}

/// Points a step at the views of its unbounded side inputs, and returns those that need a gate.
fn read_views(step: &mut Step, views: &HashMap<String, String>) -> Vec<SideRead> {
    let view = |id: &String| views.get(id).unwrap_or(id).clone();
    let mut gated_by = std::mem::take(&mut step.gated_by);
    gated_by.retain(|read| views.contains_key(&read.collection));
    for read in step.side_inputs.iter_mut().chain(&mut gated_by) {
        read.collection = view(&read.collection);
    }
    step.waits_for = step.waits_for.iter().map(view).collect();
    gated_by
}

/// A runner step that takes over the main input of `step`, and feeds it.
fn ahead_of(step: &mut Step, role: Role, name: &str, graph: &mut Graph) -> Step {
    let ahead = forward(role, format!("{}/{name}", step.name), step.input(), graph);
    step.set_input(ahead.output());
    ahead
}

/// A runner step whose output is encoded as its input.
fn forward(role: Role, name: String, input: &str, graph: &mut Graph) -> Step {
    let output = graph.add_collection(input, graph.coder(input));
    graph.add_step(role, name, input, &output)
}

fn push(mut step: Step, steps: &mut Vec<Step>, graph: &mut Graph) {
    boundedness::mark(&mut step, graph);
    steps.push(step);
}
