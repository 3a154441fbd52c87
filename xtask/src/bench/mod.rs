//! Times the workloads in `benchmarks/` on FlareDB and on Prism, side by side.

mod catalog;
mod client;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::engine::{Engine, Kind, Usage};
use crate::setup;
use catalog::Benchmark;
use client::Client;

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Run the benchmarks whose name contains one of these, such as `java/join`, `nexmark/batch`
    /// or `scaling`. Nexmark queries other than 3, 5, 9 and 11 run only when named, as in `q07`.
    filters: Vec<String>,
    /// How often each engine runs each benchmark.
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Multiplies the size of every input.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Run FlareDB alone.
    #[arg(long)]
    no_prism: bool,
    /// How long one run may take.
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
}

/// One run of one benchmark on one engine.
struct Sample {
    seconds: f64,
    usage: Usage,
}

/// A run that gave no right answer.
struct Failure {
    what: &'static str,
    files: PathBuf,
}

/// One side of a comparison: its samples, or the failure that ended its runs.
type Runs = Result<Vec<Sample>, Failure>;

/// What sets one side of a comparison apart.
struct Side<'a> {
    engine: &'a Engine,
    arg: Option<&'static str>,
}

pub fn run(args: &BenchArgs) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the benchmarks read an engine's CPU time and memory from Linux's /proc"
    );
    ensure!(
        args.scale.is_finite() && args.scale > 0.0,
        "--scale must be above zero"
    );
    let benchmarks = catalog::select(&args.filters);
    let names: Vec<_> = catalog::all().into_iter().map(|it| it.name).collect();
    ensure!(
        !benchmarks.is_empty(),
        "no benchmark matches: they are {}",
        names.join(", ")
    );

    // Everything is built before anything is timed.
    let mut clients = BTreeMap::new();
    for program in BTreeSet::from_iter(benchmarks.iter().map(|it| it.program)) {
        clients.insert(program, Client::build(program)?);
    }
    let flaredb = Engine::flaredb(setup::flare_binary()?);
    let needs_prism = !args.no_prism && benchmarks.iter().any(|it| !it.is_scaling);
    let prism = needs_prism.then(Engine::prism).transpose()?;

    let (mut versus, mut scaling, mut failed) = (String::new(), String::new(), Vec::new());
    for benchmark in &benchmarks {
        let side = |engine, arg| Side { engine, arg };
        let mut sides = vec![side(&flaredb, None)];
        if benchmark.is_scaling {
            sides.push(side(&flaredb, Some("--spread=10")));
        } else {
            sides.extend(prism.iter().map(|prism| side(prism, None)));
        }
        let runs = measure(benchmark, &clients[&benchmark.program], &sides, args)?;

        let is_our_failure =
            |(side, runs): (&Side, &Runs)| side.engine.kind == Kind::FlareDb && runs.is_err();
        if sides.iter().zip(&runs).any(is_our_failure) {
            failed.push(benchmark.name.as_str());
        }
        let row = report::row(&benchmark.name, &runs);
        if benchmark.is_scaling {
            scaling += &row;
        } else {
            versus += &row;
        }
    }
    println!(
        "{}{}{}",
        report::table("FlareDB", "Prism", &versus),
        report::table("1×", "10×", &scaling),
        report::legend(args.runs.get(), args.scale)
    );
    ensure!(failed.is_empty(), "FlareDB failed {}", failed.join(", "));
    Ok(())
}

fn measure(
    benchmark: &Benchmark,
    client: &Client,
    sides: &[Side],
    args: &BenchArgs,
) -> Result<Vec<Runs>> {
    let mut results: Vec<Runs> = sides.iter().map(|_| Ok(Vec::new())).collect();
    // Taking turns spreads any drift in the machine's speed over both sides.
    for _ in 0..args.runs.get() {
        for (side, runs) in sides.iter().zip(&mut results) {
            let Ok(samples) = runs else { continue };
            let mut options = benchmark.args.clone();
            options.push(format!("--scale={}", args.scale));
            options.extend(side.arg.map(String::from));
            let outcome = client.run(&options, side.engine, Duration::from_secs(args.timeout))?;

            let arg = side.arg.map_or(String::new(), |arg| format!(" {arg}"));
            eprint!("{}{arg} on {}: ", benchmark.name, side.engine.kind);
            match outcome {
                Ok(sample) => {
                    eprintln!("{:.2} s", sample.seconds);
                    samples.push(sample);
                }
                Err(failure) => {
                    eprintln!("{}, see {}", failure.what, failure.files.display());
                    *runs = Err(failure);
                }
            }
        }
    }
    Ok(results)
}
