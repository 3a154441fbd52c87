//! Panes: which firing of a trigger produced an element.

use crate::error::{CoderError, Result};
use crate::wire::{put_bytes, put_varint, read_array, read_bytes, read_varint};

/// The pane of an element that no trigger produced.
pub const NO_FIRING_PANE: &[u8] = &[0x0f];
/// The pane of a window that fires once, on time.
pub const ON_TIME_AND_ONLY_PANE: &[u8] = &[0x07];

const FIRST: u8 = 0x01;
const LAST: u8 = 0x02;
const HAS_METADATA: u8 = 0x80;

/// When a pane fired, relative to the watermark passing the end of its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Early,
    OnTime,
    Late,
    Unknown,
}

impl Timing {
    /// Indexed by wire value.
    pub(crate) const ALL: [Self; 4] = [Self::Early, Self::OnTime, Self::Late, Self::Unknown];

    /// Beam's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Early => "EARLY",
            Self::OnTime => "ON_TIME",
            Self::Late => "LATE",
            Self::Unknown => "UNKNOWN",
        }
    }
}

/// A decoded pane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pane<'a> {
    pub is_first: bool,
    pub is_last: bool,
    pub timing: Timing,
    pub index: i64,
    /// The index among panes that are not early; -1 for an early one.
    pub on_time_index: i64,
    /// A serialized `ElementMetadata`. Only Java writes one, and only if it was asked to.
    pub metadata: Option<&'a [u8]>,
}

impl<'a> Pane<'a> {
    /// Reads a pane, and the element metadata after it if its first byte announces some.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        let [tag] = read_array(input)?;
        let timing = Timing::ALL[usize::from(tag >> 2 & 3)];
        let (index, on_time_index) = match tag >> 4 & 7 {
            0 => (0, implied_on_time_index(timing, 0)),
            1 => read_varint(input).map(|index| (index, implied_on_time_index(timing, index)))?,
            2 => (read_varint(input)?, read_varint(input)?),
            _ => return Err(CoderError::Malformed("a pane has an unknown encoding")),
        };
        let metadata = (tag & HAS_METADATA != 0).then(|| read_bytes(input));
        Ok(Self {
            is_first: tag & FIRST != 0,
            is_last: tag & LAST != 0,
            timing,
            index,
            on_time_index,
            metadata: metadata.transpose()?,
        })
    }

    /// Appends the encoding that Beam's SDKs choose for this pane.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let indices: &[i64] = if self.index == 0 && self.on_time_index == 0 {
            &[]
        } else if self.on_time_index == implied_on_time_index(self.timing, self.index) {
            &[self.index]
        } else {
            &[self.index, self.on_time_index]
        };
        let flags = (FIRST * u8::from(self.is_first))
            | (LAST * u8::from(self.is_last))
            | (HAS_METADATA * u8::from(self.metadata.is_some()));
        out.push(flags | (self.timing as u8) << 2 | (indices.len() as u8) << 4);
        for &index in indices {
            put_varint(out, index);
        }
        if let Some(metadata) = self.metadata {
            put_bytes(out, metadata);
        }
    }
}

fn implied_on_time_index(timing: Timing, index: i64) -> i64 {
    if timing == Timing::Early { -1 } else { index }
}
