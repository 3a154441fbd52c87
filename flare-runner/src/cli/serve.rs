//! `flare serve`: the process around a server, be it in the foreground, background or embedded.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{dup2_stderr, dup2_stdout, setsid};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::client::greet;
use super::{stdin_closed, terminal};
use crate::admin::ShutdownRequest;
use crate::admin::admin_client::AdminClient;
use crate::data_dir::{Announcement, DataDir, Ownership, Starting};
use crate::server::{Lifetime, Server, Settings};

/// Workers inherit the limit, and some runtimes size tables by it.
const MAX_OPEN_FILES: u64 = 65_536;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    Foreground,
    /// Started by `flare up`.
    Background,
    /// Started for a client, who keeps standard input open until it holds a lease.
    Embedded,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DirectoryInUse(pub String);

impl DirectoryInUse {
    pub const EXIT_CODE: u8 = 3;
}

pub fn serve(dir: &DataDir, settings: Settings, mode: Mode) -> Result<()> {
    if mode != Mode::Foreground {
        // Out of reach of the terminal's Ctrl-C, which is meant for the program that started us.
        setsid().context("cannot leave the terminal's session")?;
    }
    tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_env("FLARE_LOG")
                .unwrap_or_else(|_| EnvFilter::new("warn,flare_runner=info")),
        )
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .init();
    if let Err(error) = raise_open_file_limit() {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }

    let runtime = tokio::runtime::Runtime::new()?;
    let starting = dir.begin_start().with_context(|| unusable(dir))?;
    let ownership = runtime.block_on(claim(dir, &starting, mode))?;
    let result = runtime.block_on(run(dir, starting, settings, mode));
    // Dropping the tasks kills any worker that is left and frees the ports, before the next
    // server may have the directory.
    runtime.shutdown_timeout(Duration::from_secs(1));
    drop(ownership);
    result
}

/// Takes the data directory, from an idle embedded server if need be.
async fn claim(dir: &DataDir, starting: &Starting<'_>, mode: Mode) -> Result<Ownership> {
    let mut claimed = starting.claim().with_context(|| unusable(dir))?;
    if let Err(owner) = &claimed
        && owner.embedded
        && mode != Mode::Embedded
    {
        // Whatever the answer, the second claim finds out whether it is stopping.
        let request = ShutdownRequest { only_if_idle: true };
        let ask = async |channel| AdminClient::new(channel).shutdown(request).await;
        let _ = greet(&owner.endpoint, ask).await;
        claimed = starting.claim().with_context(|| unusable(dir))?;
    }
    claimed.map_err(
        |Announcement {
             endpoint,
             pid,
             embedded,
             ..
         }| {
            let owner = if embedded {
                "the embedded server of a running program"
            } else {
                "the server"
            };
            let dir = dir.path().display();
            let message =
                format!("the data directory {dir} is in use by {owner} at {endpoint} (pid {pid})");
            DirectoryInUse(message).into()
        },
    )
}

async fn run(dir: &DataDir, starting: Starting<'_>, settings: Settings, mode: Mode) -> Result<()> {
    let lifetime = Lifetime::new(dir.clone(), mode == Mode::Embedded);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let server = Server::start(dir, starting, settings, lifetime.clone()).await?;

    let log = (mode != Mode::Foreground)
        .then(|| dir.open_server_log())
        .transpose()?;
    // A server is of use even if nobody reads this.
    let _ = terminal::print(&format!("FlareDB is listening on {}", server.endpoint()));
    if let Some(log) = log {
        dup2_stdout(&log)?;
        dup2_stderr(&log)?;
    }

    let launcher = lifetime.hold();
    tokio::spawn(async move {
        let deserted = async {
            stdin_closed().await;
            drop(launcher);
            lifetime.stop_when_deserted().await;
        };
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            () = deserted, if mode == Mode::Embedded => {}
        }
        lifetime.stop();
    });
    server.run().await
}

fn raise_open_file_limit() -> nix::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(
        Resource::RLIMIT_NOFILE,
        soft.max(hard.min(MAX_OPEN_FILES)),
        hard,
    )
}

pub fn unusable(dir: &DataDir) -> String {
    format!("cannot use the data directory {}", dir.path().display())
}
