//! Follows a running bundle's progress, and splits it when the engine says so.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use beam_model_rs::fn_execution::ProcessBundleSplitResponse;
use flare_engine::{
    Assignment, BundleProgress, Rebalancer, Residual, SplitReason, Splitting, Timestamp,
};
use flare_fnapi::{BundleControl, WorkerError};
use flare_store::CollectionId;
use tokio_util::sync::CancellationToken;

use super::WorkerNode;
use super::roots::{stage_residuals, stage_root};
use crate::execution::context::{Bundle, Context, Span, Update};
use crate::execution::error::BundleError;
use crate::execution::metrics::{self, MetricSet, Progress};

/// Progress is polled often while a split could follow, and otherwise only for live metrics.
const TICK: Duration = Duration::from_millis(100);
const METRICS_INTERVAL: Duration = Duration::from_secs(1);

const MAX_PATIENCE: Duration = Duration::from_secs(300);

/// Splits also fail while a failed bundle is wound up, so one error proves nothing.
const MAX_FAILED_CHECKPOINTS: u32 = 50;

/// How long a stage's unbounded DoFn may take to put out its first element.
pub struct StartUp {
    patience: Duration,
    has_output: bool,
}

impl Default for StartUp {
    fn default() -> Self {
        Self {
            patience: Duration::from_secs(2),
            has_output: false,
        }
    }
}

