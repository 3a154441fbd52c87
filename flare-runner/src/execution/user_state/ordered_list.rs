//! An ordered list: one list of entries for each sort key, so that ties stay in the order they came.
//!
//! Most ordered lists are queues, read and cleared from the lowest possible key. The store would step
//! over every deleted record on the way, so each has a floor, below which it has no entries. One
//! without a floor is empty.

use beam_model_rs::fn_execution::{OrderedListRange, StateGetResponse};
use flare_coders::wire::{put_timestamp, read_bytes, read_varint};
use flare_store::StoreError;

use super::keys::Keys;
use super::overlay::{Overlay, Record};
use super::{Result, list};

const EVERYTHING: OrderedListRange = OrderedListRange {
    start: i64::MIN,
    end: i64::MAX,
};

/// Adds entries, each a varint sort key and then a value after its length.
pub fn append(overlay: &mut Overlay, state: &[u8], mut entries: &[u8]) -> Result<()> {
    while !entries.is_empty() {
        let mut rest = entries;
        let sort_key = read_varint(&mut rest)?;
        read_bytes(&mut rest)?;
        if floor(overlay, state)?.is_none_or(|floor| sort_key < floor) {
            set_floor(overlay, state, Some(sort_key))?;
        }
        let entry = &entries[..entries.len() - rest.len()];
        list::append(overlay, &list_of(state, sort_key), &[], entry)?;
        entries = rest;
    }
    Ok(())
}

pub fn read(
    overlay: &mut Overlay,
    state: &[u8],
    range: Option<OrderedListRange>,
    token: &[u8],
) -> Result<StateGetResponse> {
    let range = range.unwrap_or(EVERYTHING);
    match floor(overlay, state)? {
        Some(floor) => list::read_data(overlay, keys_above(state, floor, range), token),
        None => Ok(StateGetResponse::default()),
    }
}

pub fn clear(
    overlay: &mut Overlay,
    state: &[u8],
    range: Option<OrderedListRange>,
) -> Result<(), StoreError> {
    let range = range.unwrap_or(EVERYTHING);
    let Some(floor) = floor(overlay, state)? else {
        return Ok(());
    };
    overlay.delete_range(&keys_above(state, floor, range))?;
    if (range.start..range.end).contains(&floor) {
        // No range holds the highest sort key, so there is then nothing left to read.
        set_floor(overlay, state, (range.end < i64::MAX).then_some(range.end))?;
    }
    Ok(())
}

fn floor(overlay: &mut Overlay, state: &[u8]) -> Result<Option<i64>, StoreError> {
    Ok(overlay.get(state.to_vec())?.map(|record| record.floor))
}

fn set_floor(overlay: &mut Overlay, state: &[u8], floor: Option<i64>) -> Result<(), StoreError> {
    *overlay.edit(state.to_vec())? = floor.map(|floor| Record {
        floor,
        ..Record::default()
    });
    Ok(())
}

fn keys_above(state: &[u8], floor: i64, range: OrderedListRange) -> Keys {
    list_of(state, range.start.max(floor))..list_of(state, range.end)
}

fn list_of(state: &[u8], sort_key: i64) -> Vec<u8> {
    let mut list = state.to_vec();
    put_timestamp(&mut list, sort_key);
    list
}
