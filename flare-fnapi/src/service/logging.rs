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

/// Parts of the locations from which workers report on their own start and end.
const HARNESS_LOCATIONS: &[&str] = &[
    "org.apache.beam.fn.harness.",
    "org.apache.beam.sdk.fn.",
    "apache_beam/runners/worker/",
    "apache_beam/options/",
    "pkg/beam/core/runtime/harness/",
];
/// Nothing that is logged from these concerns the job, however severe it claims to be.
const NOISE_LOCATIONS: &[&str] = &[
    // Java never shuts down its data channel, and gRPC notices once the job is over.
    "io.grpc.internal.ManagedChannelOrphanWrapper",
    // In LOOPBACK these clients log the job's messages through the worker. Sent on, they circle.
    "com.flaredb.runner.FlarePipelineResult",
    "pkg/beam/runners/universal/",
];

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

/// `None` for noise.
fn severity(entry: &LogEntry) -> Option<Severity> {
    let is_from = |parts: &[&str]| parts.iter().any(|part| entry.log_location.contains(part));
    (!is_from(NOISE_LOCATIONS)).then(|| match entry.severity() {
        Level::Error | Level::Critical => Severity::Error,
        // How Go reports that the runner has closed a stream, as it does after every job.
        Level::Warn if is_from(HARNESS_LOCATIONS) && entry.message.ends_with(" due to EOF") => {
            Severity::Debug
        }
        Level::Warn => Severity::Warning,
        _ if is_from(HARNESS_LOCATIONS) => Severity::Debug,
        Level::Unspecified | Level::Info | Level::Notice => Severity::Info,
        Level::Trace | Level::Debug => Severity::Debug,
    })
}

fn to_line(worker: &str, entry: LogEntry) -> Option<LogLine> {
    let severity = severity(&entry)?;
    let time = entry.timestamp.and_then(|time| time.try_into().ok());
    let mut text = entry.message;
    if !entry.trace.is_empty() {
        text = format!("{}\n{}", text.trim_end(), entry.trace);
    }
    Some(LogLine {
        time: time.unwrap_or_else(SystemTime::now),
        severity,
        worker: worker.to_owned(),
        text,
    })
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
                let entries = list.log_entries.into_iter();
                for line in entries.filter_map(|entry| to_line(&name, entry)) {
                    log(line);
                }
            }
        });
        // Our side ends only after the worker's: Java takes an earlier end for a crash.
        let silence = stream::once(reading).filter_map(|_| async { None });
        Ok(Response::new(silence.boxed()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_chatter_of_beam_itself_is_demoted_or_dropped() {
        let java = "org.apache.beam.fn.harness.FnHarness";
        let python = "/env/site-packages/apache_beam/runners/worker/sdk_worker.py:220";
        let grpc = "org.apache.beam.vendor.grpc.v1.io.grpc.internal.ManagedChannelOrphanWrapper";
        let go_client = "/mod/sdks/v2@v2.79.0/go/pkg/beam/runners/universal/runnerlib/job.go:140";
        let java_client = "com.flaredb.runner.FlarePipelineResult";
        let sink = "org.apache.beam.sdk.io.WriteFiles";
        for (location, level, expected) in [
            (java, Level::Info, Some(Severity::Debug)),
            (java, Level::Error, Some(Severity::Error)),
            (python, Level::Info, Some(Severity::Debug)),
            (python, Level::Warn, Some(Severity::Warning)),
            (sink, Level::Info, Some(Severity::Info)),
            ("/home/me/job.py:12", Level::Info, Some(Severity::Info)),
            (grpc, Level::Error, None),
            (java_client, Level::Warn, None),
            (go_client, Level::Warn, None),
        ] {
            let entry = LogEntry {
                severity: level.into(),
                log_location: location.into(),
                ..Default::default()
            };
            assert_eq!(severity(&entry), expected, "{location}");
        }
        let closed = LogEntry {
            severity: Level::Warn.into(),
            log_location: "/mod/go/pkg/beam/core/runtime/harness/datamgr.go:150".into(),
            message: "forcing DataChannel[a] reconnection on port {a} due to EOF".into(),
            ..Default::default()
        };
        assert_eq!(severity(&closed), Some(Severity::Debug));
    }
}
