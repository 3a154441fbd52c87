//! Releases elements in timestamp order, each once no earlier one can still come.

use std::collections::BTreeMap;
use std::sync::Arc;

use flare_coders::Block;
use flare_engine::{Alarms, Timestamp};
use parking_lot::Mutex;

use super::{BlockWriter, Produced};
use crate::execution::context::{Bundle, Context};
use crate::execution::error::BundleError;
use crate::execution::metrics::{DROPPED_LATE, MetricSet};
use crate::execution::sort::{Order, Sorter};

/// Bounded input is all there at once, and may be larger than memory.
pub fn run_bounded(context: &Context, bundle: &Bundle) -> Result<Produced, BundleError> {
    let sorter = Sorter {
        store: &context.job.store,
        order: Order::Timestamp,
        stopped: &context.stopped,
    };
    let mut runs = sorter.make_runs(context.read(bundle.input.clone()), 1)?;
    let mut writer = BlockWriter::new(&context.job.store, context.output(bundle));
    sorter.merge(runs.remove(0), |row| writer.push(row))?;
    Ok(writer.finish()?.into())
}

/// A block, and the index of a row in it.
type Held = (Arc<Block>, usize);

pub struct SortByTime {
    allowed_lateness: i64,
    held: Mutex<BTreeMap<Timestamp, Vec<Held>>>,
}

impl SortByTime {
    pub fn new(allowed_lateness: i64) -> Self {
        Self {
            allowed_lateness,
            held: Mutex::default(),
        }
    }

    pub fn run(&self, context: &Context, bundle: &Bundle) -> Result<Produced, BundleError> {
        let mut held = self.held.lock();
        let release_time = |timestamp: Timestamp| timestamp.plus(self.allowed_lateness);
        let is_past = |timestamp| release_time(timestamp) < bundle.clock.input;

        let mut writer = BlockWriter::new(&context.job.store, context.output(bundle));
        while let Some(earliest) = held.first_entry().filter(|entry| is_past(*entry.key())) {
            for (block, index) in earliest.remove() {
                writer.push(block.row(index))?;
            }
        }
        let mut dropped = 0;
        for block in context.read(bundle.input.clone()) {
            let block = Arc::new(block?);
            for (index, row) in block.rows().enumerate() {
                match Timestamp::from_millis(row.timestamp) {
                    late if is_past(late) => dropped += 1,
                    timestamp => held
                        .entry(timestamp)
                        .or_default()
                        .push((block.clone(), index)),
                }
            }
        }

        let mut metrics = MetricSet::default();
        metrics.count(&context.node(bundle).name, DROPPED_LATE, dropped);
        let alarms = held.keys().next().map_or(Alarms::NONE, |&earliest| Alarms {
            hold: earliest,
            event: release_time(earliest),
            ..Alarms::NONE
        });
        Ok(Produced {
            alarms,
            metrics,
            ..writer.finish()?.into()
        })
    }
}
