//! A list of appended bytes, and reading lists a page at a time.
//!
//! A list is numbered chunks, which never change, and then a tail, which takes the appends. A short
//! list is only its tail: one read and one write. Records are cut between appends, since Java and
//! Python need every page to end with an element.

use std::mem;

use beam_model_rs::fn_execution::StateGetResponse;
use flare_store::StoreError;

use super::Result;
use super::keys::{self, Keys};
use super::overlay::{Overlay, Record};

/// A page ends with the record that takes it past this size.
pub const PAGE_BYTES: usize = 1 << 20;
/// A tail this long becomes a chunk before the next append, which so rewrites little.
const TAIL_BYTES: usize = 2 << 10;
/// A tail this long becomes a chunk at once, which spares rewriting it even once.
const LARGE_BYTES: usize = 128 << 10;
/// Sorts after the number of any chunk.
const TAIL: u8 = u8::MAX;

pub fn tail_key(list: &[u8]) -> Vec<u8> {
    [list, &[TAIL]].concat()
}

fn chunk_key(list: &[u8], number: u64) -> Vec<u8> {
    [list, &number.to_be_bytes()].concat()
}

pub fn append(
    overlay: &mut Overlay,
    list: &[u8],
    map_key: &[u8],
    data: &[u8],
) -> Result<(), StoreError> {
    let tail = overlay.edit(tail_key(list))?.get_or_insert_with(|| Record {
        map_key: map_key.to_vec(),
        ..Record::default()
    });
    let full = (tail.data.len() >= TAIL_BYTES).then(|| cut_chunk(tail));
    tail.data.extend_from_slice(data);
    let large = (tail.data.len() >= LARGE_BYTES).then(|| cut_chunk(tail));
    for (number, chunk) in full.into_iter().chain(large) {
        overlay.set(chunk_key(list, number), Some(chunk));
    }
    Ok(())
}

fn cut_chunk(tail: &mut Record) -> (u64, Record) {
    let chunk = Record {
        data: mem::take(&mut tail.data),
        map_key: tail.map_key.clone(),
        ..Record::default()
    };
    tail.chunks += 1;
    (tail.chunks - 1, chunk)
}

pub fn clear(overlay: &mut Overlay, list: &[u8]) -> Result<(), StoreError> {
    let tail = overlay.edit(tail_key(list))?.take();
    for number in 0..tail.map_or(0, |tail| tail.chunks) {
        overlay.set(chunk_key(list, number), None);
    }
    Ok(())
}

pub fn read(overlay: &mut Overlay, list: &[u8], token: &[u8]) -> Result<StateGetResponse> {
    match overlay.get(tail_key(list))? {
        None => Ok(StateGetResponse::default()),
        Some(tail) if tail.chunks == 0 && token.is_empty() => Ok(StateGetResponse {
            data: tail.data.clone().into(),
            ..StateGetResponse::default()
        }),
        Some(_) => read_data(overlay, keys::under(list), token),
    }
}

/// A page of the bytes of every list within `keys`.
pub fn read_data(overlay: &Overlay, keys: Keys, token: &[u8]) -> Result<StateGetResponse> {
    read_page(overlay, keys, token, |record, page| {
        page.extend_from_slice(&record.data);
        Ok(())
    })
}

/// A page of what `write` makes of each record within `keys`.
///
/// A token is the key at which to go on, and is issued only ahead of a record. It so points at no
/// place inside a tail, and stays right through later appends, even those of later bundles, across
/// which Java and Python cache it.
pub fn read_page(
    overlay: &Overlay,
    keys: Keys,
    token: &[u8],
    mut write: impl FnMut(&Record, &mut Vec<u8>) -> Result<()>,
) -> Result<StateGetResponse> {
    let (mut data, mut last, mut next) = (Vec::new(), Vec::new(), Vec::new());
    for entry in overlay.range(&resume(keys, token))? {
        if data.len() >= PAGE_BYTES {
            next = keys::after(&last);
            break;
        }
        let (key, record) = entry?;
        write(&record, &mut data)?;
        last = key;
    }
    Ok(StateGetResponse {
        continuation_token: next.into(),
        data: data.into(),
    })
}

/// What is left of `keys` at `token`. No token leads outside them.
pub fn resume(keys: Keys, token: &[u8]) -> Keys {
    keys.start.max(token.to_vec())..keys.end
}
