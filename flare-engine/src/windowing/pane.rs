//! What a window puts out when its trigger fires.

use super::Window;
use crate::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Early,
    OnTime,
    Late,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PaneInfo {
    pub timing: Timing,
    pub is_last: bool,
    pub index: i64,
    /// The index among panes that are not early; -1 for one that is.
    pub on_time_index: i64,
}

impl PaneInfo {
    /// The pane that follows `previous`.
    pub(super) fn after(previous: Option<Self>, timing: Timing, is_last: bool) -> Self {
        Self {
            timing,
            is_last,
            index: previous.map_or(0, |pane| pane.index + 1),
            on_time_index: match timing {
                Timing::Early => -1,
                _ => previous.map_or(0, |pane| pane.on_time_index + 1),
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pane<'a> {
    pub key: &'a [u8],
    pub window: &'a Window,
    pub timestamp: Timestamp,
    pub info: PaneInfo,
    /// `count` values, end to end.
    pub values: &'a [u8],
    pub count: u64,
}
