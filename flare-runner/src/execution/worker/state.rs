//! Answers a stage's state requests: side inputs, and the paged values of large keys.

use std::sync::Arc;

use beam_model_rs::fn_execution::state_key::Type;
use beam_model_rs::fn_execution::{StateGetResponse, StateKey, state_request, state_response};
use flare_fnapi::StateHandler;

use super::WorkerNode;
use super::side_input::{Page, SideInput};
use crate::execution::context::Context;
use crate::execution::error::BundleError;
use crate::execution::paged_values::PagedValues;

pub struct StageState {
    pub context: Arc<Context>,
    pub node: Arc<WorkerNode>,
}

impl StateHandler for StageState {
    fn handle(
        &self,
        key: &StateKey,
        request: state_request::Request,
    ) -> Result<state_response::Response, String> {
        let (state_request::Request::Get(get), Some(key)) = (request, &key.r#type) else {
            return Err("this stage has no state to write".into());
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
                .side_input(&key.transform_id, &key.side_input_id)?
                .elements(&key.window, token),
            Type::MultimapSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id)?
                .values(&key.window, &key.key, token),
            Type::MultimapKeysSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id)?
                .keys(&key.window, token),
            Type::MultimapKeysValuesSideInput(key) => self
                .side_input(&key.transform_id, &key.side_input_id)?
                .entries(&key.window, token),
            _ => Err(BundleError::Protocol("this stage has no user state".into())),
        }
    }

    fn side_input(&self, transform: &str, id: &str) -> Result<Arc<SideInput>, BundleError> {
        let mut declared = self.node.stage.side_inputs.iter();
        let side = declared
            .find(|side| side.transform_id == transform && side.side_input_id == id)
            .ok_or_else(|| BundleError::Protocol(format!("{transform} has no side input {id}")))?;
        self.context.side_inputs.get(&self.context, side)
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
