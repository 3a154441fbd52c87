//! Runs of stored elements, which is all the scheduler knows of data.

use std::ops::Range;

use crate::Timestamp;

/// Consecutive rows of the stored collection `C`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span<C> {
    pub collection: C,
    pub rows: Range<u64>,
    pub bytes: u64,
    /// No output for these rows is earlier than this, unless they are late.
    pub hold: Timestamp,
}

/// Work that a bundle handed back, to be resumed no sooner than the time of day `resume_at`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Residual<C> {
    pub span: Span<C>,
    pub resume_at: Timestamp,
}

impl<C: Copy> Span<C> {
    pub fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows at `offsets` from the start, taken to be of average size.
    pub(crate) fn slice(&self, offsets: Range<u64>) -> Self {
        let count = offsets.end - offsets.start;
        Self {
            rows: self.rows.start + offsets.start..self.rows.start + offsets.end,
            bytes: self.bytes.saturating_mul(count) / self.len().max(1),
            ..self.clone()
        }
    }
}

/// The rows at `positions` when `spans` are laid end to end.
pub(crate) fn slice_all<C: Copy>(spans: &[Span<C>], positions: Range<u64>) -> Vec<Span<C>> {
    let mut next_start = 0;
    spans
        .iter()
        .filter_map(|span| {
            let start = next_start;
            next_start += span.len();
            let overlap = positions.start.max(start)..positions.end.min(next_start);
            (!overlap.is_empty()).then(|| span.slice(overlap.start - start..overlap.end - start))
        })
        .collect()
}

pub(crate) fn earliest_hold<C>(spans: &[Span<C>]) -> Timestamp {
    let holds = spans.iter().map(|span| span.hold);
    holds.min().unwrap_or(Timestamp::END)
}
