//! Windows, and the strategy that says when and how they fire.

use std::sync::Arc;

use super::Trigger;
use crate::Timestamp;

/// Beam's end of time, less a day: no window outlives the global one.
const GLOBAL_WINDOW_MAX_MILLIS: i64 = i64::MAX / 1000 - 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Window {
    Global,
    /// From `start` up to but not including `end`, in milliseconds.
    Interval {
        start: i64,
        end: i64,
    },
    /// A type that only its SDK understands.
    Custom {
        max_timestamp: Timestamp,
        encoded: Arc<[u8]>,
    },
}

impl Window {
    pub fn max_timestamp(&self) -> Timestamp {
        match self {
            Self::Global => Timestamp::from_millis(GLOBAL_WINDOW_MAX_MILLIS),
            Self::Interval { end, .. } => Timestamp::from_millis(end.saturating_sub(1)),
            Self::Custom { max_timestamp, .. } => *max_timestamp,
        }
    }

    /// Once the watermark is past this, the window takes no more elements and keeps no state.
    pub fn expiry(&self, allowed_lateness: i64) -> Timestamp {
        let end = self.max_timestamp();
        end.plus(allowed_lateness)
            .min(Self::Global.max_timestamp())
            .max(end)
    }
}

/// The timestamp that a pane gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputTime {
    EndOfWindow,
    Earliest,
    Latest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Strategy {
    pub trigger: Trigger,
    pub merge: super::Merge,
    /// Whether a pane repeats the elements of those before it.
    pub accumulating: bool,
    /// In milliseconds.
    pub allowed_lateness: i64,
    pub output_time: OutputTime,
    /// Whether the on-time pane fires even with no new elements.
    pub fire_empty_on_time: bool,
    /// The same for the last pane.
    pub fire_empty_closing: bool,
}
