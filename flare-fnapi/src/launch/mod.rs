//! Starting, watching and stopping SDK workers.
//!
//! [`WorkerHost::prepare`] checks a job's environments and sizes their workers,
//! [`WorkerPlan::start`] waits for memory and starts them, and each [`Pool`] keeps the workers of
//! one environment running until [`JobWorkers::shutdown`].

mod admission;
mod artifacts;
mod context;
mod environment;
mod error;
mod external;
mod go;
mod host;
mod java;
mod job;
mod launcher;
mod options;
mod output;
mod pool;
mod process;
mod python;
mod runtime;
mod sizing;
mod supervisor;

pub use context::{ClientContext, JobContext};
pub use environment::needs_artifacts;
pub use error::LaunchError;
pub use host::{HostConfig, WorkerHost};
pub use job::{JobWorkers, WorkerPlan};
pub use pool::Pool;
