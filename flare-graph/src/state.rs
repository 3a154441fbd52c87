//! DoFns with state or timers.
//!
//! The runner reads timers, whose keys and windows must match those of stored elements byte for byte,
//! and it splits ordered lists into entries. Other state is opaque to it, and keeps its coders.

use beam_model_rs::pipeline::state_spec::Spec;
use beam_model_rs::pipeline::{ParDoPayload, time_domain};
use beam_model_rs::urns::standard_coders::{LENGTH_PREFIX, TIMER};
use beam_model_rs::urns::standard_user_state_types::{BAG, MULTIMAP, ORDERED_LIST};
use prost::Message;

use crate::graph::{Graph, Step};
use crate::{PlanError, Stateful, TimerFamily, java, windowing};

/// Validates the state that a ParDo declares, and notes the coders that it names.
pub fn declare(
    step: &mut Step,
    payload: &ParDoPayload,
    graph: &mut Graph,
) -> Result<(), PlanError> {
    step.is_time_sorted = payload.requires_time_sorted_input;
    // Order means nothing unless one bundle at a time has the key.
    step.is_stateful = step.is_time_sorted
        || !payload.state_specs.is_empty()
        || !payload.timer_family_specs.is_empty();
    if step.is_stateful && (step.is_splittable() || !payload.restriction_coder_id.is_empty()) {
        return Err(
            step.invalid("a splittable DoFn cannot have state, timers or time-sorted input")
        );
    }
    for state in payload.state_specs.values() {
        let mut protocol = state.protocol.iter().map(|spec| spec.urn.as_str());
        if let Some(urn) = protocol.find(|urn| ![BAG, MULTIMAP, ORDERED_LIST].contains(urn)) {
            return Err(step.unsupported(format!("the state protocol {urn:?}")));
        }
        for id in state.spec.iter().flat_map(coders) {
            graph
                .coders
                .check(id)
                .map_err(|reason| step.invalid(reason))?;
            step.payload_coders.push(id.clone());
        }
    }
    Ok(())
}

fn coders(state: &Spec) -> Vec<&String> {
    match state {
        Spec::ReadModifyWriteSpec(value) => vec![&value.coder_id],
        Spec::BagSpec(bag) => vec![&bag.element_coder_id],
        Spec::CombiningSpec(combining) => vec![&combining.accumulator_coder_id],
        Spec::MapSpec(map) => vec![&map.key_coder_id, &map.value_coder_id],
        Spec::SetSpec(set) => vec![&set.element_coder_id],
        Spec::OrderedListSpec(list) => vec![&list.element_coder_id],
        Spec::MultimapSpec(map) => vec![&map.key_coder_id, &map.value_coder_id],
    }
}

/// Gives a stateful step the coders that the runner can frame. Its input's coder must be final.
pub fn frame(step: &mut Step, graph: &mut Graph) -> Result<(), PlanError> {
    let [key, _] = graph.key_value(step, step.input())?;
    let parts = [
        graph.coders.wire(&key),
        graph.wire_window_coder(step.input()),
    ];
    let mut payload: ParDoPayload = step.payload()?;
    for family in payload.timer_family_specs.values_mut() {
        family.timer_family_coder_id = graph.coders.compose(TIMER, &parts);
        step.payload_coders
            .push(family.timer_family_coder_id.clone());
    }
    // The protocol wants a length on each entry. Java and Python add one and ignore this coder; Go
    // uses it as it is.
    for state in payload.state_specs.values_mut() {
        if let Some(Spec::OrderedListSpec(list)) = &mut state.spec {
            list.element_coder_id = graph
                .coders
                .compose(LENGTH_PREFIX, &[&list.element_coder_id]);
            step.payload_coders.push(list.element_coder_id.clone());
        }
    }
    step.spec.payload = payload.encode_to_vec().into();
    Ok(())
}

/// What the executor needs to know of a stateful step.
pub fn describe(step: &Step, graph: &Graph) -> Result<Stateful, PlanError> {
    let payload: ParDoPayload = step.payload()?;
    let mut timer_families = Vec::new();
    for (id, family) in &payload.timer_family_specs {
        let event_time = match family.time_domain() {
            time_domain::Enum::EventTime => true,
            time_domain::Enum::ProcessingTime => false,
            time_domain::Enum::Unspecified => {
                return Err(step.invalid(format!("its timer {id:?} has no known time domain")));
            }
        };
        timer_families.push(TimerFamily {
            id: id.clone(),
            event_time,
        });
    }
    let on_window_expiration = match payload.on_window_expiration_timer_family_spec.as_str() {
        "" => None,
        id => Some(
            timer_families
                .iter()
                .position(|family| family.id == id)
                .ok_or_else(|| {
                    step.invalid(format!("its window expiration timer {id:?} does not exist"))
                })?,
        ),
    };
    Ok(Stateful {
        transform_id: step.id.clone(),
        step_name: step.name.clone(),
        timer_families,
        on_window_expiration,
        orders_timers: payload
            .do_fn
            .as_ref()
            .is_some_and(|dofn| dofn.urn == java::DO_FN),
        allowed_lateness: windowing::allowed_lateness(step, graph)?,
        unlistable_multimaps: unlistable_multimaps(&payload, graph),
        bare_windows: graph.has_java_window_type(step.input()),
    })
}

fn unlistable_multimaps(payload: &ParDoPayload, graph: &Graph) -> Vec<String> {
    let states = payload.state_specs.iter();
    let unlistable = states.filter(|(_, state)| {
        let Some(Spec::MultimapSpec(map)) = &state.spec else {
            return false;
        };
        let coders = graph.coders.closure(vec![map.value_coder_id.clone()]);
        java::multimap_value_coder(&map.value_coder_id, coders).is_none()
    });
    unlistable.map(|(id, _)| id.clone()).collect()
}
