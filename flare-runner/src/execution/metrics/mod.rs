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
