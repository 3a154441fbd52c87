//! Runs a benchmark program against an engine.

use std::ffi::OsString;
use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Failure, Sample};
use crate::engine::{Engine, Kind, Server};
use crate::{limit, nexmark, setup};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    Java,
    Python,
    Nexmark,
}

/// A benchmark program, built.
pub struct Client {
    program: Program,
    command: OsString,
    args: Vec<OsString>,
}

impl Client {
    pub fn build(program: Program) -> Result<Client> {
        let java = |module, main: &str| {
            let classpath = setup::java_classpath(module)?;
            let args = vec!["-cp".into(), classpath.into(), main.into()];
            anyhow::Ok(("java".into(), args))
        };
        let (command, args) = match program {
            Program::Java => java("benchmarks/java", "com.flaredb.benchmarks.Benchmark")?,
            Program::Nexmark => java(nexmark::MODULE, "com.flaredb.nexmark.NexmarkBenchmark")?,
            Program::Python => {
                let script = setup::root().join("benchmarks/python/benchmark.py");
                (setup::python()?.into(), vec![script.into()])
            }
        };
        Ok(Client {
            program,
            command,
            args,
        })
    }

    /// Runs the program on a fresh server. Its files are kept if it fails.
    pub fn run(
        &self,
        args: &[String],
        engine: &Engine,
        limit: Duration,
    ) -> Result<Result<Sample, Failure>> {
        // The system's temporary directory may be in memory, where syncs would cost nothing.
        let scratch = setup::root().join("target/bench");
        fs::create_dir_all(&scratch)?;
        let dir = tempfile::tempdir_in(scratch)?;
        let server = engine.start(dir.path())?;

        let mut command = Command::new(&self.command);
        command
            .args(&self.args)
            .args(args)
            .arg("--dir=.")
            .args(self.runner_args(engine.kind, &server))
            .current_dir(dir.path())
            .stderr(File::create(dir.path().join("client.log"))?);
        let (mut timing, mut refused) = (None, false);
        let status = limit::run(&mut command, limit, |line| {
            refused |= line == "refused";
            if let Some(seconds) = line.strip_prefix("seconds: ") {
                timing = Some((seconds.parse(), server.usage()));
            }
        })?;

        let what = match status {
            Some(status) if status.success() => {
                let (seconds, usage) = timing.context("the program printed no time")?;
                return Ok(Ok(Sample {
                    seconds: seconds?,
                    usage: usage?,
                }));
            }
            Some(_) if refused => "refused",
            Some(_) if timing.is_some() => "wrong answer",
            Some(_) => "failed",
            None => "timed out",
        };
        Ok(Err(Failure {
            what,
            files: dir.keep(),
        }))
    }

    /// FlareDB gets its defaults. Prism gets LOOPBACK, which spares it starting a worker.
    fn runner_args(&self, engine: Kind, server: &Server) -> Vec<String> {
        let (runner, endpoint): (&[&str], _) = match (self.program, engine) {
            (Program::Python, Kind::FlareDb) => (&["--runner=flaredb.FlareRunner"], "job_endpoint"),
            (Program::Python, Kind::Prism) => (
                &["--runner=PortableRunner", "--environment_type=LOOPBACK"],
                "job_endpoint",
            ),
            (_, Kind::FlareDb) => (&["--runner=FlareRunner"], "jobEndpoint"),
            (_, Kind::Prism) => (
                &[
                    "--runner=PortableRunner",
                    "--defaultEnvironmentType=LOOPBACK",
                ],
                "jobEndpoint",
            ),
        };
        let runner = runner.iter().map(|&arg| arg.to_owned());
        runner
            .chain([format!("--{endpoint}={}", server.endpoint)])
            .collect()
    }
}
