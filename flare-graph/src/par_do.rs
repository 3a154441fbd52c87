//! ParDo steps: their side inputs, the expansion of splittable DoFns, and Go's CoGroupByKey.

use std::collections::{HashMap, HashSet};

use beam_model_rs::pipeline::ParDoPayload;
use beam_model_rs::urns::standard_coders::{DOUBLE, KV};
use beam_model_rs::urns::standard_p_transforms::primitives::PAR_DO;
use beam_model_rs::urns::standard_p_transforms::splittable_par_do_components::{
    PAIR_WITH_RESTRICTION as PAIR, PROCESS_SIZED_ELEMENTS_AND_RESTRICTIONS as PROCESS,
    SPLIT_AND_SIZE_RESTRICTIONS as SPLIT, TRUNCATE_SIZED_RESTRICTION as TRUNCATE,
};
use beam_model_rs::urns::standard_side_input_types::{ITERABLE, MULTIMAP};

use crate::graph::{Graph, Role, SideRead, Step};
use crate::leaves::check_arity;
use crate::{PlanError, SideInputAccess, state};

/// The DoFn that ends Go's CoGroupByKey, by sorting each group's values into one stream per input.
const GO_COGBK_EXPAND: &str = "beam:go:transform:expand:v1";

/// Whether a primitive with this URN carries a `ParDoPayload`.
pub fn has_payload(urn: &str) -> bool {
    [PAR_DO, PAIR, SPLIT, TRUNCATE, PROCESS].contains(&urn)
}

/// Validates a ParDo, and returns it or, if it is splittable, its parts.
pub fn expand(mut step: Step, graph: &mut Graph) -> Result<Vec<Step>, PlanError> {
    let payload: ParDoPayload = step.payload()?;
    if payload.do_fn.is_none() {
        return Err(step.invalid("its payload has no DoFn"));
    }
    state::declare(&mut step, &payload, graph)?;
    for (tag, side_input) in payload.side_inputs {
        let access = match side_input.access_pattern.unwrap_or_default().urn.as_str() {
            ITERABLE => SideInputAccess::Iterable,
            MULTIMAP => SideInputAccess::Multimap,
            other => {
                return Err(step.unsupported(format!("the side input access pattern {other:?}")));
            }
        };
        let Some(collection) = step.inputs.remove(&tag) else {
            return Err(step.invalid(format!("its side input {tag:?} is not among its inputs")));
        };
        step.waits_for.insert(collection.clone());
        step.side_inputs.push(SideRead {
            tag,
            collection,
            access,
            window_mapping_fn: side_input.window_mapping_fn,
        });
    }
    step.gated_by.clone_from(&step.side_inputs);
    check_arity(&step)?;
    step.reads_stored = payload.requires_stable_input || step.is_sole_reader();

    let restriction = payload.restriction_coder_id;
    if restriction.is_empty() {
        return Ok(vec![step]);
    }
    graph
        .coders
        .check(&restriction)
        .map_err(|reason| step.invalid(reason))?;
    step.payload_coders.push(restriction.clone());
    Ok(match step.spec.urn.as_str() {
        PAR_DO => splittable_parts(&step, &restriction, graph),
        _ => vec![step],
    })
}

fn splittable_parts(whole: &Step, restriction: &str, graph: &mut Graph) -> Vec<Step> {
    let input = whole.input();
    let paired_coder = graph
        .coders
        .compose(KV, &[&graph.coder(input), restriction]);
    let size_coder = graph.coders.atom(DOUBLE);
    let sized_coder = graph.coders.compose(KV, &[&paired_coder, &size_coder]);
    let paired = graph.add_collection(input, paired_coder);
    let sized = graph.add_collection(input, sized_coder);
    vec![
        graph.part(whole, "PairWithRestriction", PAIR, input, &paired),
        graph.part(whole, "SplitAndSize", SPLIT, &paired, &sized),
        Step {
            outputs: whole.outputs.clone(),
            reads_stored: true,
            ..graph.part(whole, "Process", PROCESS, &sized, "")
        },
    ]
}

/// Reserves a transform for truncating the restrictions of each unbounded splittable step.
pub fn prepare_drain(steps: &mut [Step], graph: &mut Graph) {
    for step in steps
        .iter_mut()
        .filter(|step| step.is_splittable() && !step.bounded)
    {
        step.truncate_id = Some(graph.transform_ids.claim(&format!("{}/Truncate", step.id)));
    }
}

/// Gives each reader that cannot fuse with the end of Go's CoGroupByKey a copy that it can fuse with.
///
/// Go cannot encode that step's output, so it must never be stored. Sorted steps stay sorted.
pub fn keep_cogbk_with_readers(
    steps: Vec<Step>,
    graph: &mut Graph,
) -> Result<Vec<Step>, PlanError> {
    let mut expands: HashMap<String, Step> = HashMap::new();
    let mut result = Vec::with_capacity(steps.len());
    for mut step in steps {
        let starts_stage = step.reads_stored || !step.waits_for.is_empty();
        if let Some(expand) = expands
            .get(step.input())
            .filter(|_| step.role == Role::Sdk && starts_stage)
        {
            if step.is_stateful {
                return Err(step.unsupported("state or timers directly after Go's CoGroupByKey"));
            }
            let output = graph.add_collection(step.input(), graph.coder(step.input()));
            result.push(Step {
                waits_for: step.waits_for.clone(),
                gated_by: std::mem::take(&mut step.gated_by),
                ..graph.part(expand, "Copy", PAR_DO, expand.input(), &output)
            });
            step.set_input(&output);
            // Expanding is deterministic, so its output is as stable as the groups that it reads.
            step.reads_stored = step.is_splittable();
        }
        if is_cogbk_expand(&step) {
            expands.insert(step.output().to_owned(), step.clone());
        }
        result.push(step);
    }
    let read: HashSet<_> = result
        .iter()
        .flat_map(Step::dependencies)
        .cloned()
        .collect();
    result.retain(|step| !expands.contains_key(step.output()) || read.contains(step.output()));
    Ok(result)
}

fn is_cogbk_expand(step: &Step) -> bool {
    let do_fn = || step.payload::<ParDoPayload>().ok()?.do_fn;
    step.spec.urn == PAR_DO
        && step.side_inputs.is_empty()
        && do_fn().is_some_and(|spec| spec.urn == GO_COGBK_EXPAND)
}
