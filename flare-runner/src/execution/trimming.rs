//! Finds the rows of unbounded collections that nothing will read again.

use std::collections::BTreeMap;
use std::ops::Range;

use flare_store::{CollectionId, Store};

use super::context::Span;

#[derive(Default)]
pub struct Trimmer {
    collections: BTreeMap<CollectionId, Known>,
    /// Paged values, each with the last output rows whose elements refer to them.
    paged: Vec<(Vec<Span>, Span)>,
}

/// The rows that the scheduler has been told of. Bundles report in another order than they
/// commit, and a row that is still on its way must not be taken for consumed.
#[derive(Default)]
struct Known {
    prefix: u64,
    ahead: BTreeMap<u64, u64>,
    trimmed: u64,
}

impl Known {
    fn add(&mut self, rows: Range<u64>) {
        let end = self.ahead.entry(rows.start).or_default();
        *end = rows.end.max(*end);
        while let Some(next) = self
            .ahead
            .first_entry()
            .filter(|next| *next.key() <= self.prefix)
        {
            self.prefix = self.prefix.max(next.remove());
        }
    }
}

impl Trimmer {
    pub fn handle_scheduled<'a>(&mut self, spans: impl IntoIterator<Item = &'a Span>) {
        for span in spans {
            let known = self.collections.entry(span.collection).or_default();
            known.add(span.rows.clone());
        }
    }

    pub fn handle_paged(&mut self, values: Vec<Span>, until: Span) {
        self.paged.push((values, until));
    }

    pub fn trim<'a>(&mut self, store: &Store, unconsumed: impl Iterator<Item = &'a Span>) {
        let mut needed = BTreeMap::new();
        for span in unconsumed {
            let first = needed.entry(span.collection).or_insert(u64::MAX);
            *first = span.rows.start.min(*first);
        }
        for (&collection, known) in &mut self.collections {
            let consumed = needed
                .get(&collection)
                .map_or(known.prefix, |&row| row.min(known.prefix));
            if consumed > known.trimmed {
                known.trimmed = consumed;
                store.trim(collection, consumed);
            }
        }
        let is_trimmed = |span: &Span| {
            let known = self.collections.get(&span.collection);
            known.is_some_and(|known| known.trimmed >= span.rows.end)
        };
        let unread: Vec<_> = self
            .paged
            .extract_if(.., |(_, until)| is_trimmed(until))
            .collect();
        self.handle_scheduled(unread.iter().flat_map(|(values, _)| values));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_still_on_their_way_end_the_known_prefix() {
        let mut known = Known::default();
        known.add(0..10);
        known.add(20..30);
        known.add(4..6);
        assert_eq!(known.prefix, 10);
        known.add(10..20);
        assert_eq!(known.prefix, 30);
    }
}
