//! The `flare` command line.

mod background;
mod client;
mod commands;
mod serve;
mod terminal;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::data_dir::DataDir;
use crate::server::Settings;
use serve::{DirectoryInUse, Mode};

/// FlareDB runs Apache Beam pipelines.
#[derive(Parser)]
#[command(name = "flare", version)]
struct Cli {
    /// Where the server keeps everything [default: flaredb in your local data directory]
    #[arg(long, global = true, env = "FLARE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<std::ffi::OsString>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server in the foreground
    Serve {
        #[command(flatten)]
        settings: Settings,
        #[arg(long, hide = true, value_enum, default_value_t = Mode::Foreground)]
        mode: Mode,
    },
    /// Start the server in the background
    Up(Settings),
    /// Stop the server; its running jobs fail
    Down(Target),
    /// Show the server, or one job and its workers
    Status {
        /// A job id, a unique id prefix, or a name (its latest job)
        job: Option<String>,
        #[command(flatten)]
        target: Target,
    },
    /// List jobs, oldest first
    Jobs {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: Target,
    },
    /// Print what the runner and the workers logged for a job
    Logs {
        #[command(flatten)]
        job: JobArgs,
        /// Keep printing until the job ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Draw a job's executable graph
    Graph {
        #[command(flatten)]
        job: JobArgs,
        /// What to write [default: from the output file's extension, else text]
        #[arg(long, value_enum)]
        format: Option<GraphFormat>,
        /// Write to this file
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Cancel a job and wait until it has ended
    Cancel(JobArgs),
    /// Stop a job's unbounded sources and wait until it has finished what they gave it
    Drain(JobArgs),
    /// Find or start a server for a runner, and hold a lease on it until standard input closes
    #[command(hide = true)]
    Attach,
}

#[derive(Args)]
struct Target {
    /// The server's job port [default: the server of the data directory]
    #[arg(long, value_name = "HOST:PORT")]
    endpoint: Option<String>,
}

#[derive(Args)]
struct JobArgs {
    /// A job id, a unique id prefix, or a name (its latest job)
    job: String,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum GraphFormat {
    Text,
    Dot,
    Svg,
}

/// Runs the command that the process was given.
pub fn run() -> ExitCode {
    match Cli::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<terminal::ReaderGone>() => ExitCode::SUCCESS,
        Err(error) => {
            let message = match error.downcast_ref::<tonic::Status>() {
                Some(status) if std::error::Error::source(status).is_some() => {
                    "the connection to the server was lost".to_owned()
                }
                Some(status) => status.message().to_owned(),
                None => format!("{error:#}"),
            };
            let _ = writeln!(
                io::stderr(),
                "{}{}",
                terminal::ERROR_PREFIX,
                terminal::one_line(&message)
            );
            if error.is::<DirectoryInUse>() {
                ExitCode::from(DirectoryInUse::EXIT_CODE)
            } else {
                ExitCode::FAILURE
            }
        }
    }
}

impl Cli {
    fn execute(self) -> Result<()> {
        let path = (self
            .data_dir
            .filter(|path| !path.is_empty())
            .map(PathBuf::from))
        .or_else(|| Some(dirs::data_local_dir()?.join("flaredb")))
        .context("you have no home directory: choose a data directory with --data-dir")?;
        let dir = &DataDir::new(&path).context("cannot use the data directory")?;
        match self.command {
            Command::Serve { settings, mode } => serve::serve(dir, settings, mode),
            Command::Up(settings) => commands::up(dir, settings),
            Command::Down(target) => block_on(commands::down(dir, &target)),
            Command::Status { job: None, target } => block_on(commands::status(dir, &target)),
            Command::Status {
                job: Some(job),
                target,
            } => block_on(commands::job_status(dir, &JobArgs { job, target })),
            Command::Jobs { json, target } => block_on(commands::jobs(dir, &target, json)),
            Command::Logs { job, follow } => block_on(commands::logs(dir, &job, follow)),
            Command::Graph {
                job,
                format,
                output,
            } => block_on(commands::graph(dir, &job, format, output)),
            Command::Cancel(job) => block_on(commands::cancel(dir, &job)),
            Command::Drain(job) => block_on(commands::drain(dir, &job)),
            Command::Attach => block_on(commands::attach(dir)),
        }
    }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(command)
}

/// Resolves when the other end of standard input is closed.
fn stdin_closed() -> impl Future<Output = ()> {
    let (closed, wait) = tokio::sync::oneshot::channel::<()>();
    // Its own thread, because a runtime cannot shut down while one of its threads reads.
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(closed);
    });
    futures::FutureExt::map(wait, drop)
}
