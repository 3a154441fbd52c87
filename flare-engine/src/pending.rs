//! A stage's input that no bundle has taken yet.

use std::collections::{BTreeMap, VecDeque};

use crate::holds::Holds;
use crate::{Residual, Span, Timestamp};

#[derive(Debug)]
pub(crate) struct Pending<C> {
    ready: VecDeque<Span<C>>,
    ready_rows: u64,
    delayed: BTreeMap<Timestamp, Vec<Span<C>>>,
    holds: Holds,
}

impl<C: Copy> Pending<C> {
    pub fn new() -> Self {
        Self {
            ready: VecDeque::new(),
            ready_rows: 0,
            delayed: BTreeMap::new(),
            holds: Holds::default(),
        }
    }

    pub fn push(&mut self, span: Span<C>) {
        if !span.is_empty() {
            self.holds.add(span.hold);
            self.ready_rows += span.len();
            self.ready.push_back(span);
        }
    }

    pub fn push_residual(&mut self, Residual { span, resume_at }: Residual<C>) {
        self.holds.add(span.hold);
        self.delayed.entry(resume_at).or_default().push(span);
    }

    pub fn resume_due(&mut self, now: Timestamp) {
        while let Some(due) = self.delayed.first_entry().filter(|due| *due.key() <= now) {
            for span in due.remove() {
                self.holds.release(span.hold);
                self.push(span);
            }
        }
    }

    pub fn next_resume(&self) -> Option<Timestamp> {
        self.delayed.keys().next().copied()
    }

    pub fn ready_rows(&self) -> u64 {
        self.ready_rows
    }

    pub fn hold(&self) -> Timestamp {
        self.holds.earliest()
    }

    pub fn spans(&self) -> impl Iterator<Item = &Span<C>> {
        self.ready.iter().chain(self.delayed.values().flatten())
    }

    /// Takes the oldest rows within both limits, but at least one row if there is any.
    pub fn take(&mut self, mut max_rows: u64, mut max_bytes: u64) -> Vec<Span<C>> {
        let mut taken = Vec::new();
        while let Some(front) = self.ready.front_mut() {
            let row_bytes = front.bytes.div_ceil(front.len()).max(1);
            let at_least = u64::from(taken.is_empty());
            let count = (max_bytes / row_bytes).min(max_rows).max(at_least);
            let count = count.min(front.len());
            if count == 0 {
                break;
            }
            let span = front.slice(0..count);
            *front = front.slice(count..front.len());
            if front.is_empty() {
                self.holds.release(span.hold);
                self.ready.pop_front();
            }
            self.ready_rows -= count;
            max_rows = max_rows.saturating_sub(count);
            max_bytes = max_bytes.saturating_sub(span.bytes);
            taken.push(span);
        }
        taken
    }
}
