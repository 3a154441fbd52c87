//! Event time and scheduling, as synchronous state machines.
//!
//! Nothing here does I/O or reads a clock. The caller reports what happened through `handle_*`
//! methods and asks what to do next through `poll_*` methods.

mod alarms;
mod assignment;
mod holds;
mod lane;
mod pending;
mod rebalance;
mod scheduler;
mod span;
mod stage;
mod time;
mod timers;
mod topology;
mod windowing;

pub use alarms::Alarms;
pub use assignment::Assignment;
pub use rebalance::{BundleProgress, Rebalancer, SplitReason, Splitting};
pub use scheduler::{Bundle, BundleId, Effects, Failure, MAX_ATTEMPTS, Scheduler};
pub use span::{Residual, Span};
pub use time::{Clock, ProcessingTime, Timestamp, timer_horizon};
pub use timers::{Domain, Purpose, Timer, TimerId, Timers};
pub use topology::{EdgeId, Intake, PoolId, StageId, StageSpec};
pub use windowing::*;
