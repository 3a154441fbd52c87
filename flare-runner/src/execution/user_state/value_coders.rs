//! Counts the values of a multimap by the coder in its descriptor. Most bundles never ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use beam_model_rs::fn_execution::ProcessBundleDescriptor;
use beam_model_rs::pipeline::ParDoPayload;
use beam_model_rs::pipeline::state_spec::Spec;
use flare_coders::Coder;
use prost::Message;

use super::{Result, StateError};

#[derive(Default)]
pub struct ValueCoders {
    descriptor: Arc<ProcessBundleDescriptor>,
    by_state_id: BTreeMap<String, Option<Coder>>,
}

impl ValueCoders {
    pub fn new(descriptor: Arc<ProcessBundleDescriptor>) -> Self {
        Self {
            descriptor,
            ..Self::default()
        }
    }

    /// How many values of a multimap `values` holds.
    pub fn count_values(
        &mut self,
        transform_id: &str,
        state_id: &str,
        mut values: &[u8],
    ) -> Result<u32> {
        if !self.by_state_id.contains_key(state_id) {
            let coder = self.value_coder(transform_id, state_id);
            self.by_state_id.insert(state_id.to_owned(), coder);
        }
        let coder = self.by_state_id[state_id].as_ref();
        let mut count = 0;
        while !values.is_empty() {
            match coder.map(|coder| coder.encoded_len(values)) {
                Some(Ok(len @ 1..)) => values = &values[len..],
                _ => return Err(StateError::Uncountable(state_id.to_owned())),
            }
            count += 1;
        }
        Ok(count)
    }

    fn value_coder(&self, transform_id: &str, state_id: &str) -> Option<Coder> {
        let transform = self.descriptor.transforms.get(transform_id)?;
        let par_do = ParDoPayload::decode(transform.spec.as_ref()?.payload.clone()).ok()?;
        let Spec::MultimapSpec(map) = par_do.state_specs.get(state_id)?.spec.as_ref()? else {
            return None;
        };
        flare_graph::multimap_value_coder(&map.value_coder_id, self.descriptor.coders.clone())
    }
}
