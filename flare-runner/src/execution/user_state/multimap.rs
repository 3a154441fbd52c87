//! A multimap: one list of values for each of its keys.

use beam_model_rs::fn_execution::StateGetResponse;

use super::list::{self, PAGE_BYTES};
use super::overlay::Overlay;
use super::{Result, keys};

pub fn append(
    overlay: &mut Overlay,
    state: Vec<u8>,
    map_key: &[u8],
    mut values: &[u8],
) -> Result<()> {
    let list = keys::member(state, map_key);
    // Java's sets have values of no bytes, which it reads only if a byte stands in for them.
    if values.is_empty() && overlay.get(list::tail_key(&list))?.is_none() {
        values = &[0];
    }
    Ok(list::append(overlay, &list, map_key, values)?)
}

/// A page of keys. The values that lie between them count towards its size, as they are read too.
pub fn keys(overlay: &Overlay, state: &[u8], token: &[u8]) -> Result<StateGetResponse> {
    let mut rest = list::resume(keys::under(state), token);
    let mut records = overlay.range(&rest)?;
    let (mut data, mut bytes_read, mut next) = (Vec::new(), 0, Vec::new());
    while let Some((key, record)) = records.next().transpose()? {
        if bytes_read >= PAGE_BYTES {
            next = rest.start;
            break;
        }
        data.extend_from_slice(&record.map_key);
        bytes_read += record.map_key.len() + record.data.len();
        let tail = list::tail_key(&keys::member(state.to_vec(), &record.map_key));
        rest.start = keys::after(&tail);
        if key != tail {
            records = overlay.range(&rest)?;
        }
    }
    Ok(StateGetResponse {
        continuation_token: next.into(),
        data: data.into(),
    })
}

/// A page of keys, each with an iterable of values. A key with many values comes several times.
pub fn entries(
    overlay: &Overlay,
    state: &[u8],
    token: &[u8],
    mut count: impl FnMut(&[u8]) -> Result<u32>,
) -> Result<StateGetResponse> {
    list::read_page(overlay, keys::under(state), token, |record, page| {
        if !record.data.is_empty() {
            page.extend_from_slice(&record.map_key);
            page.extend_from_slice(&count(&record.data)?.to_be_bytes());
            page.extend_from_slice(&record.data);
        }
        Ok(())
    })
}
