//! Turns a Beam pipeline into FlareDB's executable graph.
//!
//! [`plan()`] validates the pipeline, rewrites it, and fuses its transforms into stages. It does no
//! I/O, and the same pipeline always gives the same [`Plan`]. [`Drawing`] shows a plan to people.

mod assemble;
mod boundedness;
mod calls;
mod coders;
mod combine;
mod descriptor;
mod drawing;
mod encoding;
mod environments;
mod error;
mod fusion;
mod graph;
mod java;
mod leaves;
mod names;
mod order;
mod par_do;
mod plan;
mod state;
mod test_stream;
mod triggers;
mod waiting;
mod windowing;

use beam_model_rs::pipeline::{Components, Pipeline};

pub use drawing::Drawing;
pub use error::PlanError;
pub use java::multimap_value_coder;
pub use plan::{
    Edge, EdgeId, GatedSide, GroupByKey, Merging, Node, NodeId, NodeKind, Plan, SideInput,
    SideInputAccess, SideInputGate, Splittable, Stateful, TestEvent, TestStream, TimerFamily,
    WindowMapping, Windowing, WorkerStage,
};

/// Plans a pipeline, or says which transform is malformed or needs a feature that FlareDB lacks.
pub fn plan(pipeline: &Pipeline) -> Result<Plan, PlanError> {
    let no_components = Components::default();
    let mut graph = graph::Graph::new(pipeline.components.as_ref().unwrap_or(&no_components));

    let steps = leaves::collect(pipeline, &mut graph)?;
    let steps = order::sort(steps)?;
    let steps = par_do::keep_cogbk_with_readers(steps, &mut graph)?;
    let mut steps = encoding::align(steps, &mut graph)?;
    boundedness::propagate(&mut steps, &mut graph);
    combine::unlift(&mut steps, &graph);
    par_do::prepare_drain(&mut steps, &mut graph);
    let mut steps = waiting::insert(steps, &mut graph);
    windowing::trace_merging(&mut steps, &graph)?;
    for step in steps.iter_mut().filter(|step| step.is_stateful) {
        state::frame(step, &mut graph)?;
    }
    let environments = environments::merge(&mut steps, &graph)?;
    assemble::assemble(&fusion::fuse(&steps), environments, &mut graph)
}
