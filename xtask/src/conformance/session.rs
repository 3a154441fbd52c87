//! Runs tests one after another, and replaces the server and the driver when either is spoilt.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::driver::{Driver, Verdict};
use crate::engine::{Engine, Kind, Server};

/// Beam's tests share static state, so those that run at once each need a lane.
pub struct Lane<'a> {
    engine: &'a Engine,
    driver: &'a Driver,
    logs: &'a Path,
    limit: Duration,
    session: Option<Session>,
}

impl<'a> Lane<'a> {
    pub fn new(engine: &'a Engine, driver: &'a Driver, logs: &'a Path, limit: Duration) -> Self {
        Lane {
            engine,
            driver,
            logs,
            limit,
            session: None,
        }
    }

    /// Runs a test, and writes what it and the server printed to `TEST.log`.
    pub fn run(&mut self, test: &str) -> Result<Verdict> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => Session::start(self.engine, self.driver, self.logs)?,
        };
        // A driver that has died cannot answer either.
        let _ = writeln!(session.requests, "{test}");
        let answer = session.answers.recv_timeout(self.limit);

        let mut log = File::create(self.logs.join(format!("{test}.log")))?;
        for output in &mut session.outputs {
            io::copy(output, &mut log)?;
        }
        let verdict = match &answer {
            Ok(line) => serde_json::from_str(line)
                .with_context(|| format!("the driver answered {test} with `{line}`"))?,
            Err(RecvTimeoutError::Timeout) => {
                Verdict::Failed(format!("no result in {} s", self.limit.as_secs()))
            }
            Err(RecvTimeoutError::Disconnected) => Verdict::Failed("the driver exited".into()),
        };
        if session.server.has_exited()? {
            return Ok(Verdict::Failed(format!("{} exited", self.engine.kind)));
        }
        // A failed job can leave Prism unable to run the next.
        let spoilt = self.engine.kind == Kind::Prism && matches!(verdict, Verdict::Failed(_));
        if answer.is_ok() && !spoilt {
            self.session = Some(session);
        }
        Ok(verdict)
    }
}

/// A server and a driver that submits to it. Both are stopped on drop.
struct Session {
    process: Child,
    requests: ChildStdin,
    answers: Receiver<String>,
    /// What the driver and the server print, read up to the end of the last test.
    outputs: [File; 2],
    server: Server,
    _dir: tempfile::TempDir,
}

impl Session {
    fn start(engine: &Engine, driver: &Driver, logs: &Path) -> Result<Session> {
        fs::create_dir_all(logs)?;
        let dir = tempfile::tempdir_in(logs)?;
        let server = engine.start(dir.path())?;
        let printed = dir.path().join("driver.log");
        let stderr = File::create(&printed)?;
        let outputs = [File::open(printed)?, File::open(&server.log)?];

        let runner = match engine.kind {
            Kind::FlareDb => "flare",
            Kind::Prism => "prism",
        };
        let mut process = driver
            .command()
            .args(["run", runner, &server.endpoint.to_string()])
            .current_dir(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()?;
        let requests = process.stdin.take().context("no pipe")?;
        let lines = BufReader::new(process.stdout.take().context("no pipe")?).lines();
        let (sender, answers) = mpsc::sync_channel(1);
        thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Ok(Session {
            process,
            requests,
            answers,
            outputs,
            server,
            _dir: dir,
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
