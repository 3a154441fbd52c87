//! Drops the oldest rows of growing collections, so that an endless job levels off.

use std::sync::Arc;

use super::{Group, evict};
use crate::{
    CollectionId,
    catalog::{Catalog, Collection},
    error::Result,
};

/// The most trimmed extents that a collection keeps, since each takes memory however small it is.
const KEPT_EXTENTS: usize = 2048;
/// Dropping moves the remaining extents and rewrites the collection's record, so it takes several.
const EXTENTS_AT_ONCE: usize = 64;
/// Released collections make room each time trimmed rows have grown by one such part of the budget.
const BUDGET_STEPS: u64 = 64;

impl Group<'_> {
    pub(super) fn trim(
        &mut self,
        catalog: &mut Catalog,
        id: CollectionId,
        before_row: u64,
    ) -> Result<()> {
        let bytes_before = catalog.total_trimmed_bytes();
        let collection = catalog.get_mut(id)?;
        if collection.released_at.is_some() {
            return Ok(());
        }
        collection.appender.use_short_files();
        let lent = collection.lent;
        let consumed = collection.trim(before_row);
        if !lent {
            evict(consumed);
        }
        let surplus = match collection.trimmed.extents {
            all if !collection.spec.keep => all,
            all if all > KEPT_EXTENTS => all - KEPT_EXTENTS + EXTENTS_AT_ONCE,
            _ => 0,
        };
        self.drop_oldest(id, collection, surplus);
        catalog.trimming.insert(id);

        // The largest gives way, so that a busy collection does not push out a quiet one.
        while catalog.total_trimmed_bytes() > self.shared.retention.trimmed_bytes()
            && let Some((_, largest)) = catalog.trimmed_bytes().max()
        {
            self.drop_oldest(largest, catalog.get_mut(largest)?, 1);
        }
        let step = (self.shared.retention.bytes / BUDGET_STEPS).max(1);
        self.needs_upkeep |= catalog.total_trimmed_bytes() / step > bytes_before / step;
        Ok(())
    }

    fn drop_oldest(&mut self, id: CollectionId, collection: &mut Collection, count: usize) {
        if count > 0 {
            self.drop_extents(id, Arc::new(collection.drop_oldest(count)));
            self.save(id, collection);
        }
    }
}
