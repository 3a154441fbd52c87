//! Decodes columns of standard coders' values.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use arrow::datatypes::{Float64Type, Int64Type};

use super::cells::{
    Cell, Items, binaries, bools, millis_array, parse, present, primitives, split, split_pair,
    strings, structs, timestamps,
};
use super::{Context, decode_row};
use crate::Coder;
use crate::error::Result;
use crate::framing::{Header, read_timer};
use crate::wire::{
    IntervalWindow, Pane, read_array, read_bytes, read_span, read_state_backed_iterable,
    read_timestamp, read_varint,
};

/// The last part of a compound value inherits `context`; all others are nested.
pub(super) fn column(coder: &Coder, cells: &[Cell<'_>], context: Context) -> Result<ArrayRef> {
    match coder {
        Coder::Bytes if context == Context::Outer => binaries(cells),
        Coder::StringUtf8 if context == Context::Outer => strings(cells),
        Coder::Bytes => binaries(&parse(cells, read_bytes)?),
        Coder::StringUtf8 => strings(&parse(cells, read_bytes)?),
        Coder::Unknown { .. } => binaries(cells),
        Coder::Bool => bools(cells),
        Coder::VarInt => primitives::<Int64Type>(cells, read_varint),
        Coder::Double => {
            primitives::<Float64Type>(cells, |input| read_array(input).map(f64::from_be_bytes))
        }
        Coder::LengthPrefix(inner) => column(inner, &parse(cells, read_bytes)?, Context::Outer),
        Coder::Nullable(inner) => column(inner, &present(cells)?, context),
        Coder::Kv(key, value) => {
            let [keys, values] = split_pair(cells, |input| key.read(input))?;
            let values = column(value, &values, context)?;
            structs(cells, [("key", nested(key, &keys)?), ("value", values)])
        }
        Coder::Iterable(item) => iterables(item, cells),
        Coder::StateBackedIterable(item) => state_backed_iterables(item, cells),
        Coder::GlobalWindow => parse(cells, |_| Ok(())).and_then(|_| structs(cells, [])),
        Coder::IntervalWindow => {
            let windows = parse(cells, IntervalWindow::read)?;
            let starts = millis_array(project(&windows, |window| window.start));
            let ends = millis_array(project(&windows, |window| window.end));
            structs(cells, [("start", starts), ("end", ends)])
        }
        Coder::CustomWindow(window) => {
            let [ends, windows] = split_pair(cells, |input| read_span(input, read_timestamp))?;
            let (ends, windows) = (timestamps(&ends)?, nested(window, &windows)?);
            structs(cells, [("max_timestamp", ends), ("window", windows)])
        }
        Coder::WindowedValue { value, window } => {
            let read_header = |input: &mut _| Ok(Header::read(window, input)?.bytes);
            let [headers, values] = split_pair(cells, read_header)?;
            windowed_values(window, &headers, column(value, &values, context)?)
        }
        Coder::ParamWindowedValue {
            value,
            window,
            header,
        } => {
            let headers: Vec<_> = project(cells, |_| header.as_slice()).collect();
            windowed_values(window, &headers, column(value, cells, context)?)
        }
        Coder::Timer { key, window } => timers(key, window, cells),
        Coder::ShardedKey(key) => {
            let [shards, keys] = split_pair(cells, read_bytes)?;
            structs(
                cells,
                [
                    ("shard_id", binaries(&shards)?),
                    ("key", nested(key, &keys)?),
                ],
            )
        }
        Coder::Row(schema) => decode_row::rows(schema, cells),
    }
}

pub(super) fn nested(coder: &Coder, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    column(coder, cells, Context::Nested)
}

fn iterables(item: &Coder, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    Items::of_iterables(cells, |input| item.read(input))?.into_list(|items| nested(item, items))
}

fn state_backed_iterables(item: &Coder, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    let mut tokens = Vec::new();
    let items = Items::collect(cells, |input, items| {
        let read_item = |input: &mut _| item.read(input).map(|item| items.push(Some(item)));
        read_state_backed_iterable(input, read_item).map(|token| tokens.push(token))
    })?;
    let values = items.into_list(|items| nested(item, items))?;
    let mut tokens = tokens.into_iter();
    let tokens: Vec<_> = cells
        .iter()
        .map(|cell| cell.and_then(|_| tokens.next()?))
        .collect();
    structs(cells, [("values", values), ("token", binaries(&tokens)?)])
}

fn windowed_values(window: &Coder, headers: &[Cell<'_>], values: ArrayRef) -> Result<ArrayRef> {
    let parsed = parse(headers, |input| Header::read(window, input))?;
    let window_cells: Vec<_> = project(&parsed, |header| header.windows).collect();
    let pane_cells: Vec<_> = project(&parsed, |header| header.pane).collect();
    let children = [
        (
            "timestamp",
            millis_array(project(&parsed, |header| header.timestamp)),
        ),
        ("windows", iterables(window, &window_cells)?),
        ("pane", panes(&pane_cells)?),
        ("value", values),
    ];
    structs(headers, children)
}

fn timers(key: &Coder, window: &Coder, cells: &[Cell<'_>]) -> Result<ArrayRef> {
    let [keys, tags, windows, clear, fire, hold, pane] =
        split(cells, |input| read_timer(key, window, input))?;
    let children = [
        ("key", nested(key, &keys)?),
        ("tag", nested(&Coder::StringUtf8, &tags)?),
        ("windows", iterables(window, &windows)?),
        ("clear", bools(&clear)?),
        ("fire_timestamp", timestamps(&fire)?),
        ("hold_timestamp", timestamps(&hold)?),
        ("pane", panes(&pane)?),
    ];
    structs(cells, children)
}

fn panes(cells: &[Cell<'_>]) -> Result<ArrayRef> {
    let panes = parse(cells, Pane::read)?;
    let flags = |get: fn(&Pane) -> bool| Arc::new(BooleanArray::from_iter(project(&panes, get)));
    let indices = |get: fn(&Pane) -> i64| Arc::new(Int64Array::from_iter(project(&panes, get)));
    let timings = StringArray::from_iter(project(&panes, |pane| pane.timing.name()));
    let metadata: Vec<_> = panes.iter().map(|pane| pane.as_ref()?.metadata).collect();
    let children: [(_, ArrayRef); _] = [
        ("is_first", flags(|pane| pane.is_first)),
        ("is_last", flags(|pane| pane.is_last)),
        ("timing", Arc::new(timings)),
        ("index", indices(|pane| pane.index)),
        ("on_time_index", indices(|pane| pane.on_time_index)),
        ("metadata", binaries(&metadata)?),
    ];
    structs(cells, children)
}

fn project<T, U>(values: &[Option<T>], get: impl Fn(&T) -> U) -> impl Iterator<Item = Option<U>> {
    values.iter().map(move |value| value.as_ref().map(&get))
}
