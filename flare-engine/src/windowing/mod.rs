//! Windows, triggers and the panes that they fire.

mod grouping;
mod key_windows;
mod pane;
mod trigger;
mod window;
mod window_state;

pub use grouping::{Dropped, Grouping, Merge};
pub use pane::{Pane, PaneInfo, Timing};
pub use trigger::{TimeTransform, Trigger};
pub use window::{OutputTime, Strategy, Window};
