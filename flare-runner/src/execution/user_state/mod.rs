//! User state: bags, multimaps and ordered lists, as one bundle sees them.
//!
//! Each is made of lists of bytes: one for a bag, one for each key of a multimap, and one for
//! each sort key of an ordered list.

mod keys;
mod list;
mod multimap;
mod ordered_list;
mod overlay;
#[cfg(test)]
mod tests;
mod value_coders;

use std::sync::Arc;

use beam_model_rs::fn_execution::state_key::Type;
use beam_model_rs::fn_execution::state_request::Request;
use beam_model_rs::fn_execution::state_response::Response;
use beam_model_rs::fn_execution::{ProcessBundleDescriptor, StateGetResponse};
use flare_coders::CoderError;
use flare_store::{Commit, Store, StoreError};
use parking_lot::Mutex;

use self::overlay::Overlay;
use self::value_coders::ValueCoders;

#[derive(Debug, thiserror::Error)]
enum StateError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("user state does not match its coder: {0}")]
    Coder(#[from] CoderError),
    #[error(
        "entries() of the multimap state {0:?} must count its values, and only the SDK can tell where they end: wrap the value coder in a LengthPrefixCoder, or use keys() and get()"
    )]
    Uncountable(String),
    #[error("the worker broke the Fn API protocol: {0}")]
    Protocol(&'static str),
}

type Result<T, E = StateError> = std::result::Result<T, E>;

/// One bundle's view of a step's state. Its writes stay here until [`write_to`](Self::write_to).
///
/// Only one bundle at a time may touch a key, and the next only once the last is durable.
pub struct BundleState {
    view: Mutex<(Overlay, ValueCoders)>,
}

impl BundleState {
    pub fn new(store: Store, job_id: &str, step_name: &str) -> Self {
        let overlay = Overlay::new(store, job_id, keys::step(step_name));
        let view = Mutex::new((overlay, ValueCoders::default()));
        Self { view }
    }

    /// Adds the bundle's descriptor, whose coders are needed to list the entries of a multimap.
    pub fn with_descriptor(mut self, descriptor: Arc<ProcessBundleDescriptor>) -> Self {
        self.view.get_mut().1 = ValueCoders::new(descriptor);
        self
    }

    /// Answers a worker's request. An error is for the user's code.
    pub fn handle(&self, key: &Type, request: Request) -> Result<Response, String> {
        let (overlay, coders) = &mut *self.view.lock();
        let response = match request {
            Request::Get(request) => {
                get(overlay, coders, key, &request.continuation_token).map(Response::Get)
            }
            Request::Append(request) => {
                append(overlay, key, &request.data).map(|()| Response::Append(Default::default()))
            }
            Request::Clear(_) => clear(overlay, key).map(|()| Response::Clear(Default::default())),
        };
        response.map_err(|error| error.to_string())
    }

    /// Clears every state of `key` in `window`, both as the worker's requests encode them.
    pub fn clear_window(&self, key: &[u8], window: &[u8]) -> Result<(), StoreError> {
        let all = keys::under(&keys::cell(window, key));
        self.view.lock().0.delete_range(&all)
    }

    /// Moves the bundle's writes into its commit.
    pub fn write_to(&self, commit: &mut Commit) {
        self.view.lock().0.write_to(commit);
    }
}

fn get(
    overlay: &mut Overlay,
    coders: &mut ValueCoders,
    key: &Type,
    token: &[u8],
) -> Result<StateGetResponse> {
    let state = keys::state(key)?;
    match key {
        Type::MultimapUserState(key) => {
            list::read(overlay, &keys::member(state, &key.map_key), token)
        }
        Type::MultimapKeysUserState(_) => multimap::keys(overlay, &state, token),
        Type::MultimapEntriesUserState(key) => {
            multimap::entries(overlay, &state, token, |values| {
                coders.count_values(&key.transform_id, &key.user_state_id, values)
            })
        }
        Type::OrderedListUserState(key) => ordered_list::read(overlay, &state, key.range, token),
        _ => list::read(overlay, &state, token),
    }
}

fn append(overlay: &mut Overlay, key: &Type, data: &[u8]) -> Result<()> {
    let state = keys::state(key)?;
    match key {
        Type::BagUserState(_) => Ok(list::append(overlay, &state, &[], data)?),
        Type::MultimapUserState(key) => multimap::append(overlay, state, &key.map_key, data),
        Type::OrderedListUserState(_) => ordered_list::append(overlay, &state, data),
        _ => Err(StateError::Protocol("an append to a multimap names no key")),
    }
}

fn clear(overlay: &mut Overlay, key: &Type) -> Result<()> {
    let state = keys::state(key)?;
    match key {
        Type::BagUserState(_) => list::clear(overlay, &state)?,
        Type::MultimapUserState(key) => list::clear(overlay, &keys::member(state, &key.map_key))?,
        Type::OrderedListUserState(key) => ordered_list::clear(overlay, &state, key.range)?,
        _ => overlay.delete_range(&keys::under(&state))?,
    }
    Ok(())
}
