//! Starting a server as a process of its own, which reports over a pipe when it is ready.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};

use super::serve::DirectoryInUse;
use super::terminal::ERROR_PREFIX;
use crate::data_dir::DataDir;

/// A server that is ready. An embedded one stays at least as long as this is kept.
pub struct Launched {
    pub endpoint: String,
    _process: Child,
}

/// Runs `flare serve` with `flags`. Its failure becomes this one's.
pub fn launch(dir: &DataDir, flags: impl IntoIterator<Item = String>) -> Result<Launched> {
    let mut process = Command::new(std::env::current_exe()?)
        .arg("serve")
        .arg("--data-dir")
        .arg(dir.path())
        .args(flags)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the server")?;

    let mut ready = String::new();
    if let Some(stdout) = process.stdout.take() {
        BufReader::new(stdout).read_line(&mut ready)?;
    }
    if let Some(endpoint) = ready.split_whitespace().last() {
        return Ok(Launched {
            endpoint: endpoint.to_owned(),
            _process: process,
        });
    }

    let output = process.wait_with_output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let message = match stderr
        .lines()
        .find_map(|line| line.strip_prefix(ERROR_PREFIX))
    {
        Some(message) => message.to_owned(),
        None => format!(
            "the server ended as it started ({}) {}",
            output.status,
            stderr.trim()
        ),
    };
    if output.status.code() == Some(DirectoryInUse::EXIT_CODE.into()) {
        return Err(DirectoryInUse(message).into());
    }
    Err(anyhow!(message))
}
