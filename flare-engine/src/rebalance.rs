//! Decides when a running bundle should be asked to split.

use std::time::Duration;

/// Work that will be over sooner than this is not worth moving.
const MIN_REMAINING: Duration = Duration::from_millis(400);

/// A splittable DoFn can make any number of elements from one, so its bundles are bounded by
/// what they have put out.
const MAX_SPLITTABLE_OUTPUTS: u64 = 1_000_000;

/// How long an unbounded DoFn runs before its output is committed and its watermark is read.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(300);

/// Where a stage's bundles can be split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Splitting {
    BetweenElements,
    /// Inside an element too, by its splittable DoFn.
    Bounded,
    /// The same, and an element may never end by itself.
    Unbounded,
}

/// What a worker last said of a bundle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BundleProgress {
    /// The index of the element being processed.
    pub element: u64,
    /// How much of that element is done, if its splittable DoFn tells.
    pub element_fraction: Option<f64>,
    /// How many elements the splittable DoFn has put out in this bundle.
    pub splittable_outputs: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitReason {
    /// End the bundle as soon as possible.
    Checkpoint,
    /// Give half of what is left to an idle slot, if there is one.
    Share,
}

impl SplitReason {
    /// The part of its remaining work that the bundle keeps.
    pub fn fraction_kept(self) -> f64 {
        match self {
            Self::Checkpoint => 0.0,
            Self::Share => 0.5,
        }
    }
}

/// Watches one bundle.
#[derive(Debug)]
pub struct Rebalancer {
    splitting: Splitting,
    /// The first report since the bundle began or last split, and when it came.
    baseline: Option<(Duration, BundleProgress)>,
}

impl Rebalancer {
    pub fn new(splitting: Splitting) -> Self {
        Self {
            splitting,
            baseline: None,
        }
    }

    /// Takes a report made `elapsed` into a bundle of `elements`, and says whether a split is due.
    pub fn handle_progress(
        &mut self,
        elapsed: Duration,
        progress: BundleProgress,
        elements: u64,
    ) -> Option<SplitReason> {
        let overdue = self.splitting == Splitting::Unbounded && elapsed >= CHECKPOINT_INTERVAL;
        if overdue || progress.splittable_outputs >= MAX_SPLITTABLE_OUTPUTS {
            return Some(SplitReason::Checkpoint);
        }
        let (since, baseline) = *self.baseline.get_or_insert((elapsed, progress));
        let watched = elapsed.saturating_sub(since);
        let has_unstarted_elements = progress.element + 1 < elements;
        if watched.is_zero() || !(has_unstarted_elements || self.splitting == Splitting::Bounded) {
            return None;
        }

        let advanced = progress.position() - baseline.position();
        let worthwhile = if advanced > 0.0 {
            let remaining = (elements as f64 - progress.position()) / advanced;
            remaining * watched.as_secs_f64() >= MIN_REMAINING.as_secs_f64()
        } else {
            // Halving a restriction on which nothing is happening only repeats its start-up cost.
            has_unstarted_elements || progress.splittable_outputs > baseline.splittable_outputs
        };
        worthwhile.then_some(SplitReason::Share)
    }

    /// A split changes what the worker's figures are relative to.
    pub fn handle_split(&mut self) {
        self.baseline = None;
    }
}

impl BundleProgress {
    fn position(self) -> f64 {
        self.element as f64 + self.element_fraction.unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::SplitReason::{Checkpoint, Share};
    use super::*;

    /// Reports `(element, fraction, outputs)` every 100 ms and returns the last verdict.
    fn verdict(
        splittable: bool,
        elements: u64,
        reports: &[(u64, f64, u64)],
    ) -> Option<SplitReason> {
        let mut rebalancer = Rebalancer::new(match splittable {
            true => Splitting::Bounded,
            false => Splitting::BetweenElements,
        });
        let mut verdict = None;
        for (tick, &(element, fraction, splittable_outputs)) in (1..).zip(reports) {
            let progress = BundleProgress {
                element,
                element_fraction: splittable.then_some(fraction),
                splittable_outputs,
            };
            verdict =
                rebalancer.handle_progress(Duration::from_millis(100) * tick, progress, elements);
        }
        verdict
    }

    #[test]
    fn slow_work_is_shared_and_nearly_finished_work_is_not() {
        assert_eq!(verdict(true, 1, &[(0, 0.01, 1), (0, 0.02, 2)]), Some(Share));
        assert_eq!(verdict(true, 1, &[(0, 0.4, 1), (0, 0.8, 2)]), None);
        assert_eq!(
            verdict(false, 100, &[(1, 0.0, 0), (2, 0.0, 0)]),
            Some(Share)
        );
        assert_eq!(verdict(false, 100, &[(40, 0.0, 0), (80, 0.0, 0)]), None);
    }

    #[test]
    fn a_stalled_element_stays_whole_but_those_behind_it_move() {
        assert_eq!(verdict(true, 1, &[(0, 0.0, 0); 20]), None);
        assert_eq!(verdict(false, 1, &[(0, 0.0, 0); 20]), None);
        assert_eq!(verdict(false, 2, &[(0, 0.0, 0); 2]), Some(Share));
    }

    #[test]
    fn output_counts_as_progress_when_a_tracker_reports_none() {
        assert_eq!(verdict(true, 1, &[(0, 0.0, 5), (0, 0.0, 9)]), Some(Share));
    }

    #[test]
    fn an_unbounded_dofn_is_checkpointed_even_when_idle() {
        let mut rebalancer = Rebalancer::new(Splitting::Unbounded);
        let mut report =
            |elapsed| rebalancer.handle_progress(elapsed, BundleProgress::default(), 1);
        assert_eq!(report(CHECKPOINT_INTERVAL / 2), None);
        assert_eq!(report(CHECKPOINT_INTERVAL), Some(Checkpoint));
    }

    #[test]
    fn a_prolific_splittable_dofn_is_checkpointed() {
        let report = (0, 0.99, MAX_SPLITTABLE_OUTPUTS);
        assert_eq!(verdict(true, 1, &[report]), Some(Checkpoint));
    }
}
