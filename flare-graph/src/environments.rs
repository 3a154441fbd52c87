//! Merges environments that one worker can serve, so that their steps fuse and fewer workers start.

use std::collections::{BTreeMap, HashMap};

use beam_model_rs::pipeline::Environment;
use beam_model_rs::urns::standard_resource_hints::{CPU_COUNT, MIN_RAM_BYTES};
use prost::Message;

use crate::PlanError;
use crate::graph::{Graph, Role, Step};

/// Hints that ask for at least some amount, so that the largest satisfies them all.
const MINIMUM_HINTS: [&str; 2] = [MIN_RAM_BYTES, CPU_COUNT];

/// Points each step that needs a worker at its merged environment, and returns those by id.
pub fn merge(
    steps: &mut [Step],
    graph: &Graph,
) -> Result<BTreeMap<String, Environment>, PlanError> {
    let mut merged = BTreeMap::new();
    let mut by_identity = HashMap::new();
    let mut renamed: HashMap<String, String> = HashMap::new();
    for step in steps
        .iter_mut()
        .filter(|step| step.role == Role::Sdk || step.calls_worker)
    {
        let id = &step.environment;
        if !renamed.contains_key(id) {
            let environment =
                graph
                    .components
                    .environments
                    .get(id)
                    .ok_or_else(|| match id.as_str() {
                        "" => step.invalid("it has no environment"),
                        _ => step.invalid(format!("environment {id:?} does not exist")),
                    })?;
            let first = by_identity
                .entry(identity(environment))
                .or_insert_with(|| id.clone());
            raise_minimums(
                merged
                    .entry(first.clone())
                    .or_insert_with(|| environment.clone()),
                environment,
            );
            renamed.insert(id.clone(), first.clone());
        }
        step.environment = renamed[id].clone();
    }
    Ok(merged)
}

/// What two environments must have in common to be merged.
fn identity(environment: &Environment) -> Vec<u8> {
    let mut identity = environment.clone();
    identity.display_data.clear();
    identity.capabilities.sort();
    identity
        .resource_hints
        .retain(|hint, _| minimum(environment, hint).is_none());
    identity.encode_to_vec()
}

fn raise_minimums(merged: &mut Environment, other: &Environment) {
    for hint in MINIMUM_HINTS {
        if minimum(other, hint) > minimum(merged, hint) {
            merged
                .resource_hints
                .insert(hint.to_owned(), other.resource_hints[hint].clone());
        }
    }
}

fn minimum(environment: &Environment, hint: &str) -> Option<u64> {
    let value = environment
        .resource_hints
        .get(hint)
        .filter(|_| MINIMUM_HINTS.contains(&hint))?;
    str::from_utf8(value).ok()?.parse().ok()
}
