//! The steps of decoding a column: cut its values into parts, and build arrays from the parts.
//!
//! Working a column at a time chooses the code for a type once, not once for every value.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, PrimitiveArray, StringArray, StructArray,
    TimestampMillisecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, Field, Fields};

use super::{UTC, out_of_range};
use crate::MAX_ELEMENT_BYTES;
use crate::error::{CoderError, Result};
use crate::wire::{read_bool, read_iterable, read_timestamp};

/// Exactly the bytes of one value, or `None` for a null.
pub(super) type Cell<'a> = Option<&'a [u8]>;

/// Runs `read` on a cell, which it must use up.
pub(super) fn read_whole<'a, T>(
    mut cell: &'a [u8],
    read: impl FnOnce(&mut &'a [u8]) -> Result<T>,
) -> Result<T> {
    let value = read(&mut cell)?;
    match cell {
        [] => Ok(value),
        _ => Err(CoderError::Malformed("bytes are left over after a value")),
    }
}

/// Runs `read` on each cell that is not null.
pub(super) fn parse<'a, T>(
    cells: &[Cell<'a>],
    mut read: impl FnMut(&mut &'a [u8]) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let values = cells
        .iter()
        .map(|cell| cell.map(|cell| read_whole(cell, &mut read)));
    values.map(Option::transpose).collect()
}

/// Cuts each cell into `N` parts. All the parts of a null are null.
pub(super) fn split<'a, const N: usize>(
    cells: &[Cell<'a>],
    mut cut: impl FnMut(&mut &'a [u8]) -> Result<[Cell<'a>; N]>,
) -> Result<[Vec<Cell<'a>>; N]> {
    let mut columns = [(); N].map(|()| Vec::with_capacity(cells.len()));
    for cell in cells {
        let parts = cell.map_or(Ok([None; N]), |cell| read_whole(cell, &mut cut))?;
        for (column, part) in columns.iter_mut().zip(parts) {
            column.push(part);
        }
    }
    Ok(columns)
}

/// Cuts each cell into what `read_first` takes and the rest.
pub(super) fn split_pair<'a>(
    cells: &[Cell<'a>],
    read_first: impl Fn(&mut &'a [u8]) -> Result<&'a [u8]>,
) -> Result<[Vec<Cell<'a>>; 2]> {
    split(cells, |input| {
        Ok([Some(read_first(input)?), Some(take(input))])
    })
}

/// Strips each cell's presence byte.
pub(super) fn present<'a>(cells: &[Cell<'a>]) -> Result<Vec<Cell<'a>>> {
    let [inner] = split(cells, |input| Ok([read_bool(input)?.then(|| take(input))]))?;
    Ok(inner)
}

/// The items of a column of iterables, end to end.
pub(super) struct Items<'a> {
    pub cells: Vec<Cell<'a>>,
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
}

impl<'a> Items<'a> {
    /// `read_items` appends the items of one iterable.
    pub fn collect(
        iterables: &[Cell<'a>],
        mut read_items: impl FnMut(&mut &'a [u8], &mut Vec<Cell<'a>>) -> Result<()>,
    ) -> Result<Self> {
        let mut cells = Vec::new();
        let mut offsets = vec![0];
        for iterable in iterables {
            if let Some(iterable) = iterable {
                read_whole(iterable, |input| read_items(input, &mut cells))?;
            }
            offsets.push(i32::try_from(cells.len()).map_err(|_| out_of_range("an item count"))?);
        }
        Ok(Self {
            cells,
            offsets: OffsetBuffer::new(offsets.into()),
            nulls: nulls(iterables),
        })
    }

    pub fn of_iterables(
        iterables: &[Cell<'a>],
        read_item: impl Fn(&mut &'a [u8]) -> Result<&'a [u8]>,
    ) -> Result<Self> {
        Self::collect(iterables, |input, items| {
            read_iterable(input, |input| {
                read_item(input).map(|item| items.push(Some(item)))
            })
        })
    }

    pub fn into_list(
        self,
        decode: impl FnOnce(&[Cell<'a>]) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let values = decode(&self.cells)?;
        let field = Field::new_list_field(values.data_type().clone(), true);
        let list = ListArray::try_new(field.into(), self.offsets, values, self.nulls)?;
        Ok(Arc::new(list))
    }
}

fn nulls(cells: &[Cell<'_>]) -> Option<NullBuffer> {
    let valid = || cells.iter().map(Option::is_some).collect();
    cells.contains(&None).then(valid)
}

/// A struct array that is null where `cells` is.
pub(super) fn structs<'n>(
    cells: &[Cell<'_>],
    children: impl IntoIterator<Item = (&'n str, ArrayRef)>,
) -> Result<ArrayRef> {
    let (fields, arrays): (Vec<_>, Vec<_>) = children
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    let fields = Fields::from(fields);
    let array = StructArray::try_new_with_length(fields, arrays, nulls(cells), cells.len())?;
    Ok(Arc::new(array))
}

pub(super) fn primitives<'a, T: ArrowPrimitiveType>(
    cells: &[Cell<'a>],
    read: impl FnMut(&mut &'a [u8]) -> Result<T::Native>,
) -> Result<ArrayRef> {
    Ok(Arc::new(PrimitiveArray::<T>::from_iter(parse(
        cells, read,
    )?)))
}

pub(super) fn bools(cells: &[Cell<'_>]) -> Result<ArrayRef> {
    Ok(Arc::new(BooleanArray::from(parse(cells, read_bool)?)))
}

pub(super) fn timestamps(cells: &[Cell<'_>]) -> Result<ArrayRef> {
    Ok(millis_array(parse(cells, read_timestamp)?))
}

pub(super) fn millis_array(millis: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(TimestampMillisecondArray::from_iter(millis).with_timezone(UTC))
}

/// The cells themselves, as bytes.
pub(super) fn binaries(cells: &[Cell<'_>]) -> Result<ArrayRef> {
    Ok(Arc::new(binary_array(cells)?))
}

/// The cells themselves, as text.
pub(super) fn strings(cells: &[Cell<'_>]) -> Result<ArrayRef> {
    Ok(Arc::new(StringArray::try_from_binary(binary_array(
        cells,
    )?)?))
}

fn binary_array(cells: &[Cell<'_>]) -> Result<BinaryArray> {
    if cells.iter().flatten().map(|cell| cell.len()).sum::<usize>() > MAX_ELEMENT_BYTES {
        return Err(out_of_range("a column's size"));
    }
    Ok(cells.iter().copied().collect())
}
