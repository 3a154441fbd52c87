//! Greedy fusion: groups steps into stages, each of which becomes a node.
//!
//! A stage's first step fixes all that the stage depends on: its main input and what it waits for.
//! Later steps join only if they need nothing more. So stages come out sorted and cannot form a
//! cycle, no work waits for a side input that it would not have waited for anyway, and a side input
//! is always produced by an earlier stage than its reader's.

use std::collections::HashMap;

use crate::graph::{Role, Step};

/// Workers call fused steps recursively, and Python allows 1,000 frames at several to a step.
const MAX_FUSED_DEPTH: usize = 100;

/// One runner step, or SDK steps that run together.
pub struct Stage<'a> {
    /// Never empty. Producers come first.
    pub steps: Vec<&'a Step>,
}

impl<'a> Stage<'a> {
    pub fn root(&self) -> &'a Step {
        self.steps[0]
    }
}

/// Where a step runs, and how many fused steps lead up to it.
#[derive(Clone, Copy)]
struct Place {
    stage: usize,
    depth: usize,
}

/// Fuses sorted steps.
pub fn fuse(steps: &[Step]) -> Vec<Stage<'_>> {
    let mut stages: Vec<Stage> = Vec::new();
    let mut producers: HashMap<&str, Place> = HashMap::new();
    let mut siblings = HashMap::new();
    for step in steps {
        let new_stage = stages.len();
        let place = match producers.get(step.input()) {
            Some(&Place { stage, depth })
                if depth < MAX_FUSED_DEPTH && can_follow(stages[stage].root(), step) =>
            {
                Place {
                    stage,
                    depth: depth + 1,
                }
            }
            _ if step.role != Role::Sdk || step.is_sole_reader() => Place {
                stage: new_stage,
                depth: 1,
            },
            _ => {
                let needs = (
                    step.input(),
                    &step.environment,
                    &step.waits_for,
                    step.bounded,
                );
                Place {
                    stage: *siblings.entry(needs).or_insert(new_stage),
                    depth: 1,
                }
            }
        };
        match stages.get_mut(place.stage) {
            Some(stage) => stage.steps.push(step),
            None => stages.push(Stage { steps: vec![step] }),
        }
        producers.extend(step.outputs.values().map(|output| (output.as_str(), place)));
    }
    stages
}

fn can_follow(root: &Step, step: &Step) -> bool {
    root.role == Role::Sdk
        && step.role == Role::Sdk
        && step.environment == root.environment
        && step.bounded == root.bounded
        && !step.reads_stored
        && step.waits_for.is_subset(&root.waits_for)
}
