//! FlareDB's server and command line: Beam's Job and Artifact APIs, and running the jobs they submit.

mod artifacts;
pub mod cli;
mod data_dir;
mod error;
mod execution;
mod job;
mod server;

/// What the command line needs beyond Beam's Job API, generated from `proto/admin.proto`.
pub mod admin {
    include!("generated/flare.admin.v1.rs");
}
