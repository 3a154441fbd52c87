//! Answers a stage's state requests: user state, side inputs, and the values of large keys.

use std::sync::Arc;

use beam_model_rs::fn_execution::state_key::Type;
use beam_model_rs::fn_execution::{StateGetResponse, StateKey, state_request, state_response};
use flare_fnapi::StateHandler;

use super::WorkerNode;
use crate::execution::context::Context;
use crate::execution::error::BundleError;
use crate::execution::paged_values::PagedValues;
use crate::execution::side_input::{Page, SideInput, Snapshot};
use crate::execution::user_state::BundleState;

pub struct StageState {
    pub context: Arc<Context>,
    pub node: Arc<WorkerNode>,
    pub user_state: Option<Arc<BundleState>>,
    /// For each of the stage's side inputs, if it is unbounded.
    pub snapshots: Vec<Option<Arc<Snapshot>>>,
}

impl StateHandler for StageState {
    fn handle(
        &self,
        key: &StateKey,
        request: state_request::Request,
    ) -> Result<state_response::Response, String> {
        let key = key.r#type.as_ref().ok_or("a state request has no key")?;
        let get = match (key, request, &self.user_state) {
            (
                Type::Runner(_)
                | Type::IterableSideInput(_)
                | Type::MultimapSideInput(_)
                | Type::MultimapKeysSideInput(_)
                | Type::MultimapKeysValuesSideInput(_),
                state_request::Request::Get(get),
                _,
            ) => get,
            (_, request, Some(user_state)) => return user_state.handle(key, request),
            _ => return Err("this stage has no user state".into()),
        };
        let page = self.get(key, &get.continuation_token);
        let page = page.map_err(|error| error.to_string())?;
        Ok(state_response::Response::Get(StateGetResponse {
            continuation_token: page.next.into(),
            data: page.data.into(),
        }))
    }
}

impl StageState {
    fn get(&self, key: &Type, token: &[u8]) -> Result<Page, BundleError> {
        match key {
            Type::Runner(key) => self.paged_values(if token.is_empty() { &key.key } else { token }),
            Type::IterableSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id, &key.window)?
                .elements(&key.window, token),
            Type::MultimapSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id, &key.window)?
                .values(&key.window, &key.key, token),
            Type::MultimapKeysSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id, &key.window)?
                .keys(&key.window, token),
            Type::MultimapKeysValuesSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id, &key.window)?
                .entries(&key.window, token),
            _ => Err(BundleError::Protocol("this stage has no user state".into())),
        }
    }

    fn side_input(
        &self,
        transform: &str,
        id: &str,
        window: &[u8],
    ) -> Result<Arc<SideInput>, BundleError> {
        let mut declared = self.node.stage.side_inputs.iter().zip(&self.snapshots);
        let (side, snapshot) = declared
            .find(|(side, _)| side.transform_id == transform && side.side_input_id == id)
            .ok_or_else(|| BundleError::Protocol(format!("{transform} has no side input {id}")))?;
        let side_inputs = &self.context.side_inputs;
        side_inputs.get(&self.context, side, snapshot.as_deref(), window)
    }

    /// A page is one stored block.
    fn paged_values(&self, token: &[u8]) -> Result<Page, BundleError> {
        let mut rest = PagedValues::decode(token)?;
        let collection = self.context.collections.auxiliary(rest.node);
        let collection =
            collection.ok_or_else(|| BundleError::Protocol("an unknown iterable token".into()))?;
        let mut page = Page::default();
        if let Some(block) = self
            .context
            .job
            .store
            .read(collection, rest.rows.clone())
            .next()
        {
            let block = block?;
            block
                .rows()
                .for_each(|row| page.data.extend_from_slice(row.value));
            rest.rows.start += block.len() as u64;
        }
        if !rest.rows.is_empty() {
            page.next = rest.encode();
        }
        Ok(page)
    }
}
