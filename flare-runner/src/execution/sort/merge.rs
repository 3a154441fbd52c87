//! Merges sorted runs, holding one block of each.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::vec;

use flare_coders::{Block, Row};
use flare_store::SpilledBlock;

use super::order::Ranks;
use super::{Order, Run, Sorter};
use crate::execution::error::BundleError;

/// Rows that compare equal come in the order of their runs.
pub fn merge(
    sorter: Sorter,
    runs: impl IntoIterator<Item = Run>,
    mut visit: impl FnMut(Row) -> Result<(), BundleError>,
) -> Result<(), BundleError> {
    let mut heap = BinaryHeap::new();
    for (run_index, run) in runs.into_iter().enumerate() {
        heap.extend(Cursor::open(sorter.order, run_index, run)?);
    }
    while let Some(mut cursor) = heap.peek_mut() {
        visit(cursor.row())?;
        if !cursor.advance(sorter)? {
            PeekMut::pop(cursor);
        }
    }
    Ok(())
}

struct Cursor {
    order: Order,
    run_index: usize,
    ranks: Ranks,
    block: Block,
    position: usize,
    rest: vec::IntoIter<SpilledBlock>,
}

impl Cursor {
    /// Boxed, because the heap moves its items about for every row.
    fn open(order: Order, run_index: usize, run: Run) -> Result<Option<Box<Self>>, BundleError> {
        let mut rest = run.blocks.into_iter();
        let Some(first) = rest.next() else {
            return Ok(None);
        };
        let mut cursor = Self {
            order,
            run_index,
            ranks: (0, 0),
            block: first.load()?,
            position: 0,
            rest,
        };
        cursor.rank();
        Ok(Some(Box::new(cursor)))
    }

    fn row(&self) -> Row<'_> {
        self.block.row(self.position)
    }

    fn rank(&mut self) {
        self.ranks = self.order.ranks(&self.row());
    }

    /// Moves to the next row, if there is one.
    fn advance(&mut self, sorter: Sorter) -> Result<bool, BundleError> {
        if self.position + 1 < self.block.len() {
            self.position += 1;
        } else if sorter.stopped.is_cancelled() {
            return Err(BundleError::Stopped);
        } else if let Some(next) = self.rest.next() {
            (self.block, self.position) = (next.load()?, 0);
        } else {
            return Ok(false);
        }
        self.rank();
        Ok(true)
    }
}

/// Reversed, so that the heap's greatest cursor is the one at the first row.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_major_rank = other.ranks.0.cmp(&self.ranks.0);
        by_major_rank.then_with(|| {
            let (mine, theirs) = (self.row(), other.row());
            let mine = self.order.ranked(self.ranks, mine.key, mine.window);
            let theirs = self.order.ranked(other.ranks, theirs.key, theirs.window);
            (theirs, other.run_index).cmp(&(mine, self.run_index))
        })
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
