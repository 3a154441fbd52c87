//! Encodes Arrow values with standard coders.
//!
//! The array has been checked against [`Coder::arrow_type`], so no downcast here can fail.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{ArrowPrimitiveType, Float64Type, Int64Type, TimestampMillisecondType};

use super::{Context, encode_row};
use crate::Coder;
use crate::error::{CoderError, Result};
use crate::wire::{CONTINUED, IntervalWindow, Pane, Timing, put_bytes, put_timestamp, put_varint};

/// One position in an array. Reading a value from it fails if it is null.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    pub array: &'a dyn Array,
    pub index: usize,
}

impl<'a> Slot<'a> {
    pub fn is_null(self) -> bool {
        self.array.is_null(self.index)
    }

    pub fn required(self) -> Result<&'a dyn Array> {
        match self.is_null() {
            true => Err(CoderError::Conversion(
                "a null where the coder allows none".into(),
            )),
            false => Ok(self.array),
        }
    }

    pub fn primitive<T: ArrowPrimitiveType>(self) -> Result<T::Native> {
        Ok(self.required()?.as_primitive::<T>().value(self.index))
    }

    pub fn millis(self) -> Result<i64> {
        self.primitive::<TimestampMillisecondType>()
    }

    fn bool(self) -> Result<bool> {
        Ok(self.required()?.as_boolean().value(self.index))
    }

    fn bytes(self) -> Result<&'a [u8]> {
        Ok(self.required()?.as_binary::<i32>().value(self.index))
    }

    fn optional_bytes(self) -> Option<&'a [u8]> {
        (!self.is_null()).then(|| self.array.as_binary::<i32>().value(self.index))
    }

    fn text(self) -> Result<&'a str> {
        Ok(self.required()?.as_string::<i32>().value(self.index))
    }

    /// The struct's field with this index. The caller has checked the struct for null.
    pub fn field(self, field: usize) -> Self {
        Self {
            array: self.array.as_struct().column(field).as_ref(),
            index: self.index,
        }
    }

    pub fn fields<const N: usize>(self) -> Result<[Self; N]> {
        self.required()?;
        Ok(std::array::from_fn(|field| self.field(field)))
    }

    /// The items of a list, or the entries of a map.
    fn items(self) -> Result<impl ExactSizeIterator<Item = Self>> {
        let (array, offsets): (&dyn Array, _) = match self.required()?.as_map_opt() {
            Some(maps) => (maps.entries(), maps.value_offsets()),
            None => {
                let lists = self.array.as_list::<i32>();
                (lists.values().as_ref(), lists.value_offsets())
            }
        };
        let items = offsets[self.index] as usize..offsets[self.index + 1] as usize;
        Ok(items.map(move |index| Self { array, index }))
    }
}

