//! Following a job: its states and its log as streams that move at the reader's own pace.

use std::collections::VecDeque;

use futures::{Stream, stream};
use tokio::sync::watch;

use super::log::LogReader;
use crate::admin::log_entry::Level;
use crate::admin::{JobRecord, LogEntry, StateChange};
use crate::error::{Result, blocking};

pub enum Event {
    Logged(LogEntry),
    Entered(StateChange),
}

/// A view of one job that holds none of its resources.
pub struct Feed {
    record: watch::Receiver<JobRecord>,
    appended: watch::Receiver<()>,
    reader: LogReader,
    /// How much of the job's history the reader has been given.
    states_seen: usize,
    ready: VecDeque<Event>,
    over: bool,
}

impl Feed {
    pub(super) fn new(
        record: watch::Receiver<JobRecord>,
        appended: watch::Receiver<()>,
        reader: LogReader,
    ) -> Self {
        let states_seen = record.borrow().history.len().saturating_sub(1);
        Self {
            record,
            appended,
            reader,
            states_seen,
            ready: VecDeque::new(),
            over: false,
        }
    }

    /// The current state, then every later one.
    pub fn states(self) -> impl Stream<Item = StateChange> {
        stream::unfold(
            (self.record, self.states_seen),
            |(mut record, seen)| async move {
                let news = |record: &JobRecord| record.history.len() > seen || record.has_ended();
                let change = *record.wait_for(news).await.ok()?.history.get(seen)?;
                Some((change, (record, seen + 1)))
            },
        )
    }

    /// The whole log, with the states from the current one on. A job that has ended closes with its
    /// error, if any, and then its last state. Without `follow`, stops at the present.
    pub fn events(mut self, follow: bool) -> impl Stream<Item = Result<Event>> {
        let record = self.record.borrow().clone();
        if !record.has_ended() {
            self.queue_states(&record);
        }
        stream::try_unfold(self, move |mut feed| async move {
            while feed.ready.is_empty() && !feed.over {
                feed.advance(follow).await?;
            }
            Ok(feed.ready.pop_front().map(|event| (event, feed)))
        })
    }

    async fn advance(&mut self, follow: bool) -> Result<()> {
        // Taken before the log is read, so that no state overtakes a line logged before it.
        let record = self.record.borrow_and_update().clone();
        self.appended.mark_unchanged();
        let mut reader = self.reader.clone();
        let entries;
        (entries, self.reader) = blocking(move || Ok((reader.read()?, reader))).await?;
        if !entries.is_empty() {
            self.ready.extend(entries.into_iter().map(Event::Logged));
            return Ok(());
        }

        self.queue_states(&record);
        self.over = record.has_ended() || !follow;
        if self.ready.is_empty() && !self.over {
            tokio::select! {
                changed = self.record.changed() => self.over = changed.is_err(),
                Ok(()) = self.appended.changed() => {}
            }
        }
        Ok(())
    }

    fn queue_states(&mut self, record: &JobRecord) {
        for &change in record.history.iter().skip(self.states_seen) {
            self.states_seen += 1;
            if let Some(error) = &record.error
                && self.states_seen == record.history.len()
            {
                self.ready.push_back(Event::Logged(LogEntry {
                    time: change.time,
                    level: Level::Error.into(),
                    worker: None,
                    text: error.clone(),
                }));
            }
            self.ready.push_back(Event::Entered(change));
        }
    }
}
