//! Walks the transform hierarchy, and turns what it finds into validated steps.

use std::collections::HashSet;

use beam_model_rs::pipeline::{PTransform, Pipeline};
use beam_model_rs::urns::standard_p_transforms::{composites, deprecated_primitives, primitives};
use beam_model_rs::urns::standard_requirements as requirement;

use crate::graph::{Graph, Role, Step, name_of};
use crate::{PlanError, combine, par_do, test_stream};

const KNOWN_REQUIREMENTS: [&str; 6] = [
    requirement::REQUIRES_BUNDLE_FINALIZATION,
    requirement::REQUIRES_ON_WINDOW_EXPIRATION,
    requirement::REQUIRES_SPLITTABLE_DOFN,
    requirement::REQUIRES_STABLE_INPUT,
    requirement::REQUIRES_STATEFUL_PROCESSING,
    requirement::REQUIRES_TIME_SORTED_INPUT,
];

/// What the SDKs put on a composite that has no URN of its own.
const PLAIN_COMPOSITES: [&str; 3] = [
    "",
    "beam:transform:generic_composite:v1",
    "beam:transform:pickled_python:v1",
];

enum Visit<'a> {
    Enter {
        id: &'a str,
        parent: Option<&'a str>,
    },
    Leave(&'a str),
}

/// The steps of a pipeline, with combines lifted and splittable DoFns expanded.
pub fn collect(pipeline: &Pipeline, graph: &mut Graph) -> Result<Vec<Step>, PlanError> {
    let transforms = &graph.components.transforms;
    if let Some(urn) = pipeline
        .requirements
        .iter()
        .find(|urn| !KNOWN_REQUIREMENTS.contains(&urn.as_str()))
    {
        return Err(PlanError::Unsupported {
            transform: None,
            feature: format!("the requirement {urn:?}"),
        });
    }
    if pipeline.root_transform_ids.is_empty() && !transforms.is_empty() {
        return Err(PlanError::Invalid {
            transform: None,
            reason: "none of its transforms is a root".to_owned(),
        });
    }

    let mut steps = Vec::new();
    let mut seen = HashSet::new();
    let mut ancestors = HashSet::new();
    let roots = pipeline.root_transform_ids.iter().rev();
    let mut pending: Vec<_> = roots.map(|id| Visit::Enter { id, parent: None }).collect();
    while let Some(visit) = pending.pop() {
        let (id, parent) = match visit {
            Visit::Enter { id, parent } => (id, parent),
            Visit::Leave(id) => {
                ancestors.remove(id);
                continue;
            }
        };
        let transform = transforms.get(id).ok_or_else(|| PlanError::Invalid {
            transform: parent.map(str::to_owned),
            reason: format!("its transform {id:?} does not exist"),
        })?;
        let name = name_of(id, transform);
        if ancestors.contains(id) {
            return Err(PlanError::invalid(name, "it contains itself"));
        }
        if !seen.insert(id) {
            continue;
        }
        if let Some(replacement) = translate(id, transform, graph)? {
            steps.extend(replacement);
        } else {
            ancestors.insert(id);
            pending.push(Visit::Leave(id));
            let parts = transform.subtransforms.iter().rev();
            pending.extend(parts.map(|id| Visit::Enter {
                id,
                parent: Some(name),
            }));
        }
    }

    // Side inputs read the input of Java's CreatePCollectionView, so its output is rarely wanted.
    let read: HashSet<_> = steps.iter().flat_map(Step::dependencies).cloned().collect();
    steps.retain(|step| {
        step.spec.urn != deprecated_primitives::CREATE_VIEW || read.contains(step.output())
    });
    Ok(steps)
}

/// The steps that stand for a transform, or `None` if its subtransforms do.
fn translate(
    id: &str,
    transform: &PTransform,
    graph: &mut Graph,
) -> Result<Option<Vec<Step>>, PlanError> {
    let mut step = Step::new(id, transform);
    let urn = transform.spec.as_ref().map_or("", |spec| &spec.urn);
    let is_leaf = transform.subtransforms.is_empty();
    step.role = match urn {
        primitives::IMPULSE => Role::Impulse,
        primitives::FLATTEN => Role::Flatten,
        primitives::GROUP_BY_KEY => Role::GroupByKey,
        composites::RESHUFFLE
        | composites::REDISTRIBUTE_BY_KEY
        | composites::REDISTRIBUTE_ARBITRARILY => Role::Reshuffle,
        primitives::TEST_STREAM => return test_stream::expand(&step, graph).map(Some),
        composites::COMBINE_PER_KEY => return combine::lift(step, transform, graph),
        _ if !is_leaf => return Ok(None),
        deprecated_primitives::CREATE_VIEW => Role::Flatten,
        deprecated_primitives::READ => {
            return Err(step.unsupported(
                "the deprecated Read primitive (the use_deprecated_read experiment)",
            ));
        }
        _ if par_do::has_payload(urn) => Role::Sdk,
        _ if does_nothing(&step) => return Ok(Some(Vec::new())),
        _ if PLAIN_COMPOSITES.contains(&urn) => {
            return Err(step.invalid("it has outputs, but nothing that computes them"));
        }
        _ if step.environment.is_empty() || step.inputs.len() != 1 => {
            return Err(step.unsupported(format!("the primitive {urn:?}")));
        }
        _ => Role::Sdk,
    };
    check_collections(&step, graph)?;
    if par_do::has_payload(urn) {
        return par_do::expand(step, graph).map(Some);
    }
    if combine::has_payload(urn) {
        combine::accumulator_coder(&mut step, graph)?;
    }
    check_arity(&step)?;
    Ok(Some(vec![step]))
}

/// Whether a leaf is an empty composite. An unknown sink has no outputs either, and must still run.
fn does_nothing(step: &Step) -> bool {
    if step.outputs.is_empty() {
        return step.inputs.is_empty() || PLAIN_COMPOSITES.contains(&step.spec.urn.as_str());
    }
    let inputs: HashSet<_> = step.inputs.values().collect();
    step.outputs.values().all(|output| inputs.contains(output))
}

/// Validates the inputs and outputs of a step that is fresh from the pipeline.
pub fn check_collections(step: &Step, graph: &mut Graph) -> Result<(), PlanError> {
    let mut collections = step.inputs.values().chain(step.outputs.values());
    collections
        .try_for_each(|id| graph.check(id))
        .map_err(|reason| step.invalid(reason))
}

/// Checks that a step has as many main inputs and outputs as its role calls for.
pub fn check_arity(step: &Step) -> Result<(), PlanError> {
    let (inputs, outputs) = (step.inputs.len(), step.outputs.len());
    let expected = match step.role {
        Role::Impulse | Role::TestStream(_) => (0, 1),
        Role::Flatten => (inputs, 1),
        Role::Reshuffle
        | Role::GroupByKey
        | Role::SideInputView
        | Role::SideInputGate
        | Role::SortByTime => (1, 1),
        Role::Sdk => (1, outputs),
    };
    if (inputs, outputs) == expected {
        return Ok(());
    }
    Err(step.invalid(format!(
        "it has {inputs} main input(s) and {outputs} output(s), not {} and {}",
        expected.0, expected.1
    )))
}
