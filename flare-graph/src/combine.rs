//! Combiner lifting: combine within each bundle, so that only accumulators are shuffled.

use beam_model_rs::pipeline::{CombinePayload, PTransform, WindowingStrategy, output_time};
use beam_model_rs::urns::standard_coders::{ITERABLE, KV};
use beam_model_rs::urns::standard_p_transforms::combine_components::{
    COMBINE_GROUPED_VALUES, COMBINE_PER_KEY_CONVERT_TO_ACCUMULATORS as CONVERT,
    COMBINE_PER_KEY_EXTRACT_OUTPUTS as EXTRACT, COMBINE_PER_KEY_MERGE_ACCUMULATORS as MERGE,
    COMBINE_PER_KEY_PRECOMBINE as PRECOMBINE,
};
use beam_model_rs::urns::standard_p_transforms::primitives::GROUP_BY_KEY;

use crate::graph::{Graph, Role, Step};
use crate::leaves::check_collections;
use crate::{PlanError, java, triggers, windowing};

const CONVERT_NAME: &str = "ConvertToAccumulators";

/// Whether a primitive with this URN carries a `CombinePayload`.
pub fn has_payload(urn: &str) -> bool {
    [PRECOMBINE, CONVERT, MERGE, EXTRACT, COMBINE_GROUPED_VALUES].contains(&urn)
}

/// Validates the payload of a combine step, and notes the coder that it names.
pub fn accumulator_coder(step: &mut Step, graph: &mut Graph) -> Result<String, PlanError> {
    let id = step.payload::<CombinePayload>()?.accumulator_coder_id;
    graph
        .coders
        .check(&id)
        .map_err(|reason| step.invalid(reason))?;
    step.payload_coders.push(id.clone());
    Ok(id)
}

/// The lifted parts of a per-key combine, or `None` if its own subtransforms should run.
pub fn lift(
    mut whole: Step,
    transform: &PTransform,
    graph: &mut Graph,
) -> Result<Option<Vec<Step>>, PlanError> {
    let has_parts = !transform.subtransforms.is_empty();
    let is_plain =
        whole.inputs.len() == 1 && whole.outputs.len() == 1 && !whole.environment.is_empty();
    if has_parts && (!is_plain || is_lifted(transform, graph)) {
        return Ok(None);
    }
    if !is_plain {
        return Err(whole.invalid(
            "a combine without parts must have one input, one output and an environment",
        ));
    }
    check_collections(&whole, graph)?;
    let combine_fn = whole.payload::<CombinePayload>()?.combine_fn;
    if has_parts && combine_fn.is_some_and(|spec| java::needs_context(&spec)) {
        return Ok(None);
    }
    let (first_name, first_urn) = match can_precombine(graph.windowing(whole.input())) {
        true => ("Precombine", PRECOMBINE),
        false if has_parts => return Ok(None),
        false => (CONVERT_NAME, CONVERT),
    };

    let accumulator = accumulator_coder(&mut whole, graph)?;
    let (input, output) = (whole.input(), whole.output());
    let [key, _] = graph.key_value(&whole, input)?;
    let keyed_coder = graph.coders.compose(KV, &[&key, &accumulator]);
    let grouped_coder = graph.coders.grouped(&key, ITERABLE, &accumulator);
    let partial = graph.add_collection(input, keyed_coder.clone());
    let grouped = graph.add_collection(output, grouped_coder);
    let merged = graph.add_collection(output, keyed_coder);
    Ok(Some(vec![
        graph.part(&whole, first_name, first_urn, input, &partial),
        Step {
            role: Role::GroupByKey,
            ..graph.part(&whole, "Group", GROUP_BY_KEY, &partial, &grouped)
        },
        graph.part(&whole, "Merge", MERGE, &grouped, &merged),
        graph.part(&whole, "ExtractOutputs", EXTRACT, &merged, output),
    ]))
}

/// Undoes the lifting that Python did before it submitted, where that would change panes.
///
/// The original parts are gone by then, but one accumulator for each element comes to the same.
pub fn unlift(steps: &mut [Step], graph: &Graph) {
    for step in steps {
        if step.spec.urn == PRECOMBINE
            && !step.bounded
            && !can_precombine(graph.windowing(step.input()))
        {
            step.name = format!("{}/{CONVERT_NAME}", step.user_name());
            step.spec.urn = CONVERT.to_owned();
        }
    }
}

/// Python lifts before it submits, and keeps the combine's URN on the parent of the parts.
fn is_lifted(transform: &PTransform, graph: &Graph) -> bool {
    let parts = transform
        .subtransforms
        .iter()
        .filter_map(|id| graph.components.transforms.get(id));
    parts
        .filter_map(|part| part.spec.as_ref())
        .any(|spec| spec.urn == MERGE)
}

fn can_precombine(windowing: &WindowingStrategy) -> bool {
    // Before windows merge, each element has its own, so there would be nothing to combine.
    !windowing::needs_merge(windowing)
        // Java's and Go's precombines keep an arbitrary element's timestamp, or none.
        && !matches!(windowing.output_time(), output_time::Enum::EarliestInPane | output_time::Enum::LatestInPane)
        && !triggers::counts_elements(windowing)
}
