//! The names of state in the store: step name, window, key, state id, and then what the kind of
//! state adds. No part is a prefix of another, so all that lies under a name is one range.

use std::ops::Range;

use beam_model_rs::fn_execution::state_key::Type;
use flare_coders::wire::{put_bytes, put_varint};
use sha2::{Digest, Sha256};

use super::{Result, StateError};

/// The store limits the length of a key, so a longer part is named by its hash.
const LONGEST_PART_BYTES: usize = 256;

pub type Keys = Range<Vec<u8>>;

pub fn step(step_name: &str) -> Vec<u8> {
    member(Vec::new(), step_name.as_bytes())
}

/// Names one key's state in one window, within its step.
pub fn cell(window: &[u8], key: &[u8]) -> Vec<u8> {
    member(member(Vec::with_capacity(64), window), key)
}

/// Names the bag, multimap or ordered list that a request is about, within its step.
pub fn state(key: &Type) -> Result<Vec<u8>> {
    let (window, key, id) = match key {
        Type::BagUserState(it) => (&it.window, &it.key, &it.user_state_id),
        Type::MultimapUserState(it) => (&it.window, &it.key, &it.user_state_id),
        Type::MultimapKeysUserState(it) => (&it.window, &it.key, &it.user_state_id),
        Type::MultimapEntriesUserState(it) => (&it.window, &it.key, &it.user_state_id),
        Type::OrderedListUserState(it) => (&it.window, &it.key, &it.user_state_id),
        _ => return Err(StateError::Protocol("the request is not for user state")),
    };
    Ok(member(cell(window, key), id.as_bytes()))
}

/// Adds one part to a name.
pub fn member(mut name: Vec<u8>, part: &[u8]) -> Vec<u8> {
    if part.len() <= LONGEST_PART_BYTES {
        put_bytes(&mut name, part);
    } else {
        put_varint(&mut name, part.len() as i64);
        name.extend_from_slice(&Sha256::digest(part));
    }
    name
}

/// The keys that start with `name`, which holds a whole part and so a byte below 0xff.
pub fn under(name: &[u8]) -> Keys {
    let mut end = name.to_vec();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    if let Some(last) = end.last_mut() {
        *last += 1;
    }
    name.to_vec()..end
}

/// The first key after `key`.
pub fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
