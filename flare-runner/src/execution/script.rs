//! Plays a job's TestStreams, one event at a time.

use std::collections::VecDeque;

use flare_coders::{Coder, MAX_TIMESTAMP, Row};
use flare_engine::{ProcessingTime, Scheduler, StageId, Timestamp};
use flare_graph::{NodeKind, Plan, TestEvent};
use flare_store::{CollectionId, Commit};
use tokio::task::block_in_place;

use super::context::{Context, Effects, time_of_day};
use super::error::BundleError;
use super::runner::BlockWriter;
use super::windowing::strategy;

pub struct Script {
    stages: Vec<StageId>,
    events: VecDeque<(StageId, TestEvent)>,
}

impl Script {
    /// None for a job with no TestStream.
    pub fn new(plan: &Plan) -> Option<Self> {
        // A trigger is asked once for each bundle, and a test should see every firing it can make.
        let singly = plan.nodes.iter().any(|node| {
            matches!(&node.kind, NodeKind::GroupByKey(group) if strategy(&group.windowing).trigger.counts_elements())
        });
        let (mut stages, mut events) = (Vec::new(), Vec::new());
        for (index, node) in plan.nodes.iter().enumerate() {
            let NodeKind::TestStream(stream) = &node.kind else {
                continue;
            };
            stages.push(StageId(index));
            for (position, event) in &stream.events {
                let parts = match event {
                    TestEvent::Elements(elements) if singly => {
                        let single = elements.chunks(1).map(<[_]>::to_vec);
                        single.map(TestEvent::Elements).collect()
                    }
                    event => vec![event.clone()],
                };
                events.extend(
                    parts
                        .into_iter()
                        .map(|part| (position, StageId(index), part)),
                );
            }
        }
        events.sort_by_key(|(position, ..)| *position);
        let events = events.into_iter().map(|(_, stage, event)| (stage, event));
        (!stages.is_empty()).then(|| Self {
            stages,
            events: events.collect(),
        })
    }

    /// Plays the next event, and says whether there was one. After the last, every watermark goes
    /// to the end and the clock runs on.
    pub async fn step(
        &mut self,
        context: &Context,
        scheduler: &mut Scheduler<CollectionId>,
    ) -> Result<bool, BundleError> {
        let now = time_of_day();
        let next = self.events.pop_front();
        let Some((stage, event)) = next.filter(|_| !context.job.drain.is_cancelled()) else {
            let ahead = scheduler.processing_time.ahead_of(now);
            scheduler.processing_time = ProcessingTime::Running(ahead);
            for &stage in &self.stages {
                scheduler.handle_script(stage, Vec::new(), Timestamp::END);
            }
            return Ok(false);
        };
        match event {
            TestEvent::AdvanceProcessingTime(millis) => {
                let clock = scheduler.processing_time.at(now);
                scheduler.processing_time = ProcessingTime::Stopped(clock.plus(millis));
            }
            TestEvent::Watermark(millis) if millis >= MAX_TIMESTAMP => {
                scheduler.handle_script(stage, Vec::new(), Timestamp::END);
            }
            TestEvent::Watermark(millis) => {
                scheduler.handle_script(stage, Vec::new(), Timestamp::from_millis(millis));
            }
            TestEvent::Elements(elements) => {
                let effects = commit_elements(context, stage, &elements).await?;
                scheduler.handle_script(stage, effects.outputs, scheduler.watermark(stage));
            }
        }
        Ok(true)
    }
}

async fn commit_elements(
    context: &Context,
    stage: StageId,
    elements: &[(i64, bytes::Bytes)],
) -> Result<Effects, BundleError> {
    let job = &context.job;
    let node = &job.plan.nodes[stage.0];
    let blocks = block_in_place(|| {
        let mut writer = BlockWriter::new(&job.store, context.collections.edge(node.outputs[0]));
        for (timestamp, element) in elements {
            let key_length = match &job.plan.edges[node.outputs[0].0].coder.value {
                Coder::Kv(key, _) => key.encoded_len(element)?,
                _ => 0,
            };
            let (key, value) = element.split_at(key_length);
            writer.push(Row {
                timestamp: *timestamp,
                ..Row::global(key, value)
            })?;
        }
        writer.finish()
    })?;
    let mut commit = Commit::new(&job.job_id);
    blocks.into_iter().for_each(|block| commit.append(block));
    Ok(context.commit(node, commit, Vec::new()).await?)
}
