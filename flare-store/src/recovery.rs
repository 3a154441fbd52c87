//! Rebuilds the catalog from the journal, and sweeps away whatever the journal does not name.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    sync::Arc,
};

use crate::{
    CollectionId, StoreError,
    catalog::{Catalog, Collection},
    disk::{self, Disk},
    error::Result,
    extent::Extent,
    holder::{Holder, Kind, PAGE_BYTES},
    journal::{CollectionRecord, ExtentRecord, JobRecord, NumberRecord, Space},
};

/// A holder that the journal names, with the position and length of each named block in it.
type Named = (Arc<Holder>, BTreeMap<u64, u64>);

pub(crate) fn recover(disk: &Arc<Disk>) -> Result<Catalog> {
    let journal = &disk.journal;
    let mut named: HashMap<u64, Named> = HashMap::new();
    let mut extents: HashMap<u64, Vec<Extent>> = HashMap::new();
    for record in journal.scan_records::<ExtentRecord>(Space::Extent)? {
        let kind = Kind::try_from(record.kind)
            .map_err(|cause| StoreError::corrupt(&disk.folder(Kind::Journal), cause))?;
        let new = || (Holder::new(disk, kind, record.holder), BTreeMap::new());
        let (holder, blocks) = named.entry(record.holder).or_insert_with(new);
        holder.add_name();
        blocks.insert(record.position, record.len);
        let extent = Extent::from_record(&record, holder.clone());
        extents.entry(record.collection).or_default().push(extent);
    }

    let mut catalog = Catalog::default();
    for record in journal.scan_records::<JobRecord>(Space::Job)? {
        catalog.jobs.entry(record.id).or_default().finished = record.finished;
    }
    for record in journal.scan_records::<CollectionRecord>(Space::Collection)? {
        let id = CollectionId(record.id);
        let extents = extents.remove(&record.id).unwrap_or_default();
        catalog.insert(id, Collection::from_record(record, extents));
    }

    for (holder, blocks) in named.values() {
        holder.add_bytes(match holder.kind {
            Kind::Table => disk::allocated_bytes(&holder.path())?,
            _ => blocks.values().sum(),
        });
        if holder.kind == Kind::Blocks {
            discard_gaps(holder, blocks);
        }
    }
    sweep(disk, &named)?;
    Ok(catalog)
}

/// Gives back the space of blocks that were staged in this file and never committed.
fn discard_gaps(file: &Holder, blocks: &BTreeMap<u64, u64>) {
    // A missing file is reported to whoever reads it.
    let file_end = fs::metadata(file.path()).map_or(0, |file| file.len());
    let file_end = file_end.next_multiple_of(PAGE_BYTES);
    let mut end = 0;
    for (&position, &len) in blocks.iter().chain([(&file_end, &0)]) {
        if position > end {
            file.discard(end..position);
        }
        end = position + len.next_multiple_of(PAGE_BYTES);
    }
}

/// A holder without a name deletes itself as it is dropped.
fn sweep(disk: &Arc<Disk>, named: &HashMap<u64, Named>) -> Result<()> {
    for garbage in disk.journal.scan_records::<NumberRecord>(Space::Garbage)? {
        drop(Holder::new(disk, Kind::Journal, garbage.number));
    }
    for kind in Kind::IN_FILES {
        for id in disk.list(kind)? {
            if !named.contains_key(&id) {
                drop(Holder::new(disk, kind, id));
            }
        }
    }
    Ok(())
}
