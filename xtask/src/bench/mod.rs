//! Times the workloads in `benchmarks/` on FlareDB and on Prism, side by side.

mod client;
mod report;

use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};

use crate::engine::{Engine, Usage};
use crate::setup;
use client::{Client, Language};

const WORKLOADS: [&str; 4] = ["three", "wordcount", "shuffle", "join"];

#[derive(clap::Args)]
pub struct BenchArgs {
    /// Run the benchmarks whose name, such as `java/join`, contains one of these.
    filters: Vec<String>,
    /// How often each engine runs each benchmark.
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Multiplies the size of every input.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
}

/// One run of one benchmark on one engine.
struct Sample {
    seconds: f64,
    usage: Usage,
}

pub fn run(args: BenchArgs) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the benchmarks read an engine's CPU time and memory from Linux's /proc"
    );
    ensure!(
        args.scale.is_finite() && args.scale > 0.0,
        "--scale must be above zero"
    );
    let selected = |language: Language| -> Vec<&str> {
        let matches = |name: String| {
            args.filters.is_empty() || args.filters.iter().any(|filter| name.contains(filter))
        };
        WORKLOADS
            .into_iter()
            .filter(|workload| matches(language.benchmark_name(workload)))
            .collect()
    };

    // Everything is built before anything is timed.
    let mut clients = Vec::new();
    for language in [Language::Java, Language::Python] {
        if !selected(language).is_empty() {
            clients.push((language, Client::build(language)?));
        }
    }
    ensure!(
        !clients.is_empty(),
        "no benchmark matches: they are java/ and python/ followed by one of {}",
        WORKLOADS.join(", ")
    );
    let engines = [Engine::flaredb(setup::flare_binary()?), Engine::prism()?];

    let mut table = report::HEADER.to_owned();
    for (language, client) in &clients {
        for workload in selected(*language) {
            let name = language.benchmark_name(workload);
            let mut samples = [Vec::new(), Vec::new()];
            // Taking turns spreads any drift in the machine's speed over both engines.
            for _ in 0..args.runs.get() {
                for (engine, samples) in engines.iter().zip(&mut samples) {
                    let sample = client
                        .run(workload, args.scale, engine)
                        .with_context(|| format!("{name} failed on {}", engine.kind))?;
                    eprintln!("{name} on {}: {:.2} s", engine.kind, sample.seconds);
                    samples.push(sample);
                }
            }
            table += &report::row(&name, &samples[0], &samples[1]);
        }
    }
    println!("{table}\n{}", report::legend(args.runs.get(), args.scale));
    Ok(())
}
