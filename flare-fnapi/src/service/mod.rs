//! The runner's side of Beam's Fn API: every service a worker calls, on one loopback port.

mod artifact;
mod bundle;
mod control;
mod data;
mod error;
mod input;
mod logging;
mod monitoring;
mod output;
mod server;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod worker;

use beam_model_rs::urns::standard_runner_protocols as protocols;

pub use bundle::{Bundle, BundleControl, BundleSpec};
pub use error::WorkerError;
pub use input::BundleInput;
pub use logging::{LogLine, LogSink, Severity};
pub use output::{BundleOutput, Channel};
pub use server::FnApiServer;
pub use state::StateHandler;
pub use worker::{PendingWorker, Worker, WorkerRegistration};

/// The optional parts of the protocol that workers may use with this runner.
pub const RUNNER_CAPABILITIES: &[&str] = &[
    protocols::MONITORING_INFO_SHORT_IDS,
    protocols::CONTROL_RESPONSE_ELEMENTS_EMBEDDING,
    protocols::MULTIMAP_KEYS_VALUES_SIDE_INPUT,
];

/// Protobuf's own limit on a message, just under 2 GiB.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;
