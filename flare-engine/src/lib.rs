//! Event time and scheduling, as synchronous state machines.
//!
//! Nothing here does I/O or reads a clock. The caller reports what happened through `handle_*`
//! methods and asks what to do next through `poll_*` methods.

mod assignment;
mod holds;
mod pending;
mod rebalance;
mod scheduler;
mod span;
mod stage;
mod time;

pub use assignment::Assignment;
pub use rebalance::{BundleProgress, Rebalancer, SplitReason};
pub use scheduler::{Bundle, BundleId, Failure, MAX_ATTEMPTS, Scheduler};
pub use span::{Residual, Span};
pub use stage::{EdgeId, Intake, PoolId, StageId, StageSpec};
pub use time::Timestamp;
