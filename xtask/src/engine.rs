//! Starts a fresh engine for each run, and reads what it has used.

use std::fmt;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use xshell::cmd;

use crate::{setup, toolchain};

/// The unit of the times in `/proc`, whatever the kernel's own tick rate.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    #[value(name = "flare")]
    FlareDb,
    Prism,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::FlareDb => "FlareDB",
            Kind::Prism => "Prism",
        })
    }
}

pub struct Engine {
    pub kind: Kind,
    binary: PathBuf,
}

impl Engine {
    pub fn flaredb(binary: PathBuf) -> Engine {
        Engine {
            kind: Kind::FlareDb,
            binary,
        }
    }

    /// Installs the Prism of the pinned Go SDK under `target/`, unless it is there.
    pub fn prism() -> Result<Engine> {
        let version = setup::beam_version("go")?;
        let dir = setup::root().join(format!("target/prism-{version}"));
        let binary = dir.join("prism");
        if !binary.exists() {
            toolchain::require(&[toolchain::GO])?;
            let shell = setup::shell()?;
            cmd!(
                shell,
                "go install github.com/apache/beam/sdks/v2/go/cmd/prism@v{version}"
            )
            .env("GOBIN", &dir)
            .run()?;
        }
        Ok(Engine {
            kind: Kind::Prism,
            binary,
        })
    }

    /// Starts a server with default settings and its files in `dir`, and waits until it listens.
    pub fn start(&self, dir: &Path) -> Result<Server> {
        let endpoint = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let port = endpoint.port().to_string();
        let mut command = Command::new(&self.binary);
        match self.kind {
            Kind::FlareDb => command.args(["serve", "--job-port", &port, "--data-dir", "data"]),
            Kind::Prism => command.args(["--job_port", &port, "--serve_http=false"]),
        };
        let log_path = dir.join("engine.log");
        let log = File::create(&log_path)?;
        let process = command
            .current_dir(dir)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", self.binary.display()))?;

        let mut server = Server {
            process,
            endpoint,
            log: log_path,
        };
        // An open port is the one sign of readiness that every engine gives.
        while TcpStream::connect(endpoint).is_err() {
            if let Some(status) = server.process.try_wait()? {
                let log = fs::read_to_string(&server.log)?;
                bail!("{} did not start ({status}):\n{log}", self.kind);
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(server)
    }
}

/// A running engine, stopped on drop.
pub struct Server {
    process: Child,
    pub endpoint: SocketAddr,
    /// The file that holds what it prints.
    pub log: PathBuf,
}

/// What an engine's own process has used, without its workers.
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Server {
    pub fn has_exited(&mut self) -> Result<bool> {
        Ok(self.process.try_wait()?.is_some())
    }

    pub fn usage(&self) -> Result<Usage> {
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", self.process.id()));
        parse_usage(&read("stat")?, &read("status")?).context("the engine has exited")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::SIGTERM);
            let _ = self.process.wait();
        }
    }
}

fn parse_usage(stat: &str, status: &str) -> Option<Usage> {
    // User and system time are the 12th and 13th fields after the name, which may hold anything.
    let mut times = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    let mut next_time = || times.next()?.parse::<f64>().ok();
    let ticks = next_time()? + next_time()?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    let peak_kib: f64 = peak.split_whitespace().next()?.parse().ok()?;
    Some(Usage {
        cpu_seconds: ticks / TICKS_PER_SECOND,
        peak_mib: peak_kib / 1024.0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_leaves_out_the_children() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 80 0 0 150 25 9000 8000 20 0 4 0";
        let status = "VmPeak:\t 9999 kB\nVmHWM:\t    3072 kB\nVmRSS:\t 1024 kB\n";
        let usage = parse_usage(stat, status).unwrap();
        assert_eq!((usage.cpu_seconds, usage.peak_mib), (1.75, 3.0));
    }
}
