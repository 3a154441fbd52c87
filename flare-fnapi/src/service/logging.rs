//! The logging service: a worker's log entries become lines for its job.

use std::{sync::Arc, time::SystemTime};

use beam_model_rs::fn_execution::{
    LogControl, LogEntry,
    beam_fn_logging_server::BeamFnLogging,
    log_entry::{List, severity::Enum as Level},
};
use futures::{StreamExt, stream};
use tonic::{Request, Response, Status, Streaming};

use super::{server::Registry, worker::Outbound};

/// Receives log lines. It is called on the async threads, so it must be quick.
pub type LogSink = Arc<dyn Fn(LogLine) + Send + Sync>;

/// Something that a worker logged or printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    pub time: SystemTime,
    pub severity: Severity,
    /// The worker's name.
    pub worker: String,
    /// The message, followed by its stack trace if it has one.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Debug,
    Info,
    Warning,
    Error,
}

fn to_line(worker: &str, entry: LogEntry) -> LogLine {
    let severity = match entry.severity() {
        Level::Trace | Level::Debug => Severity::Debug,
        Level::Unspecified | Level::Info | Level::Notice => Severity::Info,
        Level::Warn => Severity::Warning,
        Level::Error | Level::Critical => Severity::Error,
    };
    let time = entry.timestamp.and_then(|time| time.try_into().ok());
    let mut text = entry.message;
    if !entry.trace.is_empty() {
        text = format!("{}\n{}", text.trim_end(), entry.trace);
    }
    LogLine {
        time: time.unwrap_or_else(SystemTime::now),
        severity,
        worker: worker.to_owned(),
        text,
    }
}

#[tonic::async_trait]
impl BeamFnLogging for Registry {
    type LoggingStream = Outbound<LogControl>;

    async fn logging(
        &self,
        request: Request<Streaming<List>>,
    ) -> Result<Response<Self::LoggingStream>, Status> {
        let worker = self.caller(&request)?;
        let name = worker.name().to_owned();
        let log = worker.registration.log.clone();
        let mut lists = request.into_inner();
        let reading = tokio::spawn(async move {
            while let Ok(Some(list)) = lists.message().await {
                for entry in list.log_entries {
                    log(to_line(&name, entry));
                }
            }
        });
        // Our side ends only after the worker's: Java takes an earlier end for a crash.
        let silence = stream::once(reading).filter_map(|_| async { None });
        Ok(Response::new(silence.boxed()))
    }
}
