//! Runs Beam's own test suites, from its published packages, on FlareDB or on Prism.
//!
//! `tests/conformance/README.md` describes the suites and the drivers that run them.

mod driver;
mod known;
mod session;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use crate::engine::{Engine, Kind};
use crate::setup;
use driver::{Driver, Sdk, Verdict};
use known::KnownFailures;
use session::Lane;

/// The element that each canary's assertion does not expect, and so must name.
const CANARY_ELEMENT: &str = "a yellow canary";

#[derive(Parser)]
pub struct ConformanceArgs {
    /// By default, all three.
    sdks: Vec<Sdk>,
    #[arg(long, value_enum, default_value = "flare")]
    runner: Kind,
    /// Run an even sample of each suite.
    #[arg(long)]
    quick: bool,
    /// Run the tests whose name contains this. May be repeated.
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// How many tests run at once.
    #[arg(long, default_value = "2")]
    jobs: NonZeroUsize,
    /// How long one test may take. One of Java's sleeps for 1000 seconds, shared among the cores.
    #[arg(long, value_name = "SECONDS", default_value_t = 720)]
    timeout: u64,
}

pub fn run_quick() -> Result<()> {
    run(&ConformanceArgs::parse_from([
        "conformance",
        "--quick",
        "--timeout=180",
    ]))
}

pub fn run(args: &ConformanceArgs) -> Result<()> {
    let sdks = match args.sdks.as_slice() {
        [] => Sdk::value_variants(),
        sdks => sdks,
    };
    let (engine, known) = match args.runner {
        Kind::FlareDb => (
            Engine::flaredb(setup::debug_flare_binary()?),
            KnownFailures::read()?,
        ),
        Kind::Prism => (Engine::prism()?, KnownFailures::default()),
    };
    let logs = format!("target/conformance/{}", engine.kind).to_lowercase();
    let logs = setup::root().join(logs);

    let (mut ran, mut surprises, mut counts) = (0, Vec::new(), String::new());
    for &sdk in sdks {
        let driver = Driver::build(sdk)?;
        let tests = driver.list()?;
        let dir = logs.join(sdk.name());
        let verdicts = run_suite(args, &engine, &driver, &tests, &known, &dir)?;
        ran += verdicts.len();
        surprises.extend(known.surprises(sdk, &tests, &verdicts));
        counts += &format!("{}: {}\n", sdk.name(), count(&verdicts));
    }

    println!("\nLogs are in {}", logs.display());
    print!("{counts}");
    ensure!(ran > 0, "no test matches --filter");
    // Prism is run to be counted, and has no list of known failures.
    ensure!(
        surprises.is_empty() || args.runner == Kind::Prism,
        "these differ from {}:\n  {}",
        known::FILE,
        surprises.join("\n  ")
    );
    Ok(())
}

/// Runs the canaries and then the selected tests, and prints each failure as it happens.
fn run_suite<'a>(
    args: &ConformanceArgs,
    engine: &Engine,
    driver: &Driver,
    tests: &'a [String],
    known: &KnownFailures,
    dir: &Path,
) -> Result<Vec<(&'a str, Verdict)>> {
    let (sdk, name) = (driver.sdk, driver.sdk.name());
    let selected: Vec<_> = tests
        .iter()
        .filter(|test| args.filter.is_empty() || args.filter.iter().any(|text| test.contains(text)))
        .step_by(if args.quick { sdk.quick_stride() } else { 1 })
        .collect();
    if selected.is_empty() {
        return Ok(Vec::new());
    }
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    let limit = Duration::from_secs(args.timeout);
    let mut lanes: Vec<_> = (0..args.jobs.get())
        .map(|_| Lane::new(engine, driver, dir, limit))
        .collect();

    for canary in sdk.canaries() {
        let verdict = lanes[0].run(canary)?;
        ensure!(
            matches!(&verdict, Verdict::Failed(cause) if cause.contains(CANARY_ELEMENT)),
            "the {name} suite cannot be trusted: {canary} must fail on its assertion, but {verdict}"
        );
    }
    println!(
        "{name}: a wrong assertion fails, as it must. Running {} of {} tests.",
        selected.len(),
        tests.len()
    );

    let queue = Mutex::new(selected.into_iter());
    let take = || queue.lock().ok()?.next();
    let work = |mut lane: Lane| {
        let mut verdicts = Vec::new();
        while let Some(test) = take() {
            let verdict = lane.run(test)?;
            if let Verdict::Failed(_) = verdict {
                match known.cause(sdk, test) {
                    Some(cause) => println!("{name} {test} failed, as is known: {cause}"),
                    None => println!("{name} {test} {verdict}"),
                }
            }
            verdicts.push((test.as_str(), verdict));
        }
        anyhow::Ok(verdicts)
    };
    let mut verdicts = thread::scope(|scope| {
        let threads: Vec<_> = lanes
            .into_iter()
            .map(|lane| scope.spawn(|| work(lane)))
            .collect();
        let mut verdicts = Vec::new();
        for thread in threads {
            verdicts.extend(thread.join().ok().context("a thread panicked")??);
        }
        anyhow::Ok(verdicts)
    })?;

    verdicts.sort_by_key(|&(test, _)| test);
    let lines = verdicts
        .iter()
        .map(|(test, verdict)| format!("{test} {verdict}\n"));
    fs::write(dir.join("results.txt"), lines.collect::<String>())?;
    Ok(verdicts)
}

fn count(verdicts: &[(&str, Verdict)]) -> String {
    let (mut passed, mut failed, mut skipped) = (0, 0, 0);
    for (_, verdict) in verdicts {
        match verdict {
            Verdict::Passed => passed += 1,
            Verdict::Failed(_) => failed += 1,
            Verdict::Skipped(_) => skipped += 1,
        }
    }
    format!("{passed} passed, {failed} failed, {skipped} skipped")
}
