//! Tables of inputs and the panes that they fire.

mod merging;
mod panes;
mod transcript;
mod triggers;
