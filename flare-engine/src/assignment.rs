//! The input that a running bundle answers for, as splits take parts of it away.

use std::collections::BTreeMap;

use crate::Span;
use crate::span::slice_all;

/// Elements are known by their index in the order first sent, which splits do not change.
#[derive(Clone, Debug)]
pub struct Assignment<C> {
    sent: Vec<Span<C>>,
    len: u64,
    /// The primary roots that stand for an element that was split.
    primaries: BTreeMap<u64, Vec<Span<C>>>,
}

impl<C: Copy> Assignment<C> {
    pub fn new(input: Vec<Span<C>>) -> Self {
        Self {
            len: input.iter().map(Span::len).sum(),
            sent: input,
            primaries: BTreeMap::new(),
        }
    }

    /// How many of the elements sent the worker is to process.
    pub fn element_count(&self) -> u64 {
        self.len
    }

    /// Gives up the elements from `first_residual` on, and returns them.
    pub fn truncate(&mut self, first_residual: u64) -> Vec<Span<C>> {
        let len = first_residual.min(self.len);
        let residual = self.between(len, self.len);
        self.len = len;
        residual
    }

    /// What stands for the element at `index` now.
    pub fn element(&self, index: u64) -> Vec<Span<C>> {
        self.between(index, index + 1)
    }

    /// Keeps only the part of the element at `index` that `primary` describes.
    pub fn replace(&mut self, index: u64, primary: Vec<Span<C>>) {
        self.primaries.insert(index, primary);
    }

    /// What a commit consumes, or a retry runs again.
    pub fn spans(&self) -> Vec<Span<C>> {
        self.between(0, self.len)
    }

    fn between(&self, mut start: u64, end: u64) -> Vec<Span<C>> {
        let mut spans = Vec::new();
        for (&index, primary) in self.primaries.range(start..end) {
            spans.extend(slice_all(&self.sent, start..index));
            spans.extend_from_slice(primary);
            start = index + 1;
        }
        spans.extend(slice_all(&self.sent, start..end));
        spans
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::Timestamp;

    fn span(collection: char, rows: Range<u64>) -> Span<char> {
        Span {
            collection,
            bytes: 10 * (rows.end - rows.start),
            rows,
            hold: Timestamp::START,
        }
    }

    #[test]
    fn truncating_cuts_across_spans() {
        let mut assignment = Assignment::new(vec![span('a', 5..8), span('b', 0..2)]);
        assert_eq!(assignment.truncate(2), [span('a', 7..8), span('b', 0..2)]);
        assert_eq!(assignment.truncate(9), []);
        assert_eq!(assignment.spans(), [span('a', 5..7)]);
    }

    #[test]
    fn an_element_split_twice_is_its_latest_primary() {
        let mut assignment = Assignment::new(vec![span('a', 0..4)]);
        assert_eq!(assignment.truncate(3), [span('a', 3..4)]);
        assert_eq!(assignment.element(2), [span('a', 2..3)]);
        assignment.replace(2, vec![span('r', 0..1)]);
        assert_eq!(assignment.element(2), [span('r', 0..1)]);
        assignment.replace(2, vec![span('r', 2..3)]);
        assert_eq!(assignment.spans(), [span('a', 0..2), span('r', 2..3)]);
    }
}
