//! A step's records in the store, under the changes that one bundle has made to them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;

use flare_store::{Commit, Store, StoreError};
use itertools::{EitherOrBoth, Itertools};
use prost::Message;

use super::keys::Keys;

type Result<T> = std::result::Result<T, StoreError>;

/// What the store holds under one key.
#[derive(Clone, Message)]
pub struct Record {
    /// Whole appends, joined.
    #[prost(bytes, tag = "1")]
    pub data: Vec<u8>,
    /// In a list's tail: how many chunks come before it.
    #[prost(uint64, tag = "2")]
    pub chunks: u64,
    /// In a multimap: the key of these values, which the record's name may hold only as a hash.
    #[prost(bytes, tag = "3")]
    pub map_key: Vec<u8>,
    /// In an ordered list's floor: no entry has a lower sort key.
    #[prost(sint64, tag = "4")]
    pub floor: i64,
}

struct Slot {
    record: Option<Record>,
    /// The store may hold a record here, so deleting it takes a write.
    stored: bool,
    changed: bool,
}

pub struct Overlay {
    stored: Stored,
    /// What the bundle has written, and what it has read by key, so that it reads that only once.
    slots: BTreeMap<Vec<u8>, Slot>,
}

impl Overlay {
    pub fn new(store: Store, job_id: &str, step: Vec<u8>) -> Self {
        let job_id = job_id.to_owned();
        Self {
            stored: Stored {
                store,
                job_id,
                step,
            },
            slots: BTreeMap::new(),
        }
    }

    pub fn get(&mut self, key: Vec<u8>) -> Result<Option<&Record>> {
        Ok(self.slot(key)?.record.as_ref())
    }

    /// The record under `key`, to be changed, created or taken.
    pub fn edit(&mut self, key: Vec<u8>) -> Result<&mut Option<Record>> {
        let slot = self.slot(key)?;
        slot.changed = true;
        Ok(&mut slot.record)
    }

    /// Writes or deletes a record without reading it.
    pub fn set(&mut self, key: Vec<u8>, record: Option<Record>) {
        let slot = Slot {
            record,
            stored: true,
            changed: true,
        };
        self.slots.insert(key, slot);
    }

    /// The records within `keys`, in order.
    pub fn range(
        &self,
        keys: &Keys,
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Record)>> + use<'_>> {
        // A map panics on a range that runs backwards.
        let slots = (!keys.is_empty()).then(|| self.slots.range(keys.clone()));
        let merged = self.stored.range(keys)?.merge_join_by(
            slots.into_iter().flatten(),
            |stored, (key, _)| {
                stored
                    .as_ref()
                    .map_or(std::cmp::Ordering::Less, |(stored, _)| stored.cmp(key))
            },
        );
        Ok(merged.filter_map(|entry| match entry {
            EitherOrBoth::Left(stored) => Some(stored),
            EitherOrBoth::Right((key, slot)) | EitherOrBoth::Both(_, (key, slot)) => {
                let record = slot.record.clone()?;
                Some(Ok((key.clone(), record)))
            }
        }))
    }

    pub fn delete_range(&mut self, keys: &Keys) -> Result<()> {
        let found = self.range(keys)?.map_ok(|(key, _)| key);
        for key in found.collect::<Result<Vec<_>>>()? {
            match self.slots.get_mut(&key) {
                Some(slot) => (slot.record, slot.changed) = (None, true),
                None => self.set(key, None),
            }
        }
        Ok(())
    }

    pub fn write_to(&mut self, commit: &mut Commit) {
        for (key, slot) in mem::take(&mut self.slots) {
            if slot.changed && (slot.stored || slot.record.is_some()) {
                let value = slot.record.map(|record| record.encode_to_vec());
                commit.set_state(self.stored.key(&key), value);
            }
        }
    }

    fn slot(&mut self, key: Vec<u8>) -> Result<&mut Slot> {
        Ok(match self.slots.entry(key) {
            Entry::Occupied(slot) => slot.into_mut(),
            Entry::Vacant(slot) => {
                let record = self.stored.get(slot.key())?;
                let stored = record.is_some();
                slot.insert(Slot {
                    record,
                    stored,
                    changed: false,
                })
            }
        })
    }
}

/// The step's part of the job's state.
struct Stored {
    store: Store,
    job_id: String,
    step: Vec<u8>,
}

impl Stored {
    fn key(&self, key: &[u8]) -> Vec<u8> {
        [&self.step, key].concat()
    }

    fn get(&self, key: &[u8]) -> Result<Option<Record>> {
        let value = self.store.state(&self.job_id, &self.key(key))?;
        value.as_deref().map(decode).transpose()
    }

    fn range(
        &self,
        keys: &Keys,
    ) -> Result<impl Iterator<Item = Result<(Vec<u8>, Record)>> + use<'_>> {
        let (start, end) = (self.key(&keys.start), self.key(&keys.end));
        let entries = self.store.state_range(&self.job_id, &start..&end)?;
        Ok(entries.map(|entry| {
            let (mut key, value) = entry?;
            key.drain(..self.step.len());
            Ok((key, decode(&value)?))
        }))
    }
}

fn decode(value: &[u8]) -> Result<Record> {
    Record::decode(value).map_err(|cause| StoreError::Corrupt {
        path: "user state".into(),
        cause: cause.to_string(),
    })
}
