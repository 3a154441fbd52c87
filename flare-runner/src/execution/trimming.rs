//! Finds the rows of unbounded collections that nothing will read again.

use std::collections::BTreeMap;
use std::ops::Range;

use flare_store::CollectionId;

use super::context::Span;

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
    /// No other collection is trimmed: a bounded one may yet be read whole, as a side input.
    pub fn new(unbounded: impl IntoIterator<Item = CollectionId>) -> Self {
        let collections = unbounded.into_iter().map(|id| (id, Known::default()));
        Self {
            collections: collections.collect(),
            paged: Vec::new(),
        }
    }

    pub fn handle_scheduled<'a>(&mut self, spans: impl IntoIterator<Item = &'a Span>) {
        for span in spans {
            if let Some(known) = self.collections.get_mut(&span.collection) {
                known.add(span.rows.clone());
            }
        }
    }

    pub fn handle_paged(&mut self, values: Vec<Span>, until: Span) {
        self.paged.push((values, until));
    }

    /// Each collection that can be trimmed further, with the first row that it must keep.
    pub fn poll_trims<'a>(
        &mut self,
        unconsumed: impl IntoIterator<Item = &'a Span>,
    ) -> Vec<(CollectionId, u64)> {
        let mut trims = Vec::new();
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
                trims.push((collection, consumed));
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
        trims
    }
}

#[cfg(test)]
mod tests {
    use flare_engine::Timestamp;
    use flare_store::{CollectionSpec, Store, StoreConfig};

    use super::*;

    fn two_collections() -> [CollectionId; 2] {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), StoreConfig::default()).unwrap();
        let specs = ["a", "b"].map(|name| CollectionSpec {
            name: name.into(),
            coder: Vec::new(),
            keep: true,
        });
        let ids = store.create_collections("job", specs.into()).unwrap();
        ids.try_into().unwrap()
    }

    fn span(collection: CollectionId, rows: Range<u64>) -> Span {
        Span {
            collection,
            rows,
            bytes: 0,
            hold: Timestamp::START,
        }
    }

    #[test]
    fn rows_that_are_unconsumed_or_still_on_their_way_are_kept() {
        let [edge, _] = two_collections();
        let mut trimmer = Trimmer::new([edge]);
        trimmer.handle_scheduled(&[span(edge, 0..10), span(edge, 20..30), span(edge, 4..6)]);
        let unconsumed = [span(edge, 20..30), span(edge, 4..6)];
        assert_eq!(trimmer.poll_trims(&unconsumed), [(edge, 4)]);
        assert_eq!(trimmer.poll_trims([]), [(edge, 10)]);
        assert_eq!(trimmer.poll_trims([]), []);
        trimmer.handle_scheduled(&[span(edge, 10..20)]);
        assert_eq!(trimmer.poll_trims([]), [(edge, 30)]);
    }

    #[test]
    fn bounded_input_that_a_split_hands_back_is_not_trimmed() {
        let [unbounded, bounded] = two_collections();
        let mut trimmer = Trimmer::new([unbounded]);
        trimmer.handle_scheduled(&[span(bounded, 0..10)]);
        assert_eq!(trimmer.poll_trims([]), []);
    }

    #[test]
    fn paged_values_outlast_the_elements_that_refer_to_them() {
        let [groups, values] = two_collections();
        let mut trimmer = Trimmer::new([groups, values]);
        trimmer.handle_paged(vec![span(values, 0..100)], span(groups, 0..2));
        trimmer.handle_scheduled(&[span(groups, 0..2)]);
        assert_eq!(trimmer.poll_trims(&[span(groups, 1..2)]), [(groups, 1)]);
        assert_eq!(trimmer.poll_trims([]), [(groups, 2)]);
        assert_eq!(trimmer.poll_trims([]), [(values, 100)]);
    }
}
