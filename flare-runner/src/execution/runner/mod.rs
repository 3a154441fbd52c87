//! The nodes that run inside FlareDB.

mod block_writer;
mod group_writer;
mod side_gate;
mod side_view;
mod sort_by_time;
mod sorted_groups;
mod triggered_groups;

use flare_coders::Row;
use flare_engine::{Alarms, Intake, Merge, Strategy, Trigger};
use flare_graph::{Merging, Node, NodeKind, WorkerStage};
use flare_store::StagedBlock;
use tokio::task::block_in_place;

pub use block_writer::BlockWriter;
use side_gate::SideGate;
use side_view::SideView;
use sort_by_time::SortByTime;
use triggered_groups::TriggeredGroups;

use super::context::{Bundle, Context, Effects, Span, Update};
use super::error::{BundleError, ExecutionError};
use super::metrics::MetricSet;
use super::windowing::strategy;
use super::worker::Call;

pub enum RunnerNode {
    Impulse,
    /// Flatten and Reshuffle.
    Forward,
    /// Has no bundles: the job's script plays it.
    TestStream,
    SortedGroups(Strategy),
    TriggeredGroups(TriggeredGroups),
    SideView(SideView),
    SideGate(SideGate),
    SortByTime(SortByTime),
    BoundedSortByTime,
}

/// What a runner node's bundle has made, ready to commit.
pub struct Produced {
    blocks: Vec<StagedBlock>,
    /// The committed values of large keys, which `blocks` refer to.
    paged: Vec<Span>,
    alarms: Alarms,
    metrics: MetricSet,
}

impl From<Vec<StagedBlock>> for Produced {
    fn from(blocks: Vec<StagedBlock>) -> Self {
        Self {
            blocks,
            paged: Vec::new(),
            alarms: Alarms::NONE,
            metrics: MetricSet::default(),
        }
    }
}

impl RunnerNode {
    pub fn new(
        node: &Node,
        follows_timers: bool,
        call: impl Fn(&WorkerStage) -> Result<Call, ExecutionError>,
    ) -> Result<Self, ExecutionError> {
        Ok(match &node.kind {
            NodeKind::Impulse => Self::Impulse,
            NodeKind::Flatten | NodeKind::Reshuffle => Self::Forward,
            NodeKind::TestStream(_) => Self::TestStream,
            NodeKind::GroupByKey(group) => {
                let mut strategy = strategy(&group.windowing);
                // Bounded input counts as arriving all at once, unless timers pace it and the
                // trigger can tell.
                let is_paced = follows_timers && strategy.trigger.watches_the_clock();
                if node.bounded && !is_paced {
                    if strategy.merge != Merge::Custom {
                        return Ok(Self::SortedGroups(strategy));
                    }
                    strategy.trigger = Trigger::Never;
                }
                let merge_windows = match &group.windowing.merging {
                    Merging::Custom(stage) => Some(call(stage)?),
                    Merging::Never | Merging::Sessions => None,
                };
                Self::TriggeredGroups(TriggeredGroups::new(&strategy, merge_windows))
            }
            NodeKind::SideInputView(windowing) => Self::SideView(SideView::new(windowing)),
            NodeKind::SideInputGate(gate) => Self::SideGate(SideGate::new(gate, call)?),
            NodeKind::SortByTime { .. } if node.bounded => Self::BoundedSortByTime,
            NodeKind::SortByTime { allowed_lateness } => {
                Self::SortByTime(SortByTime::new(*allowed_lateness))
            }
            NodeKind::Worker(_) => {
                return Err(ExecutionError::Bug(format!("{} needs a worker", node.name)));
            }
        })
    }

    pub fn intake(&self) -> Intake {
        match self {
            Self::Impulse | Self::SortedGroups(_) | Self::BoundedSortByTime => Intake::Once,
            Self::Forward => Intake::Whole,
            Self::TestStream => Intake::Scripted,
            Self::TriggeredGroups(groups) => Intake::Keyed {
                lanes: groups.lanes(),
                gathers: false,
            },
            Self::SideView(_) | Self::SideGate(_) | Self::SortByTime(_) => Intake::Keyed {
                lanes: 1,
                gathers: false,
            },
        }
    }

    pub async fn run(&self, context: &Context, bundle: &Bundle) -> Result<Effects, BundleError> {
        let produced = match self {
            Self::Impulse => block_in_place(|| impulse(context, bundle))?,
            Self::Forward | Self::TestStream => Vec::new().into(),
            Self::SortedGroups(strategy) => {
                block_in_place(|| sorted_groups::run(context, bundle, strategy))?
            }
            Self::TriggeredGroups(groups) => groups.run(context, bundle).await?,
            Self::SideView(view) => block_in_place(|| view.run(context, bundle))?,
            Self::SideGate(gate) => gate.run(context, bundle).await?,
            Self::SortByTime(sort) => block_in_place(|| sort.run(context, bundle))?,
            Self::BoundedSortByTime => {
                block_in_place(|| sort_by_time::run_bounded(context, bundle))?
            }
        };
        context.update(Update::Processed(bundle.id)).await?;

        let mut commit = context.bundle_commit(bundle, produced.blocks, produced.metrics);
        if let Self::Forward = self {
            for span in &bundle.input {
                commit.link(context.output(bundle), span.collection, span.rows.clone());
            }
        }
        let effects = context
            .commit(context.node(bundle), commit, Vec::new())
            .await?;
        if let Some((_, until)) = effects
            .outputs
            .last()
            .filter(|_| !produced.paged.is_empty())
        {
            let (values, until) = (produced.paged, until.clone());
            context.update(Update::Paged { values, until }).await?;
        }
        Ok(Effects {
            alarms: produced.alarms,
            ..effects
        })
    }
}

/// One empty byte string, in the global window at the beginning of time.
fn impulse(context: &Context, bundle: &Bundle) -> Result<Produced, BundleError> {
    let mut writer = BlockWriter::new(&context.job.store, context.output(bundle));
    writer.push(Row::global(&[], &[0]))?;
    Ok(writer.finish()?.into())
}
