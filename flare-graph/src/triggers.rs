//! Validates triggers, and tells which of them count elements.

use beam_model_rs::pipeline::timestamp_transform::TimestampTransform;
use beam_model_rs::pipeline::trigger::Trigger as Kind;
use beam_model_rs::pipeline::{Trigger, WindowingStrategy};

use crate::PlanError;
use crate::graph::Step;

/// Far deeper than real triggers nest.
const MAX_DEPTH: usize = 32;

/// Checks that the runner can follow the trigger of a step's input.
pub fn check(step: &Step, windowing: &WindowingStrategy) -> Result<(), PlanError> {
    for (trigger, depth) in walk(windowing) {
        if depth > MAX_DEPTH {
            return Err(step.unsupported(format!("triggers nested more than {MAX_DEPTH} deep")));
        }
        let is_complete = match &trigger.trigger {
            None => return Err(step.unsupported("an unknown kind of trigger")),
            Some(Kind::AfterAll(_) | Kind::AfterAny(_) | Kind::AfterEach(_) | Kind::Repeat(_)) => {
                !parts(trigger).is_empty()
            }
            Some(Kind::OrFinally(_)) => parts(trigger).len() == 2,
            Some(Kind::ElementCount(count)) => count.element_count > 0,
            Some(Kind::AfterProcessingTime(after)) => {
                after
                    .timestamp_transforms
                    .iter()
                    .all(|it| match it.timestamp_transform {
                        Some(TimestampTransform::Delay(_)) => true,
                        Some(TimestampTransform::AlignTo(align)) => align.period > 0,
                        None => false,
                    })
            }
            Some(_) => true,
        };
        if !is_complete {
            return Err(step.invalid("its trigger lacks a part, or has a count or period below 1"));
        }
    }
    Ok(())
}

/// Whether the trigger would see a difference between many elements and their one accumulator.
pub fn counts_elements(windowing: &WindowingStrategy) -> bool {
    walk(windowing).any(|(trigger, _)| {
        matches!(
            trigger.trigger,
            Some(Kind::ElementCount(_) | Kind::Always(_))
        )
    })
}

/// The trigger and all that it is made of, each with its depth.
fn walk(windowing: &WindowingStrategy) -> impl Iterator<Item = (&Trigger, usize)> {
    let mut pending: Vec<_> = windowing.trigger.iter().map(|root| (root, 1)).collect();
    std::iter::from_fn(move || {
        let (trigger, depth) = pending.pop()?;
        pending.extend(parts(trigger).into_iter().map(|part| (part, depth + 1)));
        Some((trigger, depth))
    })
}

fn parts(trigger: &Trigger) -> Vec<&Trigger> {
    let optional = match &trigger.trigger {
        Some(Kind::AfterAll(all)) => return all.subtriggers.iter().collect(),
        Some(Kind::AfterAny(any)) => return any.subtriggers.iter().collect(),
        Some(Kind::AfterEach(each)) => return each.subtriggers.iter().collect(),
        Some(Kind::AfterEndOfWindow(end)) => {
            [end.early_firings.as_deref(), end.late_firings.as_deref()]
        }
        Some(Kind::OrFinally(either)) => [either.main.as_deref(), either.finally.as_deref()],
        Some(Kind::Repeat(repeat)) => [repeat.subtrigger.as_deref(), None],
        _ => [None, None],
    };
    optional.into_iter().flatten().collect()
}
