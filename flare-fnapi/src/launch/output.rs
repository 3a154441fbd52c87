//! A process's output and log lines: cleaned of secrets, passed to the job's log, the last ones kept.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::{LogLine, LogSink, Severity};

const MAX_LINE_BYTES: u64 = 8 * 1024;
const TAIL_LINES: usize = 40;

/// Beam's workers and boot programs print these with the pipeline options, which may hold secrets.
const OPTION_MARKERS: &[&str] = &[
    "beam:option:",
    "Pipeline_options: ",
    "Parsed options in boot entrypoint",
    "Discarding unparseable args",
    "Unknown pipeline options received",
];
const DROPPED_PREFIXES: &[&str] = &[
    "Harness ID ",
    "Pipeline options ",
    "Pipeline Options File ",
    // The JVM repeats these variables' values.
    "Picked up JAVA_TOOL_OPTIONS",
    "Picked up _JAVA_OPTIONS",
    "NOTE: Picked up JDK_JAVA_OPTIONS",
    // Python warns of this in every job that does not save its main session.
    "No session file found",
];
/// What Java's harness prints before its logging stream opens, and after it has closed.
const CHATTER_PREFIXES: &[&str] = &[
    "Running JvmInitializer#",
    "Completed JvmInitializer#",
    "SDK Fn Harness started",
    "Logging location ",
    "Control location ",
    "Status location ",
];
const CHATTER_SUFFIXES: &[&str] = &[
    " org.apache.beam.fn.harness.FnHarness main",
    ": Shutting SDK harness down.",
];

/// Everything that one worker or tool says.
pub(super) struct Output {
    name: String,
    log: LogSink,
    /// The worker's id, which is its only credential.
    worker_id: OnceLock<String>,
    tail: Mutex<VecDeque<String>>,
}

impl Output {
    pub fn new(name: &str, log: LogSink) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            log,
            worker_id: OnceLock::new(),
            tail: Mutex::default(),
        })
    }

    /// For a command whose output is only read back.
    pub fn unlogged() -> Arc<Self> {
        Self::new("", Arc::new(|_| ()))
    }

    pub fn hide_worker_id(&self, id: &str) {
        self.worker_id.get_or_init(|| id.to_owned());
    }

    /// Where the worker's logging stream goes. Only its warnings and errors join the tail.
    pub fn sink(self: &Arc<Self>) -> LogSink {
        let output = self.clone();
        Arc::new(move |line| {
            let keep = matches!(line.severity, Severity::Warning | Severity::Error);
            output.record(line, keep);
        })
    }

    /// Records lines until the stream ends. A long line is cut and its rest discarded, never passed
    /// on as a line of its own, where it would escape redaction.
    pub async fn read(&self, stream: impl AsyncRead + Unpin) {
        let mut stream = BufReader::new(stream);
        let mut piece = Vec::new();
        let mut at_line_start = true;
        while let Ok(1..) = ((&mut stream).take(MAX_LINE_BYTES))
            .read_until(b'\n', &mut piece)
            .await
        {
            let ends_line = piece.ends_with(b"\n");
            let text = String::from_utf8_lossy(piece.trim_ascii_end());
            if at_line_start && !text.is_empty() {
                let was_cut = !ends_line && piece.len() as u64 == MAX_LINE_BYTES;
                let severity = printed_severity(&text);
                let line = LogLine {
                    time: SystemTime::now(),
                    severity,
                    worker: self.name.clone(),
                    text: format!("{text}{}", if was_cut { " [cut]" } else { "" }),
                };
                self.record(line, severity > Severity::Debug);
            }
            at_line_start = ends_line;
            piece.clear();
        }
    }

    fn record(&self, mut line: LogLine, keep: bool) {
        if OPTION_MARKERS.iter().any(|mark| line.text.contains(mark))
            || DROPPED_PREFIXES
                .iter()
                .any(|mark| line.text.starts_with(mark))
        {
            return;
        }
        line.text = self.redact(&line.text);
        if keep {
            let end = line.text.floor_char_boundary(2 * MAX_LINE_BYTES as usize);
            let mut tail = self.tail.lock();
            if tail.len() == TAIL_LINES {
                tail.pop_front();
            }
            tail.push_back(line.text[..end].to_owned());
        }
        (self.log)(line);
    }

    /// Replaces the worker's id with its name.
    pub fn redact(&self, text: &str) -> String {
        match self.worker_id.get() {
            Some(id) => text.replace(id, &self.name),
            None => text.to_owned(),
        }
    }

    pub fn tail(&self) -> Vec<String> {
        self.tail.lock().iter().cloned().collect()
    }

    /// `what`, followed by the last output if there was any.
    pub fn explain(&self, what: &str) -> String {
        let what = self.redact(what);
        match self.tail() {
            tail if tail.is_empty() => what,
            tail => format!("{what}. Its last output:\n{}", tail.join("\n")),
        }
    }
}

fn printed_severity(line: &str) -> Severity {
    let is_chatter = CHATTER_PREFIXES.iter().any(|mark| line.starts_with(mark))
        || CHATTER_SUFFIXES.iter().any(|mark| line.ends_with(mark));
    if is_chatter {
        Severity::Debug
    } else {
        Severity::Info
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output() -> (Arc<Output>, Arc<Mutex<Vec<String>>>) {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let seen = lines.clone();
        let output = Output::new("java-1", Arc::new(move |line| seen.lock().push(line.text)));
        output.hide_worker_id("f00d");
        (output, lines)
    }

    #[tokio::test]
    async fn options_and_the_worker_id_reach_neither_the_log_nor_the_tail() {
        let (output, lines) = output();
        let padding = "x".repeat(20_000);
        let printed = format!(
            "Harness ID f00d\nPipeline options {{\"a\":\"{padding}\",\"key\":\"secret\"}}\n\
             Picked up JAVA_TOOL_OPTIONS: -Dkey=secret\ncannot read /tmp/f00d/a.jar\n"
        );
        output.read(printed.as_bytes()).await;
        output.sink()(LogLine {
            time: SystemTime::now(),
            severity: Severity::Warning,
            worker: "java-1".into(),
            text: "Pipeline_options: {'key': 'secret'}".into(),
        });
        assert_eq!(*lines.lock(), ["cannot read /tmp/java-1/a.jar"]);
        assert_eq!(output.tail(), *lines.lock());
    }

    #[tokio::test]
    async fn what_the_harness_prints_of_itself_is_logged_but_is_no_last_output() {
        let (output, lines) = output();
        let printed = "SDK Fn Harness started\nmine\nINFO: Shutting SDK harness down.\n";
        output.read(printed.as_bytes()).await;
        assert_eq!(lines.lock().len(), 3);
        assert_eq!(output.tail(), ["mine"]);
    }

    #[tokio::test]
    async fn lines_and_the_tail_are_bounded() {
        let (output, lines) = output();
        let mut printed = "é".repeat(50_000).into_bytes();
        printed.extend((0..100).flat_map(|n| format!("\n{n}").into_bytes()));
        printed.extend(b"\n\xff no newline");
        output.read(&printed[..]).await;
        assert_eq!(lines.lock()[0], "é".repeat(4096) + " [cut]");
        assert_eq!(lines.lock().len(), 102);
        assert_eq!(output.tail(), lines.lock()[102 - TAIL_LINES..]);
        assert_eq!(output.tail().last().unwrap(), "\u{fffd} no newline");
    }
}
