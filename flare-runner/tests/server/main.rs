//! Drives the real `flare` binary through its command line and its job port, with no SDK.

mod artifacts;
mod cli;
mod drain;
mod embedded;
mod flare;
mod job_api;
mod pipelines;
mod restart;
