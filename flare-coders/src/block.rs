//! Blocks: runs of a PCollection's elements, held as Arrow columns of still-encoded bytes.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch};

use crate::error::{CoderError, Result};
use crate::runs::Runs;
use crate::wire::{NO_FIRING_PANE, put_timestamp};
use crate::{MAX_TIMESTAMP, MIN_TIMESTAMP};

const COLUMNS: [&str; 5] = ["key", "value", "timestamp", "window", "pane"];

/// One element in one window.
///
/// `key` followed by `value` is the element's nested encoding; `key` is empty unless the element
/// is a KV.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Milliseconds since the epoch.
    pub timestamp: i64,
    pub window: &'a [u8],
    pub pane: &'a [u8],
}

impl<'a> Row<'a> {
    /// An element in the global window, at the beginning of time, that no trigger produced.
    pub fn global(key: &'a [u8], value: &'a [u8]) -> Self {
        Self {
            key,
            value,
            timestamp: MIN_TIMESTAMP,
            window: &[],
            pane: NO_FIRING_PANE,
        }
    }
}

/// An immutable sequence of rows. Clones and slices share its memory.
#[derive(Clone, Debug)]
pub struct Block {
    pub(crate) keys: BinaryArray,
    pub(crate) values: BinaryArray,
    pub(crate) timestamps: Runs<Int64Array>,
    pub(crate) windows: Runs<BinaryArray>,
    pub(crate) panes: Runs<BinaryArray>,
}

/// Adjacent rows with the same timestamp, window and pane.
struct Stretch<'a> {
    rows: Range<usize>,
    timestamp: i64,
    window: &'a [u8],
    pane: &'a [u8],
}

impl Block {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The memory that these rows take. A slice keeps the rest of its block alive as well.
    pub fn byte_size(&self) -> usize {
        let binary = [
            &self.keys,
            &self.values,
            &self.windows.values,
            &self.panes.values,
        ];
        let size = |array: &BinaryArray| data_len(array) + array.len() * size_of::<i32>();
        binary.into_iter().map(size).sum::<usize>()
            + self.timestamps.values.len() * size_of::<i64>()
            + self.timestamps.ends_size()
            + self.windows.ends_size()
            + self.panes.ends_size()
    }

    /// The earliest timestamp of any row, or [`MAX_TIMESTAMP`] if there are none.
    pub fn min_timestamp(&self) -> i64 {
        let timestamps = self.timestamps.values.values().iter();
        timestamps.copied().min().unwrap_or(MAX_TIMESTAMP)
    }

    /// The given rows, without copying. Panics if they are out of bounds.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            keys: self.keys.slice(rows.start, rows.len()),
            values: self.values.slice(rows.start, rows.len()),
            timestamps: self.timestamps.slice(rows.clone(), Int64Array::slice),
            windows: self.windows.slice(rows.clone(), BinaryArray::slice),
            panes: self.panes.slice(rows, BinaryArray::slice),
        }
    }

    /// Panics if `index` is out of bounds.
    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        self.keys.value(index)
    }

    /// Panics if `index` is out of bounds.
    #[inline]
    pub fn value(&self, index: usize) -> &[u8] {
        self.values.value(index)
    }

    /// Finds a row by binary search; [`Block::rows`] needs none. Panics if it is out of bounds.
    pub fn row(&self, index: usize) -> Row<'_> {
        Row {
            key: self.key(index),
            value: self.value(index),
            timestamp: self.timestamps.values.value(self.timestamps.run_of(index)),
            window: self.windows.values.value(self.windows.run_of(index)),
            pane: self.panes.values.value(self.panes.run_of(index)),
        }
    }

    /// Every row, in order.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.stretches().flat_map(move |stretch| {
            stretch.rows.map(move |index| Row {
                key: self.key(index),
                value: self.value(index),
                timestamp: stretch.timestamp,
                window: stretch.window,
                pane: stretch.pane,
            })
        })
    }

    /// Appends every row as a windowed value, the form that a data port carries.
    pub fn encode_into(&self, out: &mut Vec<u8>) {
        const SHORTEST_HEADER: usize = 13;
        out.reserve(data_len(&self.keys) + data_len(&self.values) + self.len() * SHORTEST_HEADER);
        let mut header = Vec::new();
        for stretch in self.stretches() {
            header.clear();
            put_timestamp(&mut header, stretch.timestamp);
            header.extend_from_slice(&1_i32.to_be_bytes());
            header.extend_from_slice(stretch.window);
            header.extend_from_slice(stretch.pane);
            for index in stretch.rows {
                out.extend_from_slice(&header);
                out.extend_from_slice(self.key(index));
                out.extend_from_slice(self.value(index));
            }
        }
    }

    /// The columns `key`, `value`, `timestamp`, `window` and `pane`, the last three run-end
    /// encoded. The schema is the same for every block.
    pub fn to_record_batch(&self) -> RecordBatch {
        let arrays: [ArrayRef; 5] = [
            Arc::new(self.keys.clone()),
            Arc::new(self.values.clone()),
            self.timestamps.to_array(self.len()),
            self.windows.to_array(self.len()),
            self.panes.to_array(self.len()),
        ];
        let columns = COLUMNS.into_iter().zip(arrays);
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, false)))
            .expect("a block's columns are equally long and have no nulls")
    }

    /// The inverse of [`Block::to_record_batch`].
    pub fn from_record_batch(batch: RecordBatch) -> Result<Self> {
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        if !names.eq(COLUMNS) {
            return Err(CoderError::InvalidBlock("it has the wrong columns"));
        }
        let binary = |index| {
            let array = batch.column(index).as_binary_opt();
            let array = array.filter(|array| array.null_count() == 0).cloned();
            array.ok_or(CoderError::InvalidBlock(
                "its keys or values are not all bytes",
            ))
        };
        Ok(Self {
            keys: binary(0)?,
            values: binary(1)?,
            timestamps: Runs::from_array(batch.column(2), Int64Array::slice)?,
            windows: Runs::from_array(batch.column(3), BinaryArray::slice)?,
            panes: Runs::from_array(batch.column(4), BinaryArray::slice)?,
        })
    }

    fn stretches(&self) -> impl Iterator<Item = Stretch<'_>> {
        let (mut start, mut timestamp, mut window, mut pane) = (0, 0, 0, 0);
        std::iter::from_fn(move || {
            if start == self.len() {
                return None;
            }
            let timestamp_end = self.timestamps.end(timestamp);
            let window_end = self.windows.end(window);
            let pane_end = self.panes.end(pane);
            let end = timestamp_end.min(window_end).min(pane_end).min(self.len());
            let stretch = Stretch {
                rows: start..end,
                timestamp: self.timestamps.values.value(timestamp),
                window: self.windows.values.value(window),
                pane: self.panes.values.value(pane),
            };
            start = end;
            timestamp += usize::from(end == timestamp_end);
            window += usize::from(end == window_end);
            pane += usize::from(end == pane_end);
            Some(stretch)
        })
    }
}

/// The total length of the array's values, which may be less than that of its buffer.
fn data_len(array: &BinaryArray) -> usize {
    let offsets = array.value_offsets();
    (offsets[array.len()] - offsets[0]) as usize
}
