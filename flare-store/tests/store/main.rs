//! The store through its public API, as one test program so that it is linked once.

mod commits;
mod corruption;
mod crash;
mod memory;
mod model;
mod retention;
mod settling;
mod state;
mod support;
mod trimming;
