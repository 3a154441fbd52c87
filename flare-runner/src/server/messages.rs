//! Which of a job's events go to its client's message stream, and in what form.

use beam_model_rs::job_management::job_message::MessageImportance as Importance;
use beam_model_rs::job_management::job_messages_response::Response;
use beam_model_rs::job_management::{JobMessage, JobMessagesResponse};

use crate::admin::LogEntry;
use crate::admin::log_entry::Level;
use crate::job::Event;
use crate::job::record::rfc3339;

const WINDOW_MILLIS: u64 = 10_000;
/// What workers print counts as info, and may be the very output that the user is after.
const INFOS_PER_WINDOW: u32 = 10_000;
const WARNINGS_PER_WINDOW: u32 = 200;

/// One subscriber's view of a job.
#[derive(Default)]
pub struct Messages {
    job_id: String,
    sent: u64,
    /// Counted apart, so that chatter never crowds out a warning.
    infos: Window,
    warnings: Window,
}

#[derive(Default)]
struct Window {
    start: u64,
    lines: u32,
}

impl Messages {
    pub fn new(job_id: String) -> Self {
        Self {
            job_id,
            ..Self::default()
        }
    }

    pub fn translate(&mut self, event: Event) -> Option<JobMessagesResponse> {
        let response = match event {
            Event::Entered(change) => Response::StateResponse(change.into()),
            Event::Logged(entry) => {
                let time = rfc3339(entry.time);
                let (importance, message_text) = self.select(entry)?;
                self.sent += 1;
                Response::MessageResponse(JobMessage {
                    message_id: self.sent.to_string(),
                    time,
                    importance: importance.into(),
                    message_text,
                })
            }
        };
        Some(JobMessagesResponse {
            response: Some(response),
        })
    }

    fn select(&mut self, entry: LogEntry) -> Option<(Importance, String)> {
        let (importance, window, limit) = match (entry.level(), &entry.worker) {
            (Level::Debug, _) => return None,
            (Level::Info, _) => (
                Importance::JobMessageBasic,
                &mut self.infos,
                INFOS_PER_WINDOW,
            ),
            // Java's client takes the first error for the job's cause and Python's the last, so
            // only the cause itself may be one.
            (Level::Error, None) => return Some((Importance::JobMessageError, entry.text)),
            (Level::Warning | Level::Error, _) => (
                Importance::JobMessageWarning,
                &mut self.warnings,
                WARNINGS_PER_WINDOW,
            ),
        };
        let Some(worker) = entry.worker else {
            return Some((importance, entry.text));
        };
        if entry.time.abs_diff(window.start) >= WINDOW_MILLIS {
            *window = Window {
                start: entry.time,
                lines: 0,
            };
        }
        window.lines = window.lines.saturating_add(1);
        let text = match window.lines.checked_sub(limit + 1) {
            None => format!("[{worker}] {}", entry.text),
            Some(0) => format!(
                "Workers are logging faster than is shown here: see `flare logs {}`.",
                self.job_id
            ),
            Some(_) => return None,
        };
        Some((importance, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(time: u64, level: Level, worker: Option<&str>) -> LogEntry {
        LogEntry {
            time,
            level: level.into(),
            worker: worker.map(Into::into),
            text: "text".into(),
        }
    }

    #[test]
    fn a_flood_is_cut_short_without_hiding_warnings_or_the_runner() {
        let mut messages = Messages::new("id".into());
        let flood =
            (0..20_000).filter_map(|n| messages.select(line(n / 20, Level::Info, Some("w"))));
        let shown: Vec<_> = flood.map(|(_, text)| text).collect();
        assert_eq!(shown.len(), 10_001);
        assert_eq!(shown[9_999], "[w] text");
        assert!(shown[10_000].contains("flare logs id"));

        let mut importance = |entry| messages.select(entry).map(|(importance, _)| importance);
        assert_eq!(importance(line(1000, Level::Debug, Some("w"))), None);
        assert_eq!(
            importance(line(1000, Level::Info, None)),
            Some(Importance::JobMessageBasic)
        );
        assert_eq!(
            importance(line(1000, Level::Error, Some("w"))),
            Some(Importance::JobMessageWarning)
        );
        assert_eq!(
            importance(line(1000, Level::Error, None)),
            Some(Importance::JobMessageError)
        );
        assert_eq!(
            importance(line(10_000, Level::Info, Some("w"))),
            Some(Importance::JobMessageBasic)
        );
    }
}
