//! GroupByKey as elements arrive, firing panes as the trigger says.

use flare_coders::{Coder, Row};
use flare_engine::{Clock, Dropped, Grouping, Pane, Strategy, Timestamp};
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::Produced;
use super::group_writer::GroupWriter;
use crate::execution::context::{Bundle, Context};
use crate::execution::error::BundleError;
use crate::execution::keys::{MAX_LANES, rows_of_lane};
use crate::execution::metrics::{DROPPED_CLOSED, DROPPED_LATE, MetricSet};
use crate::execution::nodes::cores;
use crate::execution::windowing::{decode_window, encode_pane, encode_window};
use crate::execution::worker::Call;

pub struct TriggeredGroups {
    lanes: Vec<Mutex<Grouping>>,
    merge_windows: Option<Call>,
}

impl TriggeredGroups {
    pub fn new(strategy: &Strategy, merge_windows: Option<Call>) -> Self {
        let lanes = (0..cores().min(MAX_LANES)).map(|_| Grouping::new(strategy.clone()));
        Self {
            lanes: lanes.map(Mutex::new).collect(),
            merge_windows,
        }
    }

    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    pub async fn run(&self, context: &Context, bundle: &Bundle) -> Result<Produced, BundleError> {
        let mut grouping = self.lanes[bundle.lane].lock().await;
        let (coder, clock) = (context.input_coder(bundle), bundle.clock);
        let Coder::Kv(_, value_coder) = &coder.value else {
            return Err(BundleError::Protocol(
                "a GroupByKey's input has no keys".into(),
            ));
        };
        let mut writer = GroupWriter::new(context, bundle);
        let mut fire = |grouping: &mut Grouping| {
            fire(grouping, clock, |pane, group| {
                writer.push_values(pane.values, pane.count, value_coder)?;
                writer.close(group)
            })
        };

        block_in_place(|| {
            fire(&mut grouping)?;
            for block in context.read(bundle.input.clone()) {
                for row in rows_of_lane(&block?, bundle.lane, self.lanes()) {
                    let window = decode_window(&coder.window, row.window)?;
                    let timestamp = Timestamp::from_millis(row.timestamp);
                    grouping.handle_element(row.key, window, timestamp, &[row.value], clock);
                }
            }
            Ok::<_, BundleError>(())
        })?;
        if let Some(call) = &self.merge_windows {
            let (keys, windows): (Vec<_>, Vec<_>) = grouping.unmerged().into_iter().unzip();
            for (index, sources, result) in call.merge_windows(&windows, &coder.window).await? {
                grouping.handle_merge(&keys[index], &sources, result, clock);
            }
        }
        block_in_place(|| fire(&mut grouping))?;

        Ok(Produced {
            alarms: grouping.alarms(),
            metrics: dropped_metrics(&context.node(bundle).name, grouping.take_dropped()),
            ..block_in_place(|| writer.finish())?
        })
    }
}

/// Gives `write` each pane that is due, with a row that has all of it but its value.
pub fn fire(
    grouping: &mut Grouping,
    clock: Clock,
    mut write: impl FnMut(Pane, Row) -> Result<(), BundleError>,
) -> Result<(), BundleError> {
    let (mut window, mut info) = (Vec::new(), Vec::new());
    grouping.fire(clock, |pane| {
        window.clear();
        encode_window(pane.window, &mut window);
        info.clear();
        encode_pane(pane.info, &mut info);
        let row = Row {
            key: pane.key,
            value: &[],
            timestamp: pane.timestamp.millis(),
            window: &window,
            pane: &info,
        };
        write(pane, row)
    })
}

pub fn dropped_metrics(step: &str, dropped: Dropped) -> MetricSet {
    let mut metrics = MetricSet::default();
    metrics.count(step, DROPPED_LATE, dropped.late);
    metrics.count(step, DROPPED_CLOSED, dropped.closed);
    metrics
}
