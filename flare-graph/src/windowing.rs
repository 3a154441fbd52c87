//! Decides how each step that groups by window merges its windows, and who does it.

use std::collections::{HashMap, HashSet};

use beam_model_rs::pipeline::{Trigger, WindowingStrategy, merge_status, trigger};
use beam_model_rs::urns::session_windows_payload::PROPERTIES as SESSIONS;
use beam_model_rs::urns::standard_coders::INTERVAL_WINDOW;
use beam_model_rs::urns::standard_p_transforms::primitives::ASSIGN_WINDOWS;

use crate::graph::{Graph, Role, Step};
use crate::{Merging, NodeId, PlanError, Windowing, calls, triggers};

/// Follows merging windows through sorted steps. Refuses state in those that are yet to merge, and
/// gives each step that merges custom windows an environment that can.
pub fn trace_merging(steps: &mut [Step], graph: &Graph) -> Result<(), PlanError> {
    // A strategy's own environment may be another SDK's, but the one that assigned the windows has
    // run their function.
    let mut assigners: HashMap<String, String> = HashMap::new();
    // Python and Go go on saying that windows need merging after a GroupByKey has merged them.
    let mut merged: HashSet<String> = HashSet::new();
    for step in steps {
        let assigns = step.spec.urn == ASSIGN_WINDOWS;
        let assigner = match assigns {
            true => Some(step.environment.clone()),
            false => step
                .inputs
                .values()
                .find_map(|id| assigners.get(id))
                .cloned(),
        };
        let has_merged_input = step.inputs.values().all(|id| merged.contains(id));
        if step.is_stateful && needs_merge(graph.windowing(step.input())) && !has_merged_input {
            return Err(step.unsupported("state or timers in merging windows"));
        }
        if matches!(step.role, Role::GroupByKey | Role::SideInputView) {
            let strategy = graph.windowing(step.input());
            step.calls_worker = needs_merge(strategy) && !is_sessions(strategy);
            step.environment
                .clone_from(assigner.as_ref().unwrap_or(&strategy.environment_id));
        }
        let is_merged = step.role == Role::GroupByKey || (has_merged_input && !assigns);
        for output in step.outputs.values() {
            assigners.extend(
                assigner
                    .clone()
                    .map(|environment| (output.clone(), environment)),
            );
            if is_merged && needs_merge(graph.windowing(output)) {
                merged.insert(output.clone());
            }
        }
    }
    Ok(())
}

/// How a GroupByKey or a side input's view treats the windows of its input.
pub fn of(node: NodeId, step: &Step, graph: &mut Graph) -> Result<Windowing, PlanError> {
    let strategy = graph.windowing(step.input());
    triggers::check(step, strategy)?;
    allowed_lateness(step, graph)?;
    let merging = if step.calls_worker {
        Merging::Custom(calls::merge_windows(node, step, graph)?.into())
    } else if !needs_merge(strategy) {
        Merging::Never
    } else if graph.coders.urn(&strategy.window_coder_id) == INTERVAL_WINDOW {
        Merging::Sessions
    } else {
        return Err(step.invalid("its sessions are not interval windows"));
    };
    let mut strategy = strategy.clone();
    strategy.trigger.get_or_insert_with(default_trigger);
    Ok(Windowing { strategy, merging })
}

/// How long after its end a window of the step's input takes elements, in milliseconds.
pub fn allowed_lateness(step: &Step, graph: &Graph) -> Result<i64, PlanError> {
    match graph.windowing(step.input()).allowed_lateness {
        ..0 => Err(step.invalid("its allowed lateness is negative")),
        lateness => Ok(lateness),
    }
}

pub fn default_trigger() -> Trigger {
    Trigger {
        trigger: Some(trigger::Trigger::Default(trigger::Default {})),
    }
}

pub fn needs_merge(strategy: &WindowingStrategy) -> bool {
    strategy.merge_status() == merge_status::Enum::NeedsMerge
}

fn is_sessions(strategy: &WindowingStrategy) -> bool {
    strategy
        .window_fn
        .as_ref()
        .is_some_and(|spec| spec.urn == SESSIONS)
}
