//! Makes the coders around each runner step agree, since the runner moves bytes without decoding them.

use std::collections::HashMap;

use beam_model_rs::urns::standard_coders::{BYTES, ITERABLE};
use beam_model_rs::urns::standard_p_transforms::primitives::FLATTEN;
use itertools::Itertools;

use crate::PlanError;
use crate::graph::{Graph, Role, Step};

/// Declares what Impulse and GroupByKey really emit, and has an SDK re-encode each input of a Flatten
/// or Reshuffle that differs from the output. Sorted steps stay sorted.
pub fn align(steps: Vec<Step>, graph: &mut Graph) -> Result<Vec<Step>, PlanError> {
    // The environment that last encoded each PCollection's elements.
    let mut encoders: HashMap<String, String> = HashMap::new();
    let readers = reader_environments(&steps);
    let mut result = Vec::with_capacity(steps.len());
    for mut step in steps {
        let mut export = None;
        match step.role {
            Role::Impulse => declare_impulse(&step, graph)?,
            Role::GroupByKey => {
                let readers = readers.get(step.output()).map_or(&[][..], Vec::as_slice);
                let encoder = encoders.get(step.input());
                export = declare_groups(&mut step, encoder, readers, graph)?;
            }
            Role::Flatten | Role::Reshuffle => {
                for (position, (tag, input)) in step.inputs.clone().into_iter().enumerate() {
                    if wire_format(&input, graph) != wire_format(step.output(), graph) {
                        let environment = reencoder(&step, encoders.get(&input), graph);
                        let name = format!("{}/Reencode{position}", step.name);
                        let output =
                            graph.add_collection(step.output(), graph.coder(step.output()));
                        result.push(reencode(name, &input, &output, &environment, graph));
                        encoders.insert(output.clone(), environment);
                        step.inputs.insert(tag, output);
                    }
                }
            }
            _ => {}
        }
        for step in [step].into_iter().chain(export) {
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
    }
    Ok(result)
}

/// The environments of each PCollection's readers, where they have one.
fn reader_environments(steps: &[Step]) -> HashMap<String, Vec<String>> {
    let readers = steps.iter().filter(|step| !step.environment.is_empty());
    readers
        .flat_map(|step| {
            step.dependencies()
                .map(|id| (id.clone(), step.environment.clone()))
        })
        .into_group_map()
}

fn wire_format(collection: &str, graph: &mut Graph) -> (String, String) {
    (
        graph.wire_coder(collection),
        graph.wire_window_coder(collection),
    )
}

fn declare_impulse(step: &Step, graph: &mut Graph) -> Result<(), PlanError> {
    graph.expect_global_window(step, step.output())?;
    let bytes = graph.coders.atom(BYTES);
    graph.set_coder(step.output(), bytes);
    Ok(())
}

/// Python infers the output's coder on its own, and it need not be made of the input's.
///
/// Another SDK may know only the coder that was declared. Then this returns the step that restores it.
fn declare_groups(
    step: &mut Step,
    encoder: Option<&String>,
    readers: &[String],
    graph: &mut Graph,
) -> Result<Option<Step>, PlanError> {
    if graph.wire_window_coder(step.input()) != graph.wire_window_coder(step.output()) {
        return Err(step.invalid("its input and output have different window coders"));
    }
    let [key, value] = graph.key_value(step, step.input())?;
    let grouped = graph.coders.grouped(&key, ITERABLE, &value);
    let output = step.output().to_owned();
    let exporter = encoder.filter(|encoder| {
        readers
            .iter()
            .any(|reader| !is_same_sdk(encoder, reader, graph))
            && !graph.coders.is_standard(&grouped)
            && graph.coders.is_standard(&graph.coder(&output))
    });
    let Some(exporter) = exporter else {
        graph.set_coder(&output, grouped);
        return Ok(None);
    };
    let groups = graph.add_collection(&output, grouped);
    step.outputs
        .values_mut()
        .for_each(|id| id.clone_from(&groups));
    Ok(Some(reencode(
        format!("{}/Reencode", step.name),
        &groups,
        &output,
        exporter,
        graph,
    )))
}

fn is_same_sdk(one: &str, other: &str, graph: &Graph) -> bool {
    let capabilities = |id| Some(&graph.components.environments.get(id)?.capabilities);
    capabilities(one) == capabilities(other)
}

/// Picks where to re-encode. Only the SDK that built the step is sure to know both coders; among its
/// environments, the producer's saves a trip through the store.
fn reencoder(step: &Step, producer: Option<&String>, graph: &Graph) -> String {
    let own = Some(&step.environment).filter(|id| !id.is_empty());
    let same_sdk =
        producer.filter(|producer| own.is_none_or(|own| is_same_sdk(own, producer, graph)));
    same_sdk
        .or(own)
        .unwrap_or(&graph.windowing(step.output()).environment_id)
        .clone()
}

/// A Flatten of one input, which every SDK runs as the identity.
pub fn reencode(
    name: String,
    input: &str,
    output: &str,
    environment: &str,
    graph: &mut Graph,
) -> Step {
    let mut step = graph.add_step(Role::Sdk, name, input, output);
    step.spec.urn = FLATTEN.to_owned();
    step.environment = environment.to_owned();
    step
}
