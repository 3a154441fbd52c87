//! Sorts steps so that producers come first, and refuses graphs that have no such order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use itertools::Itertools;

use crate::PlanError;
use crate::graph::Step;

/// Ties go by name, so the order does not depend on proto ids.
pub fn sort(steps: Vec<Step>) -> Result<Vec<Step>, PlanError> {
    let upstream = upstream(&steps)?;
    let mut downstream = vec![Vec::new(); steps.len()];
    for (reader, producers) in upstream.iter().enumerate() {
        producers
            .iter()
            .for_each(|&producer| downstream[producer].push(reader));
    }

    let mut missing: Vec<_> = upstream.iter().map(Vec::len).collect();
    let by_name = |index: usize| Reverse((&steps[index].name, index));
    let mut ready: BinaryHeap<_> = missing
        .iter()
        .positions(|&count| count == 0)
        .map(by_name)
        .collect();
    let mut positions = vec![0; steps.len()];
    let mut sorted = 0;
    while let Some(Reverse((_, index))) = ready.pop() {
        positions[index] = sorted;
        sorted += 1;
        for &reader in &downstream[index] {
            missing[reader] -= 1;
            if missing[reader] == 0 {
                ready.push(by_name(reader));
            }
        }
    }

    // A step that is left may only be behind a cycle. Walking upstream from it ends up on one.
    let is_left = |index: &usize| missing[*index] > 0;
    let mut walk = std::iter::successors((0..steps.len()).find(is_left), |&index| {
        upstream[index].iter().copied().find(is_left)
    });
    let mut visited = HashSet::new();
    if let Some(index) = walk.find(|&index| !visited.insert(index)) {
        return Err(steps[index].invalid("it depends on its own output"));
    }
    let sorted = positions
        .into_iter()
        .zip(steps)
        .sorted_by_key(|(position, _)| *position);
    Ok(sorted.map(|(_, step)| step).collect())
}

/// For each step, the producer of each of its dependencies.
fn upstream(steps: &[Step]) -> Result<Vec<Vec<usize>>, PlanError> {
    let mut producers = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        for output in step.outputs.values() {
            if let Some(other) = producers.insert(output, index) {
                let other = steps[other].user_name();
                return Err(step.invalid(format!(
                    "its output {output:?} is also produced by {other:?}"
                )));
            }
        }
    }
    let producers_of = |step: &Step| {
        let producer = |input| {
            producers
                .get(input)
                .copied()
                .ok_or_else(|| step.invalid(format!("nothing produces its input {input:?}")))
        };
        step.dependencies().map(producer).collect()
    };
    steps.iter().map(producers_of).collect()
}
