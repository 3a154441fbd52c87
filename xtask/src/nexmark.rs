//! Compares FlareDB's results for Beam's Nexmark queries with those of Beam's classic Flink runner.
//!
//! `Results.java` in `benchmarks/nexmark` keeps the part of each result that the model fixes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::engine::Engine;
use crate::{limit, setup};

pub const MODULE: &str = "benchmarks/nexmark";

const EVENTS: u32 = 20_000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    Batch,
    Streaming,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Mode::Batch => "batch",
            Mode::Streaming => "streaming",
        }
    }

    /// Query 10 writes to a cloud bucket, and 15 groups in the global window.
    pub fn queries(self) -> impl Iterator<Item = u8> {
        (0..=16).filter(move |&query| query != 10 && (query != 15 || self == Mode::Batch))
    }

    pub fn pipeline_option(self) -> String {
        format!("--streaming={}", self == Mode::Streaming)
    }
}

#[derive(clap::Args)]
pub struct NexmarkArgs {
    /// By default, both.
    modes: Vec<Mode>,
    /// Run this query on FlareDB, in place of all. May be repeated.
    #[arg(long, value_name = "NUMBER")]
    query: Vec<u8>,
    /// How long one runner may take over the queries of one mode.
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    timeout: u64,
}

pub fn run(args: &NexmarkArgs) -> Result<()> {
    let modes = match args.modes.as_slice() {
        [] => Mode::value_variants(),
        modes => modes,
    };
    let limit = Duration::from_secs(args.timeout);
    let engine = Engine::flaredb(setup::debug_flare_binary()?);
    let classpath = setup::java_classpath(MODULE)?;

    let (mut ran, mut differ) = (0, 0);
    for &mode in modes {
        let queries: Vec<_> = mode
            .queries()
            .filter(|query| args.query.is_empty() || args.query.contains(query))
            .collect();
        if queries.is_empty() {
            continue;
        }
        let theirs = flink_answers(mode, limit)?;
        let ours = answers_dir("flaredb", mode);
        recreate(&ours)?;
        let server = engine.start(&ours)?;
        let mut options = job_options(mode, &queries);
        options.push("--runner=FlareRunner".into());
        options.push(format!("--jobEndpoint={}", server.endpoint));
        write_answers(&classpath, &options, &ours, limit)?;

        for query in queries {
            let verdict = judge(query, &ours, &theirs);
            ran += 1;
            differ += usize::from(verdict.is_err());
            let verdict = verdict.unwrap_or_else(|error| format!("FAILED: {error:#}"));
            println!("{} query {query}: {verdict}", mode.name());
        }
    }
    ensure!(ran > 0, "no query matches --query");
    ensure!(differ == 0, "{differ} of {ran} results failed");
    println!("All {ran} results are the same as Flink's");
    Ok(())
}

fn answers_dir(runner: &str, mode: Mode) -> PathBuf {
    setup::root().join(format!("target/nexmark/{runner}-{}", mode.name()))
}

fn recreate(dir: &Path) -> Result<()> {
    let shell = setup::shell()?;
    shell.remove_path(dir)?;
    shell.create_dir(dir)?;
    Ok(())
}

fn job_options(mode: Mode, queries: &[u8]) -> Vec<String> {
    let queries: Vec<_> = queries.iter().map(u8::to_string).collect();
    vec![
        mode.pipeline_option(),
        format!("--queries={}", queries.join(",")),
        format!("--events={EVENTS}"),
    ]
}

/// Runs Flink, unless its answers for the same options and sources are there.
fn flink_answers(mode: Mode, limit: Duration) -> Result<PathBuf> {
    let mut options = job_options(mode, &mode.queries().collect::<Vec<_>>());
    let flink = [
        "--runner=FlinkRunner",
        "--parallelism=2",
        "--shutdownSourcesAfterIdleMs=0",
    ];
    options.extend(flink.map(String::from));

    let shell = setup::shell()?;
    let mut inputs = vec![setup::beam_version("java")?, options.join(" ")];
    let mut sources = shell.read_dir(format!("{MODULE}/src/main/java/com/flaredb/nexmark"))?;
    sources.push(Path::new(MODULE).join("pom.xml"));
    for source in sources {
        inputs.push(shell.read_file(source)?);
    }
    let inputs = inputs.join("\n");

    let dir = answers_dir("flink", mode);
    let stamp = dir.join("inputs.txt");
    if shell.read_file(&stamp).ok().as_ref() != Some(&inputs) {
        let classpath = setup::java_classpath_with(MODULE, &["--activate-profiles", "flink"])?;
        recreate(&dir)?;
        write_answers(&classpath, &options, &dir, limit)?;
        shell.write_file(stamp, inputs)?;
    }
    Ok(dir)
}

fn write_answers(classpath: &str, options: &[String], dir: &Path, limit: Duration) -> Result<()> {
    let log = dir.join("client.log");
    eprintln!("Running the queries in {}", dir.display());
    let mut command = Command::new("java");
    // The job is too short to repay the optimizing compiler.
    command
        .args(["-XX:TieredStopAtLevel=1", "-cp", classpath])
        .args(["com.flaredb.nexmark.Answers", "--dir=."])
        .args(options)
        .current_dir(dir)
        .stderr(File::create(&log)?);
    let status = limit::run(&mut command, limit, |_| ())?;
    let log = log.display();
    let status = status.with_context(|| format!("the job ran out of time: see {log}"))?;
    ensure!(status.success(), "the job failed: see {log}");
    Ok(())
}

fn judge(query: u8, ours: &Path, theirs: &Path) -> Result<String> {
    let read = |dir: &Path| fs::read_to_string(dir.join(format!("{query}.txt")));
    let count = compare(&read(ours)?, &read(theirs)?)?;
    ensure!(
        !ours.join(format!("{query}.wrong")).exists(),
        "both runners differ from WithoutBeam.java"
    );
    Ok(format!("the same {count} results"))
}

/// The number of lines, if there are some and each is on both sides equally often.
fn compare(ours: &str, theirs: &str) -> Result<usize> {
    let mut surplus = BTreeMap::<&str, i64>::new();
    for (lines, sign) in [(ours, 1), (theirs, -1)] {
        for line in lines.lines() {
            *surplus.entry(line).or_default() += sign;
        }
    }
    let mut differences = String::new();
    for (runner, sign) in [("FlareDB", 1), ("Flink", -1)] {
        let mut lines = surplus.iter().filter(|&(_, count)| count * sign > 0);
        if let Some((line, _)) = lines.next() {
            let others = lines.count();
            differences += &format!("\n  only {runner} has this and {others} more: {line}");
        }
    }
    ensure!(differences.is_empty(), "the results differ{differences}");
    ensure!(!ours.is_empty(), "neither runner has any result");
    Ok(ours.lines().count())
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn results_must_exist_and_match_as_often() {
        assert_eq!(compare("a\nb\nb\n", "b\na\nb\n").unwrap(), 3);
        assert!(compare("", "").is_err());
        assert_eq!(
            compare("a\nb\nb\n", "b\nc\n").unwrap_err().to_string(),
            "the results differ\n  only FlareDB has this and 1 more: a\
             \n  only Flink has this and 0 more: c"
        );
    }
}
