//! Tests of the crate through its public API, in one binary so that it links once.

mod blocks;
mod generate;
mod malformed;
mod protos;
mod rows;
mod scanner;
mod standard_coders;
mod support;
mod timers;
mod values;
