//! GroupByKey over complete input: sorts it, then turns each run of equal keys into one element.
//!
//! All of the input is there at once, so whatever the trigger, each window fires once, on time.

use flare_coders::wire::{IntervalWindow, ON_TIME_AND_ONLY_PANE};
use flare_coders::{Coder, Row};
use flare_engine::{Merge, OutputTime, Strategy};

use super::Produced;
use super::group_writer::GroupWriter;
use crate::execution::context::{Bundle, Context};
use crate::execution::error::BundleError;
use crate::execution::nodes::cores;
use crate::execution::sort::{Encoded, Order, Sorter, in_parallel};

/// Less input than this is not worth another thread.
const MIN_PARTITION_BYTES: u64 = 1 << 20;

pub fn run(
    context: &Context,
    bundle: &Bundle,
    strategy: &Strategy,
) -> Result<Produced, BundleError> {
    let sessions = strategy.merge == Merge::Sessions;
    let sorter = Sorter {
        store: &context.job.store,
        order: if sessions {
            Order::KeyThenWindowStart
        } else {
            Order::WindowThenKey
        },
        stopped: &context.stopped,
    };
    let bytes: u64 = bundle.input.iter().map(|span| span.bytes).sum();
    let partitions = ((bytes / MIN_PARTITION_BYTES) as usize).clamp(1, cores());
    let runs = sorter.make_runs(context.read(bundle.input.clone()), partitions)?;
    let outputs = in_parallel(runs, |runs| {
        let mut grouper = Grouper {
            sessions,
            output_time: strategy.output_time,
            window_coder: &context.input_coder(bundle).window,
            writer: GroupWriter::new(context, bundle),
            group: Group::default(),
        };
        sorter.merge(runs, |row| grouper.push(row))?;
        grouper.close_group()?;
        Ok(grouper.writer.finish()?.blocks)
    })?;
    Ok(outputs.into_iter().flatten().collect::<Vec<_>>().into())
}

/// The key and window being collected. Its buffers are reused from group to group.
#[derive(Default)]
struct Group {
    is_open: bool,
    key: Vec<u8>,
    window: Vec<u8>,
    session: Option<IntervalWindow>,
    earliest: i64,
    latest: i64,
}

struct Grouper<'a> {
    sessions: bool,
    output_time: OutputTime,
    window_coder: &'a Coder,
    writer: GroupWriter<'a>,
    group: Group,
}

impl Grouper<'_> {
    fn push(&mut self, row: Row) -> Result<(), BundleError> {
        let interval = self.sessions.then(|| IntervalWindow::decode(row.window));
        let interval = interval.transpose()?;
        if !self.group.absorbs(&row, interval) {
            self.close_group()?;
            self.group.open(&row, interval);
        }
        self.group.earliest = self.group.earliest.min(row.timestamp);
        self.group.latest = self.group.latest.max(row.timestamp);
        self.writer.push_value(row.value)
    }

    fn close_group(&mut self) -> Result<(), BundleError> {
        let group = &mut self.group;
        if !std::mem::take(&mut group.is_open) {
            return Ok(());
        }
        if let Some(session) = group.session {
            group.window.clear();
            session.encode(&mut group.window);
        }
        self.writer.close(Row {
            key: &group.key,
            value: &[],
            timestamp: match self.output_time {
                OutputTime::Earliest => group.earliest,
                OutputTime::Latest => group.latest,
                OutputTime::EndOfWindow => self.window_coder.window_max_timestamp(&group.window)?,
            },
            window: &group.window,
            pane: ON_TIME_AND_ONLY_PANE,
        })
    }
}

impl Group {
    /// Whether `row` belongs here, growing the session if it does. Windows that only touch stay
    /// apart.
    fn absorbs(&mut self, row: &Row, interval: Option<IntervalWindow>) -> bool {
        if !self.is_open || self.key != row.key {
            return false;
        }
        match (&mut self.session, interval) {
            (Some(session), Some(next)) if next.start < session.end => {
                session.end = session.end.max(next.end);
                true
            }
            (Some(_), _) => false,
            (None, _) => Encoded::new(&self.window) == Encoded::new(row.window),
        }
    }

    fn open(&mut self, row: &Row, interval: Option<IntervalWindow>) {
        self.is_open = true;
        row.key.clone_into(&mut self.key);
        row.window.clone_into(&mut self.window);
        self.session = interval;
        (self.earliest, self.latest) = (row.timestamp, row.timestamp);
    }
}
