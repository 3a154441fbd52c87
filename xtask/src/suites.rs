//! Sets up and runs the linters and the tests, in all four languages.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::toolchain::{self, GO, JAVA, NATIVE, PYTHON, RUST_LINTERS, Tool};
use crate::{codegen, conformance, pins, setup};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Suite {
    /// Formatting, linters, docs, generated code and version pins.
    Lint,
    /// The crates' own tests.
    Rust,
    /// Pipelines from the Python SDK, and the server as a whole.
    Python,
    /// Java's formatting and lint, and pipelines from the Java SDK.
    Java,
    /// Pipelines from the Go SDK.
    Go,
    /// A broad sample of Beam's own suites.
    Conformance,
    /// The cases that take minutes or gigabytes, on a release build.
    Long,
}

const DEFAULT: [Suite; 6] = [
    Suite::Lint,
    Suite::Rust,
    Suite::Python,
    Suite::Java,
    Suite::Go,
    Suite::Conformance,
];

/// Runs every suite, even after one has failed, and ends with a line for each.
pub fn run(suites: &[Suite]) -> Result<()> {
    let suites = if suites.is_empty() { &DEFAULT } else { suites };
    let needs: Vec<_> = suites
        .iter()
        .flat_map(|suite| suite.needs())
        .copied()
        .collect();
    toolchain::require(&needs)?;

    let outcomes: Vec<_> = suites
        .iter()
        .map(|suite| {
            let start = Instant::now();
            (suite, suite.run(), start.elapsed().as_secs())
        })
        .collect();

    println!();
    for (suite, outcome, seconds) in &outcomes {
        match outcome {
            Ok(()) => println!("{suite:?} passed in {seconds} s"),
            Err(error) => println!("{suite:?} FAILED in {seconds} s: {error:#}"),
        }
    }
    let passed = outcomes.iter().all(|(_, outcome, _)| outcome.is_ok());
    ensure!(passed, "some suites failed");
    Ok(())
}

impl Suite {
    fn needs(self) -> &'static [&'static [Tool]] {
        match self {
            Self::Lint => &[NATIVE, RUST_LINTERS, JAVA, PYTHON, GO],
            Self::Rust => &[NATIVE, PYTHON],
            Self::Python | Self::Java | Self::Long => &[NATIVE, JAVA, PYTHON],
            Self::Go => &[NATIVE, GO],
            Self::Conformance => &[NATIVE, JAVA, PYTHON, GO],
        }
    }

    fn run(self) -> Result<()> {
        let shell = setup::shell()?;
        match self {
            Self::Lint => lint(&shell)?,
            Self::Rust => cmd!(shell, "cargo test --locked --workspace --no-fail-fast")
                .env("FLARE_TEST_PYTHON", setup::python()?)
                .run()?,
            Self::Python => {
                let python = setup::python()?;
                cmd!(shell, "{python} -m pytest")
                    .env("FLARE_BIN", setup::debug_flare_binary()?)
                    .run()?;
            }
            Self::Java => cmd!(shell, "mvn --batch-mode --no-transfer-progress verify")
                .env("FLARE_BIN", setup::debug_flare_binary()?)
                .env("FLARE_TEST_PYTHON", setup::python()?)
                .run()?,
            // Go's cache of results cannot see that the server has changed.
            Self::Go => cmd!(shell, "go test -count=1 ./...")
                .env("FLARE_BIN", setup::debug_flare_binary()?)
                .run()?,
            Self::Conformance => conformance::run_quick()?,
            Self::Long => {
                let python = setup::python()?;
                cmd!(shell, "{python} -m pytest -m long --timeout 3600 --verbose")
                    .env("FLARE_BIN", setup::flare_binary()?)
                    .run()?;
            }
        }
        Ok(())
    }
}

/// The quick checks come first.
fn lint(shell: &Shell) -> Result<()> {
    pins::check()?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    codegen::run(true)?;

    let python = setup::python()?;
    cmd!(shell, "{python} -m ruff format --check").run()?;
    cmd!(shell, "{python} -m ruff check").run()?;
    cmd!(shell, "{python} -m mypy").run()?;

    let packages = cmd!(shell, "go list -f '{{.Dir}}' ./...").read()?;
    let packages = packages.lines();
    let unformatted = cmd!(shell, "gofmt -l {packages...}").read()?;
    ensure!(unformatted.is_empty(), "run gofmt on {unformatted}");
    cmd!(shell, "go vet ./...").run()?;

    // These two share one pass over the dependencies.
    cmd!(
        shell,
        "cargo clippy --locked --workspace --all-targets -- --deny warnings"
    )
    .run()?;
    cmd!(shell, "cargo doc --locked --workspace --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    Ok(())
}
