//! Applies a group of changes to the catalog, and gathers the one journal write that records them.

mod trim;

use std::{collections::BTreeSet, mem, sync::Arc};

use flare_coders::MAX_TIMESTAMP;
use prost::Message;

use super::Change;
use crate::{
    Appended, CollectionId, CollectionState, Commit, StoreError,
    catalog::{Catalog, Collection},
    commit::Addition,
    error::Result,
    extent::Extent,
    holder::Kind,
    journal::{self, Batch, ConsumedRecord, JobRecord, NumberRecord, Space},
    store::Shared,
};

pub(super) struct Group<'a> {
    shared: &'a Shared,
    batch: Batch,
    /// Collections whose new rows become readable once the batch is durable.
    grown: BTreeSet<CollectionId>,
    /// Extents that the batch deletes. Held here, their files outlive the journal's word of them.
    dropped: Vec<Arc<Vec<Extent>>>,
    needs_sync: bool,
    needs_upkeep: bool,
}

impl<'a> Group<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            batch: Batch::new(),
            grown: BTreeSet::new(),
            dropped: Vec::new(),
            needs_sync: false,
            needs_upkeep: false,
        }
    }

    /// Applies all of `change`, or none of it.
    pub fn apply(&mut self, change: Change) -> Result<Vec<Appended>> {
        self.needs_sync |= match &change {
            Change::Commit(commit) => !commit.is_empty(),
            // One of these that is lost in a crash only keeps things for longer.
            Change::Release(_) | Change::Trim(..) | Change::ForgetJob(_) | Change::Barrier => false,
            _ => true,
        };
        let catalog = &self.shared.catalog;
        match change {
            Change::Commit(commit) => return self.commit(commit),
            Change::Create(job, specs) => {
                let catalog = &mut *catalog.lock();
                self.note_job(catalog, &job, false)?;
                for (id, spec) in specs {
                    let collection = Collection::new(job.clone(), spec);
                    self.save(id, &collection);
                    catalog.insert(id, collection);
                }
            }
            Change::Release(id) => {
                let mut catalog = catalog.lock();
                catalog.trimming.remove(&id);
                let collection = catalog.get_mut(id)?;
                if !collection.lent {
                    evict(collection.extents.iter());
                }
                self.release(id, collection);
            }
            Change::Trim(id, before_row) => self.trim(&mut catalog.lock(), id, before_row)?,
            Change::FinishJob(job) => {
                let catalog = &mut *catalog.lock();
                self.note_job(catalog, &job, true)?;
                for id in catalog.jobs[&job].collections.clone() {
                    catalog.trimming.remove(&id);
                    let collection = catalog.get_mut(id)?;
                    evict(collection.extents.iter());
                    self.release(id, collection);
                }
                self.needs_upkeep = true;
            }
            Change::ForgetJob(job) => self.forget(&job)?,
            Change::Remove(ids) => {
                let mut catalog = catalog.lock();
                for id in ids {
                    let collection = catalog.get_mut(id)?;
                    self.switch(id, collection, CollectionState::Removed, Vec::new());
                }
            }
            Change::Settle(id, extents) => {
                let mut catalog = catalog.lock();
                let collection = catalog.get_mut(id)?;
                if collection.state == CollectionState::InBlocks {
                    self.switch(id, collection, CollectionState::Settled, extents);
                }
            }
            Change::Barrier => {}
        }
        Ok(Vec::new())
    }

    /// Writes the batch, and only then shows readers the new rows and lets go of the old ones.
    pub fn write(self) -> Result<()> {
        // A small block needs no sync before it goes: the journal deletes it after this batch.
        let frees_a_file = self
            .dropped
            .iter()
            .flat_map(|extents| extents.iter())
            .any(|extent| {
                let holder = &extent.location.holder;
                holder.kind != Kind::Journal && !holder.is_named()
            });
        let sync = !self.batch.is_empty() && (self.needs_sync || frees_a_file);
        if let Err(error) = self.shared.disk.journal.write(self.batch, sync) {
            // The journal may still name these after a restart.
            for extent in self.dropped.iter().flat_map(|extents| extents.iter()) {
                extent.location.holder.add_name();
            }
            return Err(error);
        }
        let mut catalog = self.shared.catalog.lock();
        for id in self.grown {
            let collection = catalog.get_mut(id)?;
            collection.durable = collection.committed;
        }
        drop(catalog);
        if self.needs_upkeep {
            self.shared.upkeep.request(self.dropped);
        } else if !self.dropped.is_empty() {
            self.shared.upkeep.discard(self.dropped);
        }
        Ok(())
    }

    fn commit(&mut self, commit: Commit) -> Result<Vec<Appended>> {
        let Commit {
            job,
            additions,
            consumed,
            records,
            state,
        } = commit;

        // All that can fail comes before the first change.
        let journal = &self.shared.disk.journal;
        let mut writes = Batch::new();
        let has_state = !state.is_empty();
        let records = records
            .into_iter()
            .map(|(key, value)| (Space::Record, key.into_bytes(), Some(value)));
        let state = state
            .into_iter()
            .map(|(key, value)| (Space::State, key, value));
        for (space, key, value) in records.chain(state) {
            let bytes = value.as_ref().map_or(0, Vec::len);
            if u32::try_from(bytes).is_err() {
                return Err(StoreError::TooLong { bytes });
            }
            writes.insert(space.job_key(&job, &key)?, value);
        }
        for (reader, collection, rows) in consumed {
            let key = journal::consumed_key(&job, &reader, collection)?;
            let mut record: ConsumedRecord = match writes.get(&key).or(self.batch.get(&key)) {
                Some(Some(value)) => journal.decode(value)?,
                _ => journal.get_record(&key)?,
            };
            record.add(rows);
            // Closes any gaps among trimmed rows, which would otherwise add up for ever.
            let catalog = self.shared.catalog.lock();
            record.add(
                0..catalog
                    .get(collection)
                    .map_or(0, |found| found.trimmed.before_row),
            );
            writes.insert(key, Some(record.encode_to_vec()));
        }
        let catalog = &mut *self.shared.catalog.lock();
        let linked = additions.iter().map(|addition| check(catalog, addition));
        let linked = linked.collect::<Result<Vec<_>>>()?;
        self.note_job(catalog, &job, false)?;

        if has_state && let Some(job) = catalog.jobs.get_mut(&job) {
            job.stateless = false;
        }
        self.batch.extend(writes);
        let mut appended = Vec::new();
        for (addition, linked) in additions.into_iter().zip(linked) {
            let (id, extents) = match addition {
                Addition::Block(block) => {
                    let id = block.collection;
                    let extent = block.commit(&self.shared.disk, &mut self.batch);
                    (id, Vec::from_iter(extent))
                }
                Addition::Link { to, from, .. } => {
                    catalog.get_mut(from)?.lent = true;
                    (to, linked)
                }
            };
            appended.push(self.append(id, catalog.get_mut(id)?, extents));
        }
        Ok(appended)
    }

    fn append(&mut self, id: CollectionId, to: &mut Collection, extents: Vec<Extent>) -> Appended {
        let before = to.committed;
        let min_timestamp = extents.iter().map(|extent| extent.min_timestamp).min();
        for mut extent in extents {
            extent.first_row = to.committed.rows;
            self.name(id, &extent);
            to.push(extent);
        }
        self.grown.insert(id);
        Appended {
            collection: id,
            rows: before.rows..to.committed.rows,
            bytes: to.committed.bytes - before.bytes,
            min_timestamp: min_timestamp.unwrap_or(MAX_TIMESTAMP),
        }
    }

    fn release(&mut self, id: CollectionId, collection: &mut Collection) {
        if collection.released_at.is_some() {
            return;
        }
        collection.released_at = Some((self.shared.clock)());
        self.needs_upkeep = true;
        if collection.spec.keep && !self.shared.retention.keeps_nothing() {
            self.save(id, collection);
        } else {
            self.switch(id, collection, CollectionState::Removed, Vec::new());
        }
    }

    /// Replaces all the extents of a released collection.
    fn switch(
        &mut self,
        id: CollectionId,
        collection: &mut Collection,
        state: CollectionState,
        extents: Vec<Extent>,
    ) {
        let old = mem::replace(&mut collection.extents, Arc::new(extents));
        self.drop_extents(id, old);
        for extent in collection.extents.iter() {
            self.name(id, extent);
        }
        collection.state = state;
        self.save(id, collection);
        self.needs_upkeep = true;
    }

    fn drop_extents(&mut self, id: CollectionId, extents: Arc<Vec<Extent>>) {
        for extent in extents.iter() {
            self.unname(id, extent);
        }
        // A file may have lost its last name only at a later extent.
        let unnamed = |extent: &&Extent| !extent.location.holder.is_named();
        evict(extents.iter().filter(unnamed));
        self.dropped.push(extents);
    }

    fn name(&mut self, id: CollectionId, extent: &Extent) {
        extent.location.holder.add_name();
        self.put(extent.key(id), extent.to_record(id));
    }

    fn unname(&mut self, id: CollectionId, extent: &Extent) {
        self.batch.insert(extent.key(id), None);
        let holder = &extent.location.holder;
        holder.remove_name();
        if holder.kind == Kind::Journal && !holder.is_named() {
            let number = holder.id;
            self.put(Space::Garbage.key(&[number]), NumberRecord { number });
        }
    }

    fn forget(&mut self, job: &str) -> Result<()> {
        let mut keys = vec![Space::Job.job_key(job, &[])?];
        for space in [Space::Record, Space::Consumed] {
            let prefix = space.job_key(job, &[])?;
            let written = self.shared.disk.journal.scan(&prefix)?;
            keys.extend(written.into_iter().map(|(key, _)| key));
            let unwritten = self.batch.keys().filter(|key| key.starts_with(&prefix));
            keys.extend(unwritten.cloned());
        }
        let catalog = &mut *self.shared.catalog.lock();
        if catalog.is_spent(job)
            && let Some(job) = catalog.jobs.remove(job)
        {
            for id in job.collections {
                catalog.collections.remove(&id);
                keys.push(Space::Collection.key(&[id.0]));
            }
            self.batch.extend(keys.into_iter().map(|key| (key, None)));
        }
        Ok(())
    }

    fn note_job(&mut self, catalog: &mut Catalog, id: &str, finished: bool) -> Result<()> {
        if finished || !catalog.jobs.contains_key(id) {
            let key = Space::Job.job_key(id, &[])?;
            self.needs_sync = true;
            let id = id.to_owned();
            catalog.jobs.entry(id.clone()).or_default().finished = finished;
            self.put(key, JobRecord { id, finished });
        }
        Ok(())
    }

    fn save(&mut self, id: CollectionId, collection: &Collection) {
        self.put(Space::Collection.key(&[id.0]), collection.to_record(id));
    }

    fn put(&mut self, key: Vec<u8>, record: impl Message) {
        self.batch.insert(key, Some(record.encode_to_vec()));
    }
}

/// Checks that an addition can be made, and returns the extents it links, if any.
fn check(catalog: &Catalog, addition: &Addition) -> Result<Vec<Extent>> {
    match addition {
        Addition::Block(block) => {
            catalog.get(block.collection)?.check_writable()?;
            Ok(Vec::new())
        }
        Addition::Link { to, from, rows } => {
            catalog.get(*to)?.check_writable()?;
            let from = catalog.get(*from)?;
            from.cut(rows.clone(), from.committed)
        }
    }
}

fn evict<'a>(extents: impl IntoIterator<Item = &'a Extent>) {
    for extent in extents {
        extent.location.evict();
    }
}
