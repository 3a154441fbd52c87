//! Starting and stopping workers, with scripts standing in for the runtimes.

mod bench;
mod commands;
mod external;
mod lifecycle;
mod python;
mod refusals;
