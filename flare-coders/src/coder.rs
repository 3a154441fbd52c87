//! The coders that FlareDB understands, as a tree.

use std::fmt;

use crate::error::{CoderError, Result};
use crate::wire::{IntervalWindow, read_bytes, read_timestamp};
use crate::{GLOBAL_WINDOW_MAX_TIMESTAMP, RowSchema};

/// How the values of one type are laid out in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Coder {
    Bytes,
    StringUtf8,
    Bool,
    VarInt,
    Double,
    Kv(Box<Coder>, Box<Coder>),
    Iterable(Box<Coder>),
    /// An iterable that may end in a token, by which a worker asks for the remaining items.
    StateBackedIterable(Box<Coder>),
    LengthPrefix(Box<Coder>),
    Nullable(Box<Coder>),
    GlobalWindow,
    IntervalWindow,
    /// A window of any type, after its maximum timestamp.
    CustomWindow(Box<Coder>),
    WindowedValue {
        value: Box<Coder>,
        window: Box<Coder>,
    },
    /// Only the value is on the wire; all values share the timestamp, windows and pane in `header`.
    ParamWindowedValue {
        value: Box<Coder>,
        window: Box<Coder>,
        header: Vec<u8>,
    },
    Timer {
        key: Box<Coder>,
        window: Box<Coder>,
    },
    ShardedKey(Box<Coder>),
    Row(RowSchema),
    /// Opaque bytes, whose end can be found only under a [`Coder::LengthPrefix`].
    Unknown {
        urn: String,
    },
}

/// The windowed-value coder of a data port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ElementCoder {
    pub value: Coder,
    pub window: Coder,
}

impl Coder {
    /// The last instant inside an encoded window.
    pub fn window_max_timestamp(&self, mut window: &[u8]) -> Result<i64> {
        match self {
            Self::GlobalWindow => Ok(GLOBAL_WINDOW_MAX_TIMESTAMP),
            Self::IntervalWindow => Ok(IntervalWindow::decode(window)?.max_timestamp()),
            Self::CustomWindow(_) => read_timestamp(&mut window),
            Self::LengthPrefix(inner) => inner.window_max_timestamp(read_bytes(&mut window)?),
            _ => Err(CoderError::NoMaxTimestamp {
                coder: self.to_string(),
            }),
        }
    }
}

/// A short label for people. It leaves out length prefixes, which say nothing about the type.
impl fmt::Display for Coder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes => f.write_str("bytes"),
            Self::StringUtf8 => f.write_str("string"),
            Self::Bool => f.write_str("bool"),
            Self::VarInt => f.write_str("varint"),
            Self::Double => f.write_str("double"),
            Self::Kv(key, value) => write!(f, "KV<{key}, {value}>"),
            Self::Iterable(item) | Self::StateBackedIterable(item) => write!(f, "Iterable<{item}>"),
            Self::LengthPrefix(inner) => inner.fmt(f),
            Self::Nullable(inner) => write!(f, "Nullable<{inner}>"),
            Self::GlobalWindow => f.write_str("GlobalWindow"),
            Self::IntervalWindow => f.write_str("IntervalWindow"),
            Self::CustomWindow(inner) => write!(f, "CustomWindow<{inner}>"),
            Self::WindowedValue { value, window }
            | Self::ParamWindowedValue { value, window, .. } => {
                write!(f, "Windowed<{value}, {window}>")
            }
            Self::Timer { key, window } => write!(f, "Timer<{key}, {window}>"),
            Self::ShardedKey(key) => write!(f, "ShardedKey<{key}>"),
            Self::Row(schema) => {
                let names: Vec<_> = schema.fields().iter().map(|field| &*field.name).collect();
                write!(f, "Row<{}>", names.join(", "))
            }
            // Beam's URNs read `beam:coder:NAME:VERSION`.
            Self::Unknown { urn } => match urn.split(':').collect::<Vec<_>>()[..] {
                ["beam", .., name, _] => f.write_str(name),
                _ => f.write_str(urn),
            },
        }
    }
}
