//! Collects rows into a [`Block`].

use std::mem::take;

use arrow::array::{BinaryArray, Int64Array};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

use crate::error::{CoderError, Result};
use crate::runs::Runs;
use crate::{Block, MAX_ELEMENT_BYTES, Row};

/// The size at which a block is full.
pub const BLOCK_BYTES: usize = 1 << 20;
/// The number of rows at which a block is full.
pub const BLOCK_ROWS: usize = 1 << 16;

const OFFSET_SIZE: usize = size_of::<i32>();

/// A block under construction. It accepts rows even when full: the caller decides where to cut.
#[derive(Debug, Default)]
pub struct BlockBuilder {
    keys: Binaries,
    values: Binaries,
    timestamps: Vec<i64>,
    windows: Binaries,
    panes: Binaries,
    /// The first row of each run.
    timestamp_starts: Vec<i32>,
    window_starts: Vec<i32>,
    pane_starts: Vec<i32>,
    byte_size: usize,
}

impl BlockBuilder {
    /// Appends a row. After an error the builder is as it was.
    #[inline]
    pub fn push(&mut self, row: Row<'_>) -> Result<()> {
        self.check_room(row.key.len() + row.value.len() + row.window.len() + row.pane.len())?;
        let index = self.len() as i32;
        if self.timestamps.last() != Some(&row.timestamp) {
            self.timestamps.push(row.timestamp);
            self.timestamp_starts.push(index);
            self.byte_size += size_of::<i64>() + OFFSET_SIZE;
        }
        if !self.windows.ends_with(row.window) {
            self.window_starts.push(index);
            self.byte_size += self.windows.push(row.window) + OFFSET_SIZE;
        }
        if !self.panes.ends_with(row.pane) {
            self.pane_starts.push(index);
            self.byte_size += self.panes.push(row.pane) + OFFSET_SIZE;
        }
        self.byte_size += self.keys.push(row.key) + self.values.push(row.value);
        Ok(())
    }

    /// Appends a row with the timestamp, window and pane of the one before, which must exist.
    #[inline]
    pub(crate) fn push_like_previous(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.check_room(key.len() + value.len())?;
        self.byte_size += self.keys.push(key) + self.values.push(value);
        Ok(())
    }

    /// Bounding the total keeps every offset and row number within an `i32`.
    #[inline]
    fn check_room(&self, bytes: usize) -> Result<()> {
        if self.byte_size + bytes > MAX_ELEMENT_BYTES {
            return Err(CoderError::TooLarge);
        }
        Ok(())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.values.starts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The [`Block::byte_size`] of the rows so far.
    #[inline]
    pub fn byte_size(&self) -> usize {
        self.byte_size
    }

    /// Whether the block has reached [`BLOCK_BYTES`] or [`BLOCK_ROWS`].
    #[inline]
    pub fn is_full(&self) -> bool {
        self.byte_size >= BLOCK_BYTES || self.len() >= BLOCK_ROWS
    }

    /// Returns the rows so far, and starts afresh.
    pub fn finish(&mut self) -> Block {
        let len = self.len();
        let built = take(self);
        let timestamps = Int64Array::new(exact_buffer(built.timestamps), None);
        Block {
            keys: built.keys.finish(),
            values: built.values.finish(),
            timestamps: Runs::from_starts(&built.timestamp_starts, len, timestamps),
            windows: Runs::from_starts(&built.window_starts, len, built.windows.finish()),
            panes: Runs::from_starts(&built.pane_starts, len, built.panes.finish()),
        }
    }
}

/// A binary column that, unlike Arrow's builder, allocates nothing until it is used.
#[derive(Debug, Default)]
struct Binaries {
    starts: Vec<i32>,
    data: Vec<u8>,
}

impl Binaries {
    /// Returns the memory that the value takes.
    #[inline]
    fn push(&mut self, value: &[u8]) -> usize {
        self.starts.push(self.data.len() as i32);
        self.data.extend_from_slice(value);
        value.len() + OFFSET_SIZE
    }

    #[inline]
    fn ends_with(&self, value: &[u8]) -> bool {
        // These are a few bytes long, and a loop is quicker than a call to `memcmp`.
        let last = self.starts.last();
        last.is_some_and(|&start| self.data[start as usize..].iter().eq(value))
    }

    fn finish(mut self) -> BinaryArray {
        self.starts.reserve_exact(1);
        self.starts.push(self.data.len() as i32);
        let offsets = OffsetBuffer::new(exact_buffer(self.starts));
        BinaryArray::new(offsets, exact_buffer(self.data).into_inner(), None)
    }
}

/// Gives back spare capacity, so that the memory budget can trust [`Block::byte_size`].
fn exact_buffer<T: ArrowNativeType>(mut items: Vec<T>) -> ScalarBuffer<T> {
    items.shrink_to_fit();
    items.into()
}
