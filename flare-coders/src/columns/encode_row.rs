//! Encodes Arrow values as rows and their fields.

use arrow::datatypes::{
    Date32Type, Float32Type, Int8Type, Int16Type, Int32Type, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};

use super::encode::{Slot, counted, nested, nullable};
use super::{instant_unit, out_of_range, power_of_ten};
use crate::error::{CoderError, Result};
use crate::wire::{put_timestamp, put_varint};
use crate::{Coder, FieldType, RowSchema};

pub(super) fn row(schema: &RowSchema, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    slot.required()?;
    let fields = || {
        schema
            .wire_fields()
            .map(|(index, field)| (slot.field(index), field))
    };
    let nulls = || (0..).zip(fields()).filter(|(_, (slot, _))| slot.is_null());
    let bitmap_len = nulls().last().map_or(0, |(position, _)| position / 8 + 1);
    put_header(schema, bitmap_len, out);
    let bitmap = out.len();
    out.resize(bitmap + bitmap_len, 0);
    for (position, _) in nulls() {
        out[bitmap + position / 8] |= 1 << (position % 8);
    }
    let mut present = fields().filter(|(slot, _)| !slot.is_null());
    present.try_for_each(|(slot, field)| value(&field.field_type, slot, out))
}

fn put_header(schema: &RowSchema, bitmap_len: usize, out: &mut Vec<u8>) {
    put_varint(out, schema.fields().len() as i64);
    put_varint(out, bitmap_len as i64);
}

fn value(field_type: &FieldType, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    match field_type {
        FieldType::Int64 => nested(&Coder::VarInt, slot, out)?,
        FieldType::Double => nested(&Coder::Double, slot, out)?,
        FieldType::String => nested(&Coder::StringUtf8, slot, out)?,
        FieldType::Bool => nested(&Coder::Bool, slot, out)?,
        FieldType::Bytes => nested(&Coder::Bytes, slot, out)?,
        FieldType::Byte => out.extend(slot.primitive::<Int8Type>()?.to_be_bytes()),
        FieldType::Int16 => out.extend(slot.primitive::<Int16Type>()?.to_be_bytes()),
        FieldType::Int32 => put_int32(out, slot.primitive::<Int32Type>()?),
        FieldType::Float => out.extend(slot.primitive::<Float32Type>()?.to_be_bytes()),
        FieldType::Date => put_varint(out, slot.primitive::<Date32Type>()?.into()),
        FieldType::MillisInstant => put_timestamp(out, slot.millis()?),
        FieldType::Instant { digits, parts } => instant(*digits, parts, slot, out)?,
        FieldType::Decimal => {
            let [scale, unscaled] = slot.fields()?;
            value(&FieldType::Int32, scale, out)?;
            value(&FieldType::Bytes, unscaled, out)?;
        }
        FieldType::Array(item) => counted(slot, out, |slot, out| value(item, slot, out))?,
        FieldType::Map(key_type, value_type) => counted(slot, out, |entry, out| {
            let [key, mapped] = entry.fields()?;
            value(key_type, key, out)?;
            value(value_type, mapped, out)
        })?,
        FieldType::Row(schema) => row(schema, slot, out)?,
        FieldType::Nullable(inner) => nullable(slot, out, |out| value(inner, slot, out))?,
    }
    Ok(())
}

/// Java refuses a negative value whose sign is extended to 64 bits.
fn put_int32(out: &mut Vec<u8>, value: i32) {
    put_varint(out, value.cast_unsigned().into());
}

fn instant(digits: u8, parts: &RowSchema, slot: Slot, out: &mut Vec<u8>) -> Result<()> {
    let (unit, unit_digits) = instant_unit(digits);
    let ticks = match unit {
        TimeUnit::Nanosecond => slot.primitive::<TimestampNanosecondType>()?,
        TimeUnit::Microsecond => slot.primitive::<TimestampMicrosecondType>()?,
        _ => slot.millis()?,
    };
    let (second, step) = (
        power_of_ten(unit_digits),
        power_of_ten(unit_digits - digits),
    );
    if ticks % step != 0 {
        let reason = format!("an instant has more than {digits} decimal places");
        return Err(CoderError::Conversion(reason));
    }
    let values = [ticks.div_euclid(second), ticks.rem_euclid(second) / step];
    let too_wide = |_| out_of_range("an instant");
    put_header(parts, 0, out);
    for (index, field) in parts.wire_fields() {
        let part = values[index];
        match field.field_type {
            FieldType::Int16 => out.extend(i16::try_from(part).map_err(too_wide)?.to_be_bytes()),
            FieldType::Int32 => put_int32(out, part.try_into().map_err(too_wide)?),
            _ => put_varint(out, part),
        }
    }
    Ok(())
}
