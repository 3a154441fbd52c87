//! An unbounded side input: the latest pane of each window that a reader may still ask for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use beam_model_rs::pipeline::ApiServiceDescriptor;
use flare_coders::Block;
use flare_engine::{Timestamp, Window};
use flare_graph::{NodeId, SideInput, WorkerStage};

use super::Sortings;
use crate::execution::error::BundleError;

#[derive(Default)]
pub(super) struct ViewPane {
    pub blocks: Vec<Block>,
    pub sortings: Sortings,
}

/// One version of a view. A bundle keeps to the version that its cache token names: the worker
/// may have cached a first page, and that page's token is good for no other version.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: u64,
    /// By the bytes with which workers ask for the window.
    panes: HashMap<Arc<[u8]>, Arc<ViewPane>>,
}

impl Snapshot {
    pub(super) fn pane(&self, window: &[u8]) -> Arc<ViewPane> {
        self.panes.get(window).cloned().unwrap_or_default()
    }
}

pub struct View {
    allowed_lateness: i64,
    readers: Vec<(NodeId, SideInput)>,
    /// Copied only if it changes while a bundle has it.
    latest: Arc<Snapshot>,
    by_end: BTreeSet<(Timestamp, Arc<[u8]>)>,
    /// The most that a main input's window may be late.
    reader_lateness: i64,
    /// The furthest that a main window has reached back to a side window. Beam's protos do not
    /// declare it.
    lookback: i64,
    /// The end of the latest window that was freed.
    freed_through: Timestamp,
}

impl View {
    pub(super) fn new(allowed_lateness: i64) -> Self {
        Self {
            allowed_lateness,
            readers: Vec::new(),
            latest: Arc::default(),
            by_end: BTreeSet::new(),
            reader_lateness: 0,
            lookback: 0,
            freed_through: Timestamp::START,
        }
    }

    pub(super) fn add_reader(&mut self, node: NodeId, stage: &WorkerStage, side: &SideInput) {
        let strategies = stage
            .descriptor(&ApiServiceDescriptor::default())
            .windowing_strategies;
        let lateness = strategies
            .values()
            .map(|strategy| strategy.allowed_lateness);
        self.reader_lateness = lateness.fold(self.reader_lateness, i64::max);
        self.readers.push((node, side.clone()));
    }

    pub fn publish(&mut self, window: &Window, encoded: &[u8], blocks: Vec<Block>) {
        let name: Arc<[u8]> = self.name(encoded).into();
        self.by_end.insert((window.max_timestamp(), name.clone()));
        let sortings = Sortings::default();
        let latest = Arc::make_mut(&mut self.latest);
        let pane = Arc::new(ViewPane { blocks, sortings });
        latest.panes.insert(name, pane);
        latest.version += 1;
    }

    /// Whether `main` may read `side`: it has fired, or at the view's `watermark` it never will.
    pub fn is_ready(
        &mut self,
        main: &Window,
        side: &Window,
        encoded_side: &[u8],
        watermark: Timestamp,
    ) -> Result<bool, BundleError> {
        let end = side.max_timestamp();
        let lookback = main.max_timestamp().millis().saturating_sub(end.millis());
        if lookback > self.lookback && end <= self.freed_through {
            return Err(BundleError::SideWindowFreed);
        }
        self.lookback = self.lookback.max(lookback);
        let has_fired = self.latest.panes.contains_key(self.name(encoded_side));
        Ok(has_fired || watermark > side.expiry(self.allowed_lateness))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.latest.clone()
    }

    pub(super) fn free_old_windows(&mut self, watermark: impl Fn(NodeId) -> Timestamp) {
        let readers = self.readers.iter().map(|(reader, _)| watermark(*reader));
        let passed = readers.min().unwrap_or(Timestamp::END);
        let grace = self.reader_lateness.saturating_add(self.lookback);
        while let Some((end, name)) = self
            .by_end
            .first()
            .filter(|(end, _)| end.plus(grace) < passed)
        {
            self.freed_through = self.freed_through.max(*end);
            Arc::make_mut(&mut self.latest).panes.remove(name);
            self.by_end.pop_first();
        }
    }

    fn name<'a>(&self, stored: &'a [u8]) -> &'a [u8] {
        self.readers
            .first()
            .map_or(stored, |(_, side)| side.window_key(stored))
    }
}
