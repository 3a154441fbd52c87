//! The primitives that Beam's encodings are made of.
//!
//! Each `read_*` function advances its input past what it read.

use crate::MAX_ELEMENT_BYTES;
use crate::error::{CoderError, Result};
pub use crate::pane::{NO_FIRING_PANE, ON_TIME_AND_ONLY_PANE, Pane, Timing};
pub use crate::timer::{TimerRecord, TimerSetting};

/// The count that opens an iterable written in batches, and the batch size that announces a token.
pub(crate) const CONTINUED: i32 = -1;

/// Items that take no bytes (global windows) cost their sender nothing, so their count is the
/// only bound on the work that they cause.
const MAX_EMPTY_ITEMS: u64 = 256;

/// Appends a base-128 integer. A negative one takes ten bytes.
pub fn put_varint(out: &mut Vec<u8>, value: i64) {
    prost::encoding::encode_varint(value.cast_unsigned(), out);
}

/// Reads a base-128 integer.
#[inline]
pub fn read_varint(input: &mut &[u8]) -> Result<i64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let [byte] = read_array(input)?;
        value |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    match read_array(input)? {
        [sign @ (0 | 1)] => Ok(value | i64::from(sign) << 63),
        _ => Err(CoderError::Malformed("a varint has more than 64 bits")),
    }
}

/// Appends bytes after their length.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Reads bytes that follow their length.
#[inline]
pub fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = read_count(input)?;
    if len > MAX_ELEMENT_BYTES as u64 {
        return Err(CoderError::TooLarge);
    }
    let Some(bytes) = input.split_off(..len as usize) else {
        return Err(CoderError::Truncated);
    };
    Ok(bytes)
}

/// Appends milliseconds since the epoch, shifted so that the bytes sort in time order.
pub fn put_timestamp(out: &mut Vec<u8>, millis: i64) {
    out.extend_from_slice(&(millis ^ i64::MIN).to_be_bytes());
}

/// Reads what [`put_timestamp`] wrote.
#[inline]
pub fn read_timestamp(input: &mut &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(read_array(input)?) ^ i64::MIN)
}

#[inline]
pub(crate) fn read_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    let Some((bytes, rest)) = input.split_first_chunk() else {
        return Err(CoderError::Truncated);
    };
    *input = rest;
    Ok(*bytes)
}

pub(crate) fn read_bool(input: &mut &[u8]) -> Result<bool> {
    match read_array(input)? {
        [byte @ (0 | 1)] => Ok(byte == 1),
        _ => Err(CoderError::Malformed("a flag is neither 0 nor 1")),
    }
}

#[inline]
pub(crate) fn read_count(input: &mut &[u8]) -> Result<u64> {
    non_negative(read_varint(input)?)
}

#[inline]
fn non_negative(count: i64) -> Result<u64> {
    u64::try_from(count).map_err(|_| CoderError::Malformed("a length or count is negative"))
}

/// Runs `read` and returns the bytes that it consumed.
#[inline]
pub(crate) fn read_span<'a, T>(
    input: &mut &'a [u8],
    read: impl FnOnce(&mut &'a [u8]) -> Result<T>,
) -> Result<&'a [u8]> {
    let start = *input;
    read(input)?;
    Ok(&start[..start.len() - input.len()])
}

/// Calls `read_item` for each item of a counted or batched iterable.
pub fn read_iterable<'a>(
    input: &mut &'a [u8],
    read_item: impl FnMut(&mut &'a [u8]) -> Result<()>,
) -> Result<()> {
    match read_state_backed_iterable(input, read_item)? {
        None => Ok(()),
        Some(_) => Err(CoderError::Malformed("a plain iterable has a state token")),
    }
}

/// Calls `read_item` for each inline item, and returns the token that names the rest, if any.
pub(crate) fn read_state_backed_iterable<'a>(
    input: &mut &'a [u8],
    mut read_item: impl FnMut(&mut &'a [u8]) -> Result<()>,
) -> Result<Option<&'a [u8]>> {
    let count = i32::from_be_bytes(read_array(input)?);
    if count != CONTINUED {
        read_batch(input, count.into(), &mut read_item)?;
        return Ok(None);
    }
    loop {
        match read_varint(input)? {
            0 => return Ok(None),
            count if count == i64::from(CONTINUED) => return read_bytes(input).map(Some),
            count => read_batch(input, count, &mut read_item)?,
        }
    }
}

fn read_batch<'a>(
    input: &mut &'a [u8],
    count: i64,
    read_item: &mut impl FnMut(&mut &'a [u8]) -> Result<()>,
) -> Result<()> {
    let count = non_negative(count)?;
    let start = input.len();
    for _ in 0..count {
        read_item(input)?;
        if input.len() == start && count > MAX_EMPTY_ITEMS {
            return Err(CoderError::Malformed("too many items that take no bytes"));
        }
    }
    Ok(())
}

/// The span of event time from `start` up to but not including `end`, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IntervalWindow {
    pub start: i64,
    pub end: i64,
}

impl IntervalWindow {
    /// Decodes the window at the start of `bytes`.
    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        Self::read(&mut bytes)
    }

    /// Appends the window's encoding.
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_timestamp(out, self.end);
        put_varint(out, self.end.wrapping_sub(self.start));
    }

    /// The last instant inside the window.
    pub fn max_timestamp(&self) -> i64 {
        self.end.saturating_sub(1)
    }

    pub(crate) fn read(input: &mut &[u8]) -> Result<Self> {
        let end = read_timestamp(input)?;
        let start = end.checked_sub(read_varint(input)?);
        let start = start.ok_or(CoderError::Malformed("a window's start is out of range"))?;
        Ok(Self { start, end })
    }
}
