//! A job's Beam metrics: what workers report, merged across bundles and kept in the store.

mod job;
mod payload;
mod progress;
mod set;
#[cfg(test)]
mod tests;
mod trie;
mod value;

pub use job::JobMetrics;
pub use progress::{Progress, progress};
pub use set::MetricSet;

/// Counts the elements whose window had expired.
pub const DROPPED_LATE: &str = "droppedDueToLateness";
/// Counts the elements whose window's trigger had finished.
pub const DROPPED_CLOSED: &str = "droppedDueToClosedWindow";
