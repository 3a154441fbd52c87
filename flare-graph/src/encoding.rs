//! Makes the coders around each runner step agree, since the runner moves bytes without decoding them.

use std::collections::{BTreeMap, HashMap};

use beam_model_rs::pipeline::{FunctionSpec, PTransform};
use beam_model_rs::urns::standard_coders::{BYTES, GLOBAL_WINDOW, ITERABLE};
use beam_model_rs::urns::standard_p_transforms::primitives::FLATTEN;

use crate::PlanError;
use crate::graph::{Graph, Role, Step};

/// Declares what Impulse and GroupByKey really emit, and has an SDK re-encode each input of a Flatten
/// or Reshuffle that differs from the output. Sorted steps stay sorted.
pub fn align(steps: Vec<Step>, graph: &mut Graph) -> Result<Vec<Step>, PlanError> {
    // The environment that last encoded each PCollection's elements.
    let mut encoders: HashMap<String, String> = HashMap::new();
    let mut result = Vec::with_capacity(steps.len());
    for mut step in steps {
        match step.role {
            Role::Impulse => declare_impulse(&step, graph)?,
            Role::GroupByKey => declare_groups(&step, graph)?,
            Role::Flatten | Role::Reshuffle => {
                for (position, (tag, input)) in step.inputs.clone().into_iter().enumerate() {
                    if wire_format(&input, graph) != wire_format(step.output(), graph) {
                        let environment = reencoder(&step, encoders.get(&input), graph);
                        let reencode = reencode(&step, position, input, environment.clone(), graph);
                        encoders.insert(reencode.output().to_owned(), environment);
                        step.inputs.insert(tag, reencode.output().to_owned());
                        result.push(reencode);
                    }
                }
            }
            Role::Sdk => {}
        }
        let encoder = match step.role {
            Role::Sdk => Some(step.environment.clone()),
            _ => encoders.get(step.input()).cloned(),
        };
        encoders.extend(
            step.outputs
                .values()
                .filter_map(|output| Some((output.clone(), encoder.clone()?))),
        );
        result.push(step);
    }
    Ok(result)
}

fn wire_format(collection: &str, graph: &mut Graph) -> (String, String) {
    (
        graph.wire_coder(collection),
        graph.wire_window_coder(collection),
    )
}

fn declare_impulse(step: &Step, graph: &mut Graph) -> Result<(), PlanError> {
    if graph
        .coders
        .urn(&graph.windowing(step.output()).window_coder_id)
        != GLOBAL_WINDOW
    {
        return Err(step.invalid("its output is not in the global window"));
    }
    let bytes = graph.coders.atom(BYTES);
    graph.set_coder(step.output(), bytes);
    Ok(())
}

/// Python infers the output's coder on its own, and it need not be made of the input's.
fn declare_groups(step: &Step, graph: &mut Graph) -> Result<(), PlanError> {
    if graph.wire_window_coder(step.input()) != graph.wire_window_coder(step.output()) {
        return Err(step.invalid("its input and output have different window coders"));
    }
    let [key, value] = graph.key_value(step, step.input())?;
    let grouped = graph.coders.grouped(&key, ITERABLE, &value);
    graph.set_coder(step.output(), grouped);
    Ok(())
}

/// Picks where to re-encode. Only the SDK that built the step is sure to know both coders; among its
/// environments, the producer's saves a trip through the store.
fn reencoder(step: &Step, producer: Option<&String>, graph: &Graph) -> String {
    let capabilities = |id: &String| Some(&graph.components.environments.get(id)?.capabilities);
    let own = Some(&step.environment).filter(|id| !id.is_empty());
    let same_sdk = producer
        .filter(|producer| own.is_none_or(|own| capabilities(own) == capabilities(producer)));
    same_sdk
        .or(own)
        .unwrap_or(&graph.windowing(step.output()).environment_id)
        .clone()
}

/// A Flatten of one input, which every SDK runs as the identity.
fn reencode(
    step: &Step,
    position: usize,
    input: String,
    environment_id: String,
    graph: &mut Graph,
) -> Step {
    let output = graph.add_collection(step.output(), graph.coder(step.output()));
    let transform = PTransform {
        unique_name: format!("{}/Reencode{position}", step.name),
        spec: Some(FunctionSpec {
            urn: FLATTEN.to_owned(),
            ..Default::default()
        }),
        inputs: BTreeMap::from([("in".to_owned(), input)]),
        outputs: BTreeMap::from([("out".to_owned(), output)]),
        environment_id,
        ..Default::default()
    };
    Step::new(&graph.transform_ids.claim("flare_reencode"), &transform)
}
