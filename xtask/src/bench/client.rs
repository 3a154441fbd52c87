//! Runs a benchmark program against an engine.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Sample;
use crate::engine::{Engine, Kind, Server};
use crate::setup;

#[derive(Clone, Copy)]
pub enum Language {
    Java,
    Python,
}

impl Language {
    pub fn benchmark_name(self, workload: &str) -> String {
        match self {
            Language::Java => format!("java/{workload}"),
            Language::Python => format!("python/{workload}"),
        }
    }
}

/// One language's benchmark program.
pub struct Client {
    language: Language,
    program: OsString,
    args: Vec<OsString>,
}

impl Client {
    pub fn build(language: Language) -> Result<Client> {
        let (program, args) = match language {
            Language::Java => {
                let classpath = setup::java_classpath("benchmarks/java")?;
                let main = "com.flaredb.benchmarks.Benchmark";
                let args = vec!["-cp".into(), classpath.into(), main.into()];
                ("java".into(), args)
            }
            Language::Python => {
                let script = setup::root().join("benchmarks/python/benchmark.py");
                (setup::python()?.into(), vec![script.into()])
            }
        };
        Ok(Client {
            language,
            program,
            args,
        })
    }

    /// Runs the workload on a fresh server. A wrong answer is an error.
    pub fn run(&self, workload: &str, scale: f64, engine: &Engine) -> Result<Sample> {
        // The system's temporary directory may be in memory, where syncs would cost nothing.
        let scratch = setup::root().join("target/bench");
        fs::create_dir_all(&scratch)?;
        let dir = tempfile::tempdir_in(scratch)?;
        let server = engine.start(dir.path())?;

        let log = dir.path().join("client.log");
        let mut client = Command::new(&self.program)
            .args(&self.args)
            .args([format!("--workload={workload}"), format!("--scale={scale}")])
            .arg("--dir=.")
            .args(self.runner_args(engine.kind, &server))
            .current_dir(dir.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            .spawn()?;

        let mut timing = None;
        for line in BufReader::new(client.stdout.take().context("no pipe")?).lines() {
            if let Some(seconds) = line?.strip_prefix("seconds: ") {
                timing = Some((seconds.parse(), server.usage()));
            }
        }
        let status = client.wait()?;
        ensure!(
            status.success(),
            "the program ended with {status}:\n{}",
            String::from_utf8_lossy(&fs::read(log)?)
        );
        let (seconds, usage) = timing.context("the program printed no time")?;
        Ok(Sample {
            seconds: seconds?,
            usage: usage?,
        })
    }

    /// FlareDB gets its defaults. Prism gets LOOPBACK, which spares it starting a worker.
    fn runner_args(&self, engine: Kind, server: &Server) -> Vec<String> {
        let runner: &[&str] = match (self.language, engine) {
            (Language::Java, Kind::FlareDb) => &["--runner=FlareRunner"],
            (Language::Python, Kind::FlareDb) => &["--runner=flaredb.FlareRunner"],
            (Language::Java, Kind::Prism) => &[
                "--runner=PortableRunner",
                "--defaultEnvironmentType=LOOPBACK",
            ],
            (Language::Python, Kind::Prism) => {
                &["--runner=PortableRunner", "--environment_type=LOOPBACK"]
            }
        };
        let endpoint = match self.language {
            Language::Java => format!("--jobEndpoint={}", server.endpoint),
            Language::Python => format!("--job_endpoint={}", server.endpoint),
        };
        let runner = runner.iter().map(|&arg| arg.to_owned());
        runner.chain([endpoint]).collect()
    }
}