/// The last part of a compound value inherits `context`; all others are nested.
pub(super) fn value(coder: &Coder, slot: Slot, context: Context, out: &mut Vec<u8>) -> Result<()> {
    let put_in_context = |out: &mut Vec<u8>, bytes| match context {
        Context::Nested => put_bytes(out, bytes),
        Context::Outer => out.extend_from_slice(bytes),
    };
    match coder {
        Coder::Bytes => put_in_context(out, slot.bytes()?),
        Coder::StringUtf8 => put_in_context(out, slot.text()?.as_bytes()),
        Coder::Unknown { .. } => out.extend_from_slice(slot.bytes()?),
        Coder::Bool => out.push(slot.bool()?.into()),
        Coder::VarInt => put_varint(out, slot.primitive::<Int64Type>()?),
        Coder::Double => out.extend(slot.primitive::<Float64Type>()?.to_be_bytes()),
        Coder::LengthPrefix(inner) => {
            let start = out.len();
            value(inner, slot, Context::Outer, out)?;
            let end = out.len();
            put_varint(out, (end - start) as i64);
            out[start..].rotate_left(end - start);
        }
        Coder::Nullable(inner) => nullable(slot, out, |out| value(inner, slot, context, out))?,
        Coder::Kv(key_coder, value_coder) => {
            let [key, last] = slot.fields()?;
            nested(key_coder, key, out)?;
            value(value_coder, last, context, out)?;
        }
        Coder::Iterable(item) => iterable(item, slot, out)?,
        Coder::StateBackedIterable(item) => state_backed_iterable(item, slot, out)?,
        Coder::GlobalWindow => slot.required().map(drop)?,
        Coder::IntervalWindow => {
            let [start, end] = slot.fields()?;
            let (start, end) = (start.millis()?, end.millis()?);
            IntervalWindow { start, end }.encode(out);
        }
        Coder::CustomWindow(inner) => {
            let [max_timestamp, window] = slot.fields()?;
            put_timestamp(out, max_timestamp.millis()?);
            nested(inner, window, out)?;
        }
        Coder::WindowedValue {
            value: inner,
            window,
        } => {
            let [timestamp, windows, firing, last] = slot.fields()?;
            put_timestamp(out, timestamp.millis()?);
            iterable(window, windows, out)?;
            pane(firing)?.encode(out);
            value(inner, last, context, out)?;
        }
        Coder::ParamWindowedValue { value: inner, .. } => {
            let [_, _, _, last] = slot.fields()?;
            value(inner, last, context, out)?;
        }
        Coder::Timer { key, window } => timer(key, window, slot, out)?,
        Coder::ShardedKey(inner) => {
            let [shard_id, key] = slot.fields()?;
            put_bytes(out, shard_id.bytes()?);
            nested(inner, key, out)?;
        }
        Coder::Row(schema) => encode_row::row(schema, slot, out)?,
    }
    Ok(())
}

pub(super) fn nested(coder: &Coder, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    value(coder, slot, Context::Nested, out)
}

pub(super) fn nullable(
    slot: Slot,
    out: &mut Vec<u8>,
    put_value: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push((!slot.is_null()).into());
    if slot.is_null() {
        Ok(())
    } else {
        put_value(out)
    }
}

/// Writes the number of a list's items or a map's entries, then each of them.
pub(super) fn counted(
    slot: Slot,
    out: &mut Vec<u8>,
    put_item: impl Fn(Slot, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut items = slot.items()?;
    out.extend((items.len() as i32).to_be_bytes());
    items.try_for_each(|item| put_item(item, out))
}

fn iterable(item: &Coder, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    counted(slot, out, |slot, out| nested(item, slot, out))
}

fn state_backed_iterable(item: &Coder, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    let [values, token] = slot.fields()?;
    let Some(token) = token.optional_bytes() else {
        return iterable(item, values, out);
    };
    let mut items = values.items()?;
    out.extend(CONTINUED.to_be_bytes());
    if items.len() > 0 {
        put_varint(out, items.len() as i64);
    }
    items.try_for_each(|slot| nested(item, slot, out))?;
    put_varint(out, CONTINUED.into());
    put_bytes(out, token);
    Ok(())
}

fn timer(key_coder: &Coder, window: &Coder, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    let [key, tag, windows, clear, fire, hold, firing] = slot.fields()?;
    nested(key_coder, key, out)?;
    nested(&Coder::StringUtf8, tag, out)?;
    iterable(window, windows, out)?;
    nested(&Coder::Bool, clear, out)?;
    if !clear.bool()? {
        put_timestamp(out, fire.millis()?);
        put_timestamp(out, hold.millis()?);
        pane(firing)?.encode(out);
    }
    Ok(())
}

fn pane(slot: Slot<'_>) -> Result<Pane<'_>> {
    let [is_first, is_last, timing, index, on_time_index, metadata] = slot.fields()?;
    let name = timing.text()?;
    let timing = Timing::ALL.into_iter().find(|timing| timing.name() == name);
    Ok(Pane {
        is_first: is_first.bool()?,
        is_last: is_last.bool()?,
        timing: timing
            .ok_or_else(|| CoderError::Conversion(format!("{name:?} is not a timing")))?,
        index: index.primitive::<Int64Type>()?,
        on_time_index: on_time_index.primitive::<Int64Type>()?,
        metadata: metadata.optional_bytes(),
    })
}
