//! Finds the steps that may never finish. The SDKs mark the sources, but not all that follows them.

use beam_model_rs::pipeline::is_bounded;

use crate::graph::{Graph, Role, Step};

/// Marks sorted steps, and their outputs.
pub fn propagate(steps: &mut [Step], graph: &mut Graph) {
    steps.iter_mut().for_each(|step| mark(step, graph));
}

/// Marks a step whose producers are marked already.
pub fn mark(step: &mut Step, graph: &mut Graph) {
    step.bounded = !matches!(step.role, Role::TestStream(_))
        && step
            .dependencies()
            .chain(step.outputs.values())
            .all(|id| graph.is_bounded(id));
    for output in step.outputs.values().filter(|_| !step.bounded) {
        graph
            .collections
            .entry(output.clone())
            .and_modify(|it| it.set_is_bounded(is_bounded::Enum::Unbounded));
    }
}
