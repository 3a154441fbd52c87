//! Decodes columns of rows and of their fields.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, MapArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Field, Float32Type, Int8Type, Int16Type, Int32Type};

use super::cells::{
    Cell, Items, parse, present, primitives, read_whole, split_pair, structs, timestamps,
};
use super::decode::nested;
use super::{UTC, instant_unit, out_of_range, power_of_ten};
use crate::error::{CoderError, Result};
use crate::wire::{read_array, read_span, read_varint};
use crate::{Coder, FieldType, RowSchema};

pub(super) fn rows(schema: &RowSchema, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    let mut columns = vec![vec![None; cells.len()]; schema.fields().len()];
    for (row, cell) in cells.iter().enumerate() {
        if let Some(cell) = cell {
            let visit = |field: usize, bytes| columns[field][row] = Some(bytes);
            read_whole(cell, |input| schema.read(input, visit))?;
        }
    }
    let children = schema.fields().iter().zip(columns);
    let children =
        children.map(|(field, cells)| Ok((&*field.name, column(&field.field_type, &cells)?)));
    structs(cells, children.collect::<Result<Vec<_>>>()?)
}

fn column(field_type: &FieldType, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    match field_type {
        FieldType::Int64 => nested(&Coder::VarInt, cells),
        FieldType::Double => nested(&Coder::Double, cells),
        FieldType::String => nested(&Coder::StringUtf8, cells),
        FieldType::Bool => nested(&Coder::Bool, cells),
        FieldType::Bytes => nested(&Coder::Bytes, cells),
        FieldType::Byte => {
            primitives::<Int8Type>(cells, |input| read_array(input).map(i8::from_be_bytes))
        }
        FieldType::Int16 => primitives::<Int16Type>(cells, read_int16),
        FieldType::Int32 => primitives::<Int32Type>(cells, read_int32),
        FieldType::Float => {
            primitives::<Float32Type>(cells, |input| read_array(input).map(f32::from_be_bytes))
        }
        FieldType::Date => primitives::<Date32Type>(cells, |input| {
            i32::try_from(read_varint(input)?).map_err(|_| out_of_range("a date"))
        }),
        FieldType::MillisInstant => timestamps(cells),
        FieldType::Instant { digits, parts } => {
            let ticks = parse(cells, |input| read_instant(*digits, parts, input))?;
            let timestamp = DataType::Timestamp(instant_unit(*digits).0, Some(UTC.into()));
            Ok(cast(&Int64Array::from(ticks), &timestamp)?)
        }
        FieldType::Decimal => {
            let [scales, unscaled] = split_pair(cells, |input| read_span(input, read_varint))?;
            let scales = column(&FieldType::Int32, &scales)?;
            let unscaled = column(&FieldType::Bytes, &unscaled)?;
            structs(cells, [("scale", scales), ("unscaled", unscaled)])
        }
        FieldType::Array(item) => Items::of_iterables(cells, |input| item.read(input))?
            .into_list(|items| column(item, items)),
        FieldType::Map(key, value) => maps(key, value, cells),
        FieldType::Row(schema) => rows(schema, cells),
        FieldType::Nullable(inner) => column(inner, &present(cells)?),
    }
}

fn maps(key: &FieldType, value: &FieldType, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    let items = Items::of_iterables(cells, |input| {
        read_span(input, |input| {
            key.read(input).and_then(|_| value.read(input))
        })
    })?;
    let [keys, values] = split_pair(&items.cells, |input| key.read(input))?;
    let children = [
        ("key", column(key, &keys)?),
        ("value", column(value, &values)?),
    ];
    let entries = structs(&items.cells, children)?;
    if let FieldType::Nullable(_) = key {
        return items.into_list(|_| Ok(entries));
    }
    let (fields, arrays, _) = entries.as_struct().clone().into_parts();
    let key_field = fields[0].as_ref().clone().with_nullable(false);
    let fields = vec![key_field.into(), fields[1].clone()];
    let entries = StructArray::try_new(fields.clone().into(), arrays, None)?;
    let field = Field::new_struct("entries", fields, false);
    let maps = MapArray::try_new(field.into(), items.offsets, entries, items.nulls, false)?;
    Ok(Arc::new(maps))
}

fn read_int16(input: &mut &[u8]) -> Result<i16> {
    read_array(input).map(i16::from_be_bytes)
}

/// Java and Python write a negative value as its 32 bits, and Go extends its sign to 64.
fn read_int32(input: &mut &[u8]) -> Result<i32> {
    let value = read_varint(input)?;
    let value = i32::try_from(value).or(u32::try_from(value).map(u32::cast_signed));
    value.map_err(|_| out_of_range("a 32-bit integer"))
}

/// The time since the epoch, in the unit that [`instant_unit`] chooses.
fn read_instant(digits: u8, parts: &RowSchema, input: &mut &[u8]) -> Result<i64> {
    let mut cells = [None; 2];
    parts.read(input, |index, bytes| cells[index] = Some(bytes))?;
    let part = |index: usize| -> Result<i128> {
        let input = &mut cells[index].ok_or(CoderError::Malformed("an instant lacks a part"))?;
        match parts.fields()[index].field_type {
            FieldType::Int16 => read_int16(input).map(i128::from),
            FieldType::Int32 => read_int32(input).map(i128::from),
            _ => read_varint(input).map(i128::from),
        }
    };
    let (_, unit_digits) = instant_unit(digits);
    let ticks = part(0)? * i128::from(power_of_ten(unit_digits))
        + part(1)? * i128::from(power_of_ten(unit_digits - digits));
    i64::try_from(ticks).map_err(|_| out_of_range("an instant"))
}
