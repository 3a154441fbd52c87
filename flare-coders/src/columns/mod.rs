//! Typed conversion between encoded values and Arrow arrays.

mod cells;
mod decode;
mod decode_row;
mod encode;
mod encode_row;

use arrow::array::{Array, ArrayRef, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, TimeUnit};

use crate::Coder;
use crate::error::{CoderError, Result};

/// An offset, because Arrow needs a time zone database to make sense of the name `UTC`.
const UTC: &str = "+00:00";

/// Whether something may follow a value. If not, a string or byte array omits its length.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    Nested,
    Outer,
}

impl Coder {
    /// The type of this coder's columns. It depends on the coder alone, never on data.
    ///
    /// | Beam | Arrow |
    /// |---|---|
    /// | bytes, unknown coders | `Binary` |
    /// | string, bool, varint, double | `Utf8`, `Boolean`, `Int64`, `Float64` |
    /// | length prefix, nullable | that of the inner coder |
    /// | KV | `Struct(key, value)` |
    /// | iterable, array | `List` |
    /// | state-backed iterable | `Struct(values, token)` |
    /// | global window | a `Struct` with no fields |
    /// | interval window | `Struct(start, end)` |
    /// | custom window | `Struct(max_timestamp, window)` |
    /// | windowed value | `Struct(timestamp, windows, pane, value)` |
    /// | timer | `Struct(key, tag, windows, clear, fire_timestamp, hold_timestamp, pane)` |
    /// | pane | `Struct(is_first, is_last, timing, index, on_time_index, metadata)` |
    /// | sharded key | `Struct(shard_id, key)` |
    /// | row | a `Struct` of its fields |
    /// | map | `Map`, or a `List` of `Struct(key, value)` if keys may be null |
    /// | decimal | `Struct(scale, unscaled)`, as each value has its own scale |
    /// | date | `Date32` |
    /// | instants | `Timestamp` in UTC; nanoseconds reach only from 1677 to 2262 |
    ///
    /// All fields but a map's keys are nullable, since Beam's rows may omit any field.
    pub fn arrow_type(&self) -> DataType {
        let empty = self.decode_column([]);
        empty
            .expect("only a value can fail to decode")
            .data_type()
            .clone()
    }

    /// Decodes values, each of them exactly one nested encoding, into an array of
    /// [`Coder::arrow_type`].
    pub fn decode_column<'a>(
        &self,
        values: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<ArrayRef> {
        let cells: Vec<_> = values.into_iter().map(Some).collect();
        decode::column(self, &cells, Context::Nested)
    }

    /// The nested encoding of each value in an array of [`Coder::arrow_type`].
    pub fn encode_column(&self, array: &dyn Array) -> Result<LargeBinaryArray> {
        let (expected, found) = (self.arrow_type(), array.data_type());
        if expected != *found {
            let reason = format!("{self} needs an array of {expected}, not {found}");
            return Err(CoderError::Conversion(reason));
        }
        let mut out = Vec::new();
        let mut offsets = Vec::with_capacity(array.len() + 1);
        offsets.push(0);
        for index in 0..array.len() {
            encode::value(
                self,
                encode::Slot { array, index },
                Context::Nested,
                &mut out,
            )?;
            offsets.push(out.len() as i64);
        }
        let offsets = OffsetBuffer::new(offsets.into());
        Ok(LargeBinaryArray::try_new(offsets, out.into(), None)?)
    }
}

/// The coarsest unit that holds `digits` decimal places of a second, and how many it holds.
fn instant_unit(digits: u8) -> (TimeUnit, u8) {
    match digits {
        0..=3 => (TimeUnit::Millisecond, 3),
        4..=6 => (TimeUnit::Microsecond, 6),
        _ => (TimeUnit::Nanosecond, 9),
    }
}

fn power_of_ten(exponent: u8) -> i64 {
    10_i64.pow(exponent.into())
}

fn out_of_range(what: &str) -> CoderError {
    CoderError::Conversion(format!("{what} is out of range"))
}
