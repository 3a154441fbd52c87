//! GroupByKey over complete input: sorts it, then turns each run of equal keys into one element.

use std::thread::available_parallelism;

use flare_coders::wire::{IntervalWindow, ON_TIME_AND_ONLY_PANE, put_varint};
use flare_coders::{Coder, Row};
use flare_graph::{GroupByKey, NodeId, OutputTime};
use flare_store::StagedBlock;
use parking_lot::{Mutex, MutexGuard};

use super::block_writer::BlockWriter;
use super::context::{Bundle, Context};
use super::error::BundleError;
use super::paged_values::PagedValues;
use super::sort::{Order, Sorter, in_parallel};

/// A key's values beyond this many bytes reach the worker in pages.
const MAX_INLINE_BYTES: usize = 1 << 20;

/// Less input than this is not worth another thread.
const MIN_PARTITION_BYTES: u64 = 1 << 20;

/// Returns the output blocks, and those of the values that are paged.
pub fn group_by_key(
    context: &Context,
    bundle: &Bundle,
    spec: &GroupByKey,
) -> Result<Vec<StagedBlock>, BundleError> {
    let (store, node) = (&context.job.store, context.node(bundle));
    let node_id = NodeId(bundle.stage.0);
    let sorter = Sorter {
        store,
        order: match spec.sessions {
            true => Order::KeyThenWindowStart,
            false => Order::WindowThenKey,
        },
        stopped: &context.stopped,
    };
    let bytes: u64 = bundle.input.iter().map(|span| span.bytes).sum();
    let cores = available_parallelism().map_or(1, usize::from);
    let partitions = ((bytes / MIN_PARTITION_BYTES) as usize).clamp(1, cores);
    let runs = sorter.make_runs(context.read(bundle.input.clone()), partitions)?;

    let paged = context.collections.auxiliary(node_id);
    let paged = paged.map(|collection| Mutex::new(BlockWriter::new(store, collection)));
    let outputs = in_parallel(runs, |runs| {
        let mut grouper = Grouper {
            node: node_id,
            spec,
            window_coder: &context.job.plan.edges[node.inputs[0].0].coder.window,
            output: BlockWriter::new(store, context.collections.edge(node.outputs[0])),
            paged: paged.as_ref(),
            paging: None,
            group: Group::default(),
            element: Vec::new(),
        };
        sorter.merge(runs, |row| grouper.push(row))?;
        grouper.close_group()?;
        grouper.output.finish()
    })?;
    let paged = paged
        .map(|writer| writer.into_inner().finish())
        .transpose()?;
    Ok(outputs.into_iter().chain(paged).flatten().collect())
}

/// The key and window being collected. Its buffers are reused from group to group.
#[derive(Default)]
struct Group {
    key: Vec<u8>,
    window: Vec<u8>,
    session: Option<IntervalWindow>,
    earliest: i64,
    latest: i64,
    inline_values: Vec<u8>,
    inline_count: usize,
}

struct Grouper<'a, 'store> {
    node: NodeId,
    spec: &'a GroupByKey,
    window_coder: &'a Coder,
    output: BlockWriter<'a>,
    paged: Option<&'a Mutex<BlockWriter<'store>>>,
    /// The first paged row of this group. The lock is kept so that its rows are consecutive.
    paging: Option<(u64, MutexGuard<'a, BlockWriter<'store>>)>,
    group: Group,
    element: Vec<u8>,
}

impl Grouper<'_, '_> {
    fn push(&mut self, row: Row) -> Result<(), BundleError> {
        let interval = self
            .spec
            .sessions
            .then(|| IntervalWindow::decode(row.window));
        let interval = interval.transpose()?;
        if !self.group.absorbs(&row, interval) {
            self.close_group()?;
            self.group.open(&row, interval);
        }
        let group = &mut self.group;
        group.earliest = group.earliest.min(row.timestamp);
        group.latest = group.latest.max(row.timestamp);

        let is_large = group.inline_values.len() >= MAX_INLINE_BYTES;
        if let Some(paged) = self.paged.filter(|_| is_large) {
            let (_, writer) = self.paging.get_or_insert_with(|| {
                let writer = paged.lock();
                (writer.rows(), writer)
            });
            return writer.push(Row { key: &[], ..row });
        }
        group.inline_values.extend_from_slice(row.value);
        group.inline_count += 1;
        Ok(())
    }

    fn close_group(&mut self) -> Result<(), BundleError> {
        let (group, element) = (&mut self.group, &mut self.element);
        if group.inline_count == 0 {
            return Ok(());
        }
        element.clear();
        if let Some((start, writer)) = self.paging.take() {
            let (node, rows) = (self.node, start..writer.rows());
            let token = PagedValues { node, rows }.encode();
            // Beam's iterable of unknown length: one chunk, then a token in place of the end mark.
            element.extend_from_slice(&(-1i32).to_be_bytes());
            put_varint(element, group.inline_count as i64);
            element.extend_from_slice(&group.inline_values);
            put_varint(element, -1);
            put_varint(element, token.len() as i64);
            element.extend_from_slice(&token);
        } else {
            element.extend_from_slice(&(group.inline_count as i32).to_be_bytes());
            element.extend_from_slice(&group.inline_values);
        }
        group.inline_count = 0;

        if let Some(session) = group.session {
            group.window.clear();
            session.encode(&mut group.window);
        }
        self.output.push(Row {
            key: &group.key,
            value: element,
            timestamp: match self.spec.output_time {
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
        if self.inline_count == 0 || self.key != row.key {
            return false;
        }
        match (&mut self.session, interval) {
            (Some(session), Some(next)) if next.start < session.end => {
                session.end = session.end.max(next.end);
                true
            }
            (Some(_), _) => false,
            (None, _) => self.window == row.window,
        }
    }

    fn open(&mut self, row: &Row, interval: Option<IntervalWindow>) {
        row.key.clone_into(&mut self.key);
        row.window.clone_into(&mut self.window);
        self.session = interval;
        (self.earliest, self.latest) = (row.timestamp, row.timestamp);
        self.inline_values.clear();
    }
}
