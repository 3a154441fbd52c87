//! Child processes that cannot outlive their owner or the server.
//!
//! Each runs in a process group of its own, led by a shell that reads a pipe from the server. The
//! pipe closes however the server ends, and the shell then kills the group.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    net::unix::pipe,
    process::{Child, ChildStdin, Command},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::output::Output;

/// Its arguments are a command to run between asking the group to end and killing it.
const WATCHDOG: &str = r#"trap '' TERM; read -r _; kill -s TERM 0; "$@"; kill -s KILL 0"#;
/// Gives a process that handles SIGTERM, such as Beam's boot program, time to stop its children.
const PAUSE: [&str; 2] = ["/bin/sleep", "1"];
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);
/// Bounds the wait for output when a process that left the group still holds the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// A running program. Dropping it kills the program and its children.
pub(super) struct Process {
    child: Child,
    watchdog: Child,
    group: Pid,
    lifeline: Option<ChildStdin>,
    has_cleanup: bool,
    reader: AbortOnDropHandle<()>,
}

impl Process {
    /// `cleanup` is a command line to run when the process ends, even if the server is gone.
    pub fn spawn(
        mut command: Command,
        cleanup: Option<Vec<OsString>>,
        output: Arc<Output>,
    ) -> io::Result<Self> {
        let has_cleanup = cleanup.is_some();
        let variables = command.as_std().get_envs();
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "flare-watchdog"])
            .args(cleanup.unwrap_or_else(|| PAUSE.map(OsString::from).into()))
            .env_clear()
            .envs(variables.filter_map(|(name, value)| Some((name, value?))))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = watchdog.id().ok_or(io::ErrorKind::NotFound)?.cast_signed();

        let (reader, writer) = io::pipe()?;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let child = command
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(group)
            .spawn()?;
        Ok(Self {
            child,
            lifeline: watchdog.stdin.take(),
            watchdog,
            group: Pid::from_raw(group),
            has_cleanup,
            reader: AbortOnDropHandle::new(tokio::spawn(async move { output.read(reader).await })),
        })
    }

    /// Runs a tool to its end. The error says how it failed, with its last output.
    pub async fn run(command: Command, output: &Arc<Output>) -> Result<(), String> {
        let mut process = Self::spawn(command, None, output.clone())
            .map_err(|error| format!("could not be started: {error}"))?;
        let status = process.exited().await;
        process.stop().await;
        match status {
            Ok(status) if status.success() => Ok(()),
            status => Err(output.explain(&describe_exit(status))),
        }
    }

    /// Cancel-safe.
    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Ends whatever is left of the group, and returns once its output has been recorded.
    pub async fn stop(mut self) {
        drop(self.lifeline.take());
        if self.has_cleanup {
            let _ = timeout(CLEANUP_TIMEOUT, self.watchdog.wait()).await;
        } else {
            tokio::select! {
                _ = self.child.wait() => {}
                _ = self.watchdog.wait() => {}
            }
        }
        // These fail only for processes that are already gone.
        let _ = killpg(self.group, Signal::SIGKILL);
        let _ = self.child.kill().await;
        let _ = self.watchdog.wait().await;
        let _ = timeout(DRAIN_TIMEOUT, self.reader).await;
    }
}

/// Completes the sentence "The process ...".
pub(super) fn describe_exit(status: io::Result<ExitStatus>) -> String {
    let status = match status {
        Ok(status) => status,
        Err(error) => return format!("could not be watched: {error}"),
    };
    match (status.code(), status.signal().map(Signal::try_from)) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(Ok(Signal::SIGKILL))) => {
            "was killed by SIGKILL, perhaps for lack of memory".into()
        }
        (_, Some(Ok(signal))) => format!("was killed by {signal}"),
        _ => format!("ended with {status}"),
    }
}
