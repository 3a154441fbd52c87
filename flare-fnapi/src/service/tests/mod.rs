//! The services, tested over a real connection.

mod bundles;
mod fake;
mod requests;
mod timers;
