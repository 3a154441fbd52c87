//! A run-end encoded column: one value for each stretch of rows that share it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, RunArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int32Type;

use crate::error::{CoderError, Result};

/// Unlike a sliced [`RunArray`], this holds only the runs that its rows touch.
#[derive(Clone, Debug)]
pub(crate) struct Runs<A> {
    /// One for each run.
    pub values: A,
    /// Where each run ends, counted from `offset` rows before the first.
    ends: ScalarBuffer<i32>,
    offset: usize,
}

impl<A: Array + Clone + 'static> Runs<A> {
    /// The runs of a column with `len` rows, from the row at which each of them starts.
    pub fn from_starts(starts: &[i32], len: usize, values: A) -> Self {
        let last_end = (len > 0).then_some(len as i32);
        let ends: Vec<_> = starts.iter().skip(1).copied().chain(last_end).collect();
        Self {
            values,
            ends: ends.into(),
            offset: 0,
        }
    }

    pub fn from_array(array: &dyn Array, slice: fn(&A, usize, usize) -> A) -> Result<Self> {
        let wrong_type = CoderError::InvalidBlock("a run-end encoded column has the wrong type");
        let array = array.as_run_opt::<Int32Type>().ok_or(wrong_type.clone())?;
        let values: &A = array.values().as_any().downcast_ref().ok_or(wrong_type)?;
        let (ends, offset) = (array.run_ends().inner(), array.run_ends().offset());
        let covered = ends
            .iter()
            .try_fold(0, |start, &end| (start < end).then_some(end));
        if covered.is_none_or(|covered| (covered as usize) < offset + array.len())
            || values.len() != ends.len()
            || values.null_count() > 0
        {
            return Err(CoderError::InvalidBlock("its runs do not cover its rows"));
        }
        let runs = Self {
            values: values.clone(),
            ends: ends.clone(),
            offset,
        };
        Ok(runs.slice(0..array.len(), slice))
    }

    /// The column of `len` rows as an array with no offset, which every Arrow consumer handles.
    pub fn to_array(&self, len: usize) -> ArrayRef {
        let ends = (0..self.ends.len()).map(|run| self.end(run).min(len) as i32);
        let array = RunArray::try_new(&Int32Array::from_iter_values(ends), &self.values);
        Arc::new(array.expect("run ends rise, and there is a value for each"))
    }

    pub fn slice(&self, rows: Range<usize>, slice: fn(&A, usize, usize) -> A) -> Self {
        let first = self.run_of(rows.start);
        let last = rows.clone().next_back();
        let count = last.map_or(0, |last| self.run_of(last) + 1 - first);
        Self {
            values: slice(&self.values, first, count),
            ends: self.ends.slice(first, count),
            offset: self.offset + rows.start,
        }
    }

    pub fn run_of(&self, row: usize) -> usize {
        let row = self.offset + row;
        self.ends.partition_point(|&end| end as usize <= row)
    }

    /// The row after the last of `run`. For the last run it may lie beyond a slice's end.
    #[inline]
    pub fn end(&self, run: usize) -> usize {
        self.ends[run] as usize - self.offset
    }

    /// The memory taken by the run ends alone.
    pub fn ends_size(&self) -> usize {
        size_of_val(&*self.ends)
    }
}
