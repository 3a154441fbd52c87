//! Finds where encoded values end, without decoding them.

use crate::error::{CoderError, Result};
use crate::wire::{
    IntervalWindow, Pane, read_array, read_bool, read_bytes, read_count, read_iterable, read_span,
    read_state_backed_iterable, read_timestamp, read_varint,
};
use crate::{Coder, FieldType, RowSchema};

impl Coder {
    /// The length of the first value in `bytes`, in the nested context.
    pub fn encoded_len(&self, mut bytes: &[u8]) -> Result<usize> {
        self.read(&mut bytes).map(<[u8]>::len)
    }

    /// Whether the end of every value can be found: all unknown parts are under a length prefix.
    pub fn is_frameable(&self) -> bool {
        match self {
            Self::Unknown { .. } => false,
            Self::Iterable(part)
            | Self::StateBackedIterable(part)
            | Self::Nullable(part)
            | Self::CustomWindow(part)
            | Self::ShardedKey(part)
            | Self::ParamWindowedValue { value: part, .. } => part.is_frameable(),
            Self::Kv(first, second)
            | Self::WindowedValue {
                value: first,
                window: second,
            }
            | Self::Timer {
                key: first,
                window: second,
            } => first.is_frameable() && second.is_frameable(),
            _ => true,
        }
    }

    /// Takes the bytes of one value off the front of `input`.
    #[inline]
    pub(crate) fn read<'a>(&self, input: &mut &'a [u8]) -> Result<&'a [u8]> {
        read_span(input, |input| self.skip(input))
    }

    /// Handles the commonest leaves in the caller's loop, where the recursive rest cannot go.
    #[inline]
    fn skip(&self, input: &mut &[u8]) -> Result<()> {
        match self {
            Self::Bytes | Self::StringUtf8 | Self::LengthPrefix(_) => read_bytes(input).map(drop),
            Self::VarInt => read_varint(input).map(drop),
            _ => self.skip_any(input),
        }
    }

    fn skip_any(&self, input: &mut &[u8]) -> Result<()> {
        match self {
            Self::Bytes | Self::StringUtf8 | Self::LengthPrefix(_) | Self::VarInt => {
                self.skip(input)
            }
            Self::Bool => read_bool(input).map(drop),
            Self::Double => read_array::<8>(input).map(drop),
            Self::Kv(key, value) => key.skip(input).and_then(|()| value.skip(input)),
            Self::Iterable(item) => read_iterable(input, |input| item.skip(input)),
            Self::StateBackedIterable(item) => {
                read_state_backed_iterable(input, |input| item.skip(input)).map(drop)
            }
            Self::Nullable(inner) => match read_bool(input)? {
                true => inner.skip(input),
                false => Ok(()),
            },
            Self::GlobalWindow => Ok(()),
            Self::IntervalWindow => IntervalWindow::read(input).map(drop),
            Self::CustomWindow(window) => read_timestamp(input).and_then(|_| window.skip(input)),
            Self::WindowedValue { value, window } => {
                Header::read(window, input).and_then(|_| value.skip(input))
            }
            Self::ParamWindowedValue { value, .. } => value.skip(input),
            Self::Timer { key, window } => read_timer(key, window, input).map(drop),
            Self::ShardedKey(key) => read_bytes(input).and_then(|_| key.skip(input)),
            Self::Row(schema) => schema.read(input, |_, _| ()),
            Self::Unknown { urn } => Err(CoderError::Unframed { urn: urn.clone() }),
        }
    }
}

/// What precedes the value in a windowed value.
pub(crate) struct Header<'a> {
    pub bytes: &'a [u8],
    pub timestamp: i64,
    /// An iterable of windows.
    pub windows: &'a [u8],
    pub window_count: usize,
    pub pane: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn read(window: &Coder, input: &mut &'a [u8]) -> Result<Self> {
        let start = *input;
        let timestamp = read_timestamp(input)?;
        let mut window_count = 0;
        let windows = read_span(input, |input| {
            read_iterable(input, |input| {
                window_count += 1;
                window.skip(input)
            })
        })?;
        let pane = read_span(input, Pane::read)?;
        Ok(Self {
            bytes: &start[..start.len() - input.len()],
            timestamp,
            windows,
            window_count,
            pane,
        })
    }
}

/// Cuts a timer into key, tag, windows, clear bit, fire timestamp, hold timestamp and pane.
/// A cleared timer lacks the last three.
pub(crate) fn read_timer<'a>(
    key: &Coder,
    window: &Coder,
    input: &mut &'a [u8],
) -> Result<[Option<&'a [u8]>; 7]> {
    let key = Some(key.read(input)?);
    let tag = Some(read_span(input, read_bytes)?);
    let windows = read_span(input, |input| {
        read_iterable(input, |input| window.skip(input))
    })?;
    let clear = read_span(input, read_bool)?;
    let (mut fire, mut hold, mut pane) = (None, None, None);
    if clear == [0] {
        fire = Some(read_span(input, read_timestamp)?);
        hold = Some(read_span(input, read_timestamp)?);
        pane = Some(read_span(input, Pane::read)?);
    }
    Ok([key, tag, Some(windows), Some(clear), fire, hold, pane])
}

impl RowSchema {
    /// Reads one row, giving `visit` the index and bytes of each field that is not null.
    ///
    /// As in Beam's SDKs, fields that the row lacks are null, and fields that the schema lacks
    /// are taken to have no bytes, which is how Go writes a struct's unexported fields.
    pub(crate) fn read<'a>(
        &self,
        input: &mut &'a [u8],
        mut visit: impl FnMut(usize, &'a [u8]),
    ) -> Result<()> {
        let count = read_count(input)?;
        let nulls = read_bytes(input)?;
        for (position, (index, field)) in (0..count).zip(self.wire_fields()) {
            let bits = nulls.get(position as usize / 8).unwrap_or(&0);
            if bits >> (position % 8) & 1 == 0 {
                visit(index, field.field_type.read(input)?);
            }
        }
        Ok(())
    }
}

impl FieldType {
    /// Takes the bytes of one value off the front of `input`.
    pub(crate) fn read<'a>(&self, input: &mut &'a [u8]) -> Result<&'a [u8]> {
        read_span(input, |input| self.skip(input))
    }

    fn skip(&self, input: &mut &[u8]) -> Result<()> {
        match self {
            Self::Byte => read_array::<1>(input).map(drop),
            Self::Int16 => read_array::<2>(input).map(drop),
            Self::Float => read_array::<4>(input).map(drop),
            Self::Double | Self::MillisInstant => read_array::<8>(input).map(drop),
            Self::Int32 | Self::Int64 | Self::Date => read_varint(input).map(drop),
            Self::String | Self::Bytes => read_bytes(input).map(drop),
            Self::Bool => read_bool(input).map(drop),
            Self::Decimal => read_varint(input).and_then(|_| read_bytes(input).map(drop)),
            Self::Array(item) => read_iterable(input, |input| item.skip(input)),
            Self::Map(key, value) => read_iterable(input, |input| {
                key.skip(input).and_then(|()| value.skip(input))
            }),
            Self::Row(schema) | Self::Instant { parts: schema, .. } => {
                schema.read(input, |_, _| ())
            }
            Self::Nullable(inner) => match read_bool(input)? {
                true => inner.skip(input),
                false => Ok(()),
            },
        }
    }
}
