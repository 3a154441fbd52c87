//! The project's chores, run as `cargo xtask COMMAND`.

mod bench;
mod codegen;
mod conformance;
mod demo;
mod engine;
mod limit;
mod nexmark;
mod pins;
mod setup;
mod suites;
mod toolchain;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// The project's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build FlareDB, run the Java WordCount example on it, and draw the job's graph.
    Demo {
        /// The text to count, in place of the project's docs.
        #[arg(long, value_name = "FILE")]
        input: Option<PathBuf>,
    },
    /// Set up and run the linters and tests.
    Test {
        /// By default, all but `long`.
        suites: Vec<suites::Suite>,
    },
    /// Run Beam's own test suites, on FlareDB or on Prism.
    Conformance(conformance::ConformanceArgs),
    /// Compare FlareDB's results for Beam's Nexmark queries with Flink's.
    Nexmark(nexmark::NexmarkArgs),
    /// Time the benchmarks on FlareDB and on Prism.
    Bench(bench::BenchArgs),
    /// Regenerate the Rust code for Beam's protos and FlareDB's own.
    Codegen {
        /// Change nothing; fail if the committed code is out of date.
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo { input } => demo::run(input),
        Task::Test { suites } => suites::run(&suites),
        Task::Conformance(args) => conformance::run(&args),
        Task::Nexmark(args) => nexmark::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Codegen { check } => codegen::run(check),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
