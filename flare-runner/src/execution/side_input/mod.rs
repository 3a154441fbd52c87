//! A job's side inputs: bounded ones whole, and unbounded ones as the latest pane of each window.

mod sorted;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use flare_coders::{Block, BlockBuilder, Coder, Row};
use flare_engine::Timestamp;
use flare_graph::{EdgeId, NodeId, NodeKind, Plan, SideInputAccess};
use parking_lot::Mutex;

pub use sorted::{Page, SideInput};
pub use view::{Snapshot, View};

use super::context::Context;
use super::error::BundleError;
use super::sort::{Order, Sorter};

/// Rows that are sorted when a worker first reads them, once for each way of reading.
#[derive(Default)]
struct Sortings(Mutex<BTreeMap<Order, Arc<SideInput>>>);

pub struct SideInputs {
    bounded: Mutex<BTreeMap<EdgeId, Arc<Sortings>>>,
    views: BTreeMap<EdgeId, Mutex<View>>,
}

impl SideInputs {
    pub fn new(plan: &Plan) -> Self {
        let mut views = BTreeMap::new();
        for (index, node) in plan.nodes.iter().enumerate() {
            if let NodeKind::SideInputView(windowing) = &node.kind {
                views.insert(
                    node.outputs[0],
                    View::new(windowing.strategy.allowed_lateness),
                );
            }
            for side in node.side_inputs() {
                if let (Some(view), NodeKind::Worker(stage)) =
                    (views.get_mut(&side.edge), &node.kind)
                {
                    view.add_reader(NodeId(index), stage, side);
                }
            }
        }
        Self {
            bounded: Mutex::default(),
            views: views
                .into_iter()
                .map(|(edge, view)| (edge, Mutex::new(view)))
                .collect(),
        }
    }

    /// The edge's view, if it is unbounded.
    pub fn view(&self, edge: EdgeId) -> Option<&Mutex<View>> {
        self.views.get(&edge)
    }

    /// What the side input holds for at least `window`. An unbounded one is read from `snapshot`.
    pub fn get(
        &self,
        context: &Context,
        side: &flare_graph::SideInput,
        snapshot: Option<&Snapshot>,
        window: &[u8],
    ) -> Result<Arc<SideInput>, BundleError> {
        if let Some(snapshot) = snapshot {
            let pane = snapshot.pane(window);
            return pane
                .sortings
                .get(context, side, || pane.blocks.iter().cloned().map(Ok));
        }
        let sortings = self.bounded.lock().entry(side.edge).or_default().clone();
        sortings.get(context, side, || {
            let store = &context.job.store;
            let stored = store
                .collections(&context.job.job_id)
                .swap_remove(side.edge.0);
            store
                .read(stored.id, 0..stored.rows)
                .map(|block| Ok(block?))
        })
    }

    pub fn forget(&self, edge: EdgeId) {
        self.bounded.lock().remove(&edge);
    }

    pub fn free_old_windows(&self, watermark: impl Fn(NodeId) -> Timestamp) {
        for view in self.views.values() {
            view.lock().free_old_windows(&watermark);
        }
    }
}

impl Sortings {
    fn get<Blocks: Iterator<Item = Result<Block, BundleError>> + Send>(
        &self,
        context: &Context,
        side: &flare_graph::SideInput,
        blocks: impl FnOnce() -> Blocks,
    ) -> Result<Arc<SideInput>, BundleError> {
        let order = match side.access {
            SideInputAccess::Iterable => Order::Window,
            SideInputAccess::Multimap => Order::WindowThenKey,
        };
        let window_coder = &context.job.plan.edges[side.edge.0].coder.window;
        let custom_windows = matches!(window_coder, Coder::CustomWindow(_));
        let mut sortings = self.0.lock();
        if let Some(sorted) = sortings.get(&order) {
            return Ok(sorted.clone());
        }
        let sorter = Sorter {
            store: &context.job.store,
            order,
            stopped: &context.stopped,
        };
        let blocks = blocks().map(|block| match custom_windows {
            true => with_windows_as_asked_for(&block?, side),
            false => block,
        });
        let sorted = Arc::new(SideInput::new(sorter, blocks)?);
        sortings.insert(order, sorted.clone());
        Ok(sorted)
    }
}

fn with_windows_as_asked_for(
    block: &Block,
    side: &flare_graph::SideInput,
) -> Result<Block, BundleError> {
    let mut builder = BlockBuilder::default();
    for row in block.rows() {
        let window = side.window_key(row.window);
        builder.push(Row { window, ..row })?;
    }
    Ok(builder.finish())
}
