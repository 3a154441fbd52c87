//! Beam's Fn API services, and starting, watching and stopping SDK workers.

mod launch;
mod service;

pub use launch::*;
pub use service::*;