pub struct Splitter<'a> {
    may_split: bool,
    context: &'a Context,
    node: &'a WorkerNode,
    bundle: &'a Bundle,
    control: &'a BundleControl,
    element_limit: &'a AtomicU64,
    assignment: Assignment<CollectionId>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        context: &'a Context,
        node: &'a WorkerNode,
        bundle: &'a Bundle,
        control: &'a BundleControl,
        element_limit: &'a AtomicU64,
        may_split: bool,
    ) -> Self {
        Self {
            may_split,
            context,
            node,
            bundle,
            control,
            element_limit,
            assignment: Assignment::new(bundle.input.clone()),
        }
    }

    /// Runs until the worker has `answered`, and returns the input that the bundle still has.
    pub async fn watch(mut self, answered: &CancellationToken) -> Result<Vec<Span>, BundleError> {
        let splitting = self.node.splitting;
        // A restriction tracker that throws when split fails its bundle, so a retry is left whole
        // if it can end without a checkpoint.
        let may_split =
            self.may_split && (self.bundle.attempt == 1 || splitting == Splitting::Unbounded);
        let splittable = splitting != Splitting::BetweenElements;
        let mut rebalancer = Rebalancer::new(splitting);
        let started = Instant::now();
        let mut polled = started;
        while runs_another_tick(answered).await {
            let split_may_follow = may_split && (splittable || self.node.pool.has_idle_slot());
            if !split_may_follow && polled.elapsed() < METRICS_INTERVAL {
                continue;
            }
            polled = Instant::now();
            let Some(Some(progress)) = answered.run_until_cancelled(self.progress()).await else {
                continue;
            };
            let elements = self.assignment.element_count();
            let reason = rebalancer.handle_progress(started.elapsed(), progress, elements);
            let wanted = |reason: &SplitReason| match reason {
                SplitReason::Share => self.node.pool.has_idle_slot(),
                SplitReason::Checkpoint => self.checkpoint_is_safe(&progress, started.elapsed()),
            };
            if let Some(reason) = reason.filter(|reason| may_split && wanted(reason)) {
                // Never abandoned: once asked for, a split must be known before the commit.
                match self.split(reason).await {
                    Err(error) if splitting == Splitting::Unbounded => {
                        return Err(self.abandon(error, answered).await);
                    }
                    split => self.apply(split?).await?,
                }
                rebalancer.handle_split();
            }
        }
        Ok(self.assignment.spans())
    }

    async fn split(&self, reason: SplitReason) -> Result<ProcessBundleSplitResponse, WorkerError> {
        let source = &self.node.stage.source_id;
        let elements = self.assignment.element_count() as i64;
        let split = self.control.split(source, reason.fraction_kept(), elements);
        split.await
    }

    /// A split that failed may have lost its residual, so the bundle cannot commit. It can be
    /// retried once it has ended, which an unbounded DoFn may do only for a checkpoint.
    async fn abandon(&self, cause: WorkerError, answered: &CancellationToken) -> BundleError {
        let mut failures = 0;
        while runs_another_tick(answered).await {
            if failures == MAX_FAILED_CHECKPOINTS {
                return BundleError::NoCheckpoint(cause);
            }
            failures += u32::from(self.split(SplitReason::Checkpoint).await.is_err());
        }
        cause.into()
    }

    /// Checkpointing a DoFn that has yet to claim anything only makes it start again, so one that
    /// has put out nothing is given time, and more each time until it first does.
    fn checkpoint_is_safe(&self, progress: &BundleProgress, elapsed: Duration) -> bool {
        let mut start_up = self.node.start_up.lock();
        if progress.splittable_outputs > 0 {
            start_up.has_output = true;
        } else if elapsed < start_up.patience && !self.context.job.drain.is_cancelled() {
            return false;
        } else if !start_up.has_output {
            start_up.patience = (2 * elapsed).min(MAX_PATIENCE);
        }
        true
    }

    /// Nothing before the first element. Progress is advice, so an error is no failure, and no
    /// reason for an unbounded DoFn to go without checkpoints.
    async fn progress(&self) -> Option<BundleProgress> {
        let Ok(infos) = self.control.progress().await else {
            return (self.node.splitting == Splitting::Unbounded).then(BundleProgress::default);
        };
        let job = &self.context.job;
        let live = MetricSet::from_infos(&infos, &job.plan);
        job.metrics.observe(self.bundle.id.0, live);
        let progress = metrics::progress(&infos, &self.node.stage);
        Some(BundleProgress {
            element: u64::try_from(progress.read_index?).ok()?,
            element_fraction: element_fraction(&progress),
            splittable_outputs: progress.splittable_outputs,
        })
    }

    /// Splitting an element is a commit of its own, which replaces the element by its parts: the
    /// residual may be done and committed elsewhere before this bundle is retried.
    async fn apply(&mut self, split: ProcessBundleSplitResponse) -> Result<(), BundleError> {
        let (context, bundle) = (self.context, self.bundle);
        let has_roots = !(split.primary_roots.is_empty() && split.residual_roots.is_empty());
        let (last_primary, first_residual) = match &split.channel_splits[..] {
            [] if !has_roots => return Ok(()),
            [channel] => (channel.last_primary_element, channel.first_residual_element),
            _ => return Err(BundleError::Protocol("a split without one position".into())),
        };
        let split_element = u64::try_from(first_residual).ok().and_then(|first| {
            let index = first.checked_sub(u64::from(has_roots))?;
            let adjacent = last_primary == index as i64 - 1;
            (adjacent && first <= self.assignment.element_count()).then_some(index)
        });
        let Some(split_element) = split_element else {
            return Err(BundleError::Protocol(format!(
                "a split between elements {last_primary} and {first_residual}"
            )));
        };
        self.element_limit
            .store(first_residual as u64, Ordering::Relaxed);

        let mut residuals = Vec::new();
        if has_roots {
            let bundle = &Bundle {
                input: self.assignment.element(split_element),
                ..bundle.clone()
            };
            let mut roots = Vec::new();
            for primary in &split.primary_roots {
                roots.extend(stage_root(context, bundle, primary, Timestamp::START)?);
            }
            let primaries = roots.len();
            roots.extend(stage_residuals(context, bundle, &split.residual_roots)?);

            let node = context.node(bundle);
            let commit = context.begin_commit(bundle);
            residuals = context.commit(node, commit, roots).await?.residuals;
            let primary = residuals.drain(..primaries).map(|root| root.span);
            self.assignment.replace(split_element, primary.collect());
        }
        let unstarted = self.assignment.truncate(first_residual as u64);
        residuals.extend(unstarted.into_iter().map(|span| Residual {
            span,
            resume_at: Timestamp::START,
        }));
        let update = Update::Split {
            bundle: bundle.id,
            kept: self.assignment.spans(),
            residuals,
        };
        context.update(update).await
    }
}

async fn runs_another_tick(answered: &CancellationToken) -> bool {
    let tick = answered.run_until_cancelled(tokio::time::sleep(TICK));
    tick.await.is_some()
}

fn element_fraction(progress: &Progress) -> Option<f64> {
    let (completed, remaining) = (progress.work_completed?, progress.work_remaining?);
    Some(completed / (completed + remaining)).filter(|fraction| fraction.is_finite())
}
