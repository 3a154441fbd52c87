//! Counts the values of a multimap by the coder in its descriptor. Most bundles never ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use beam_model_rs::fn_execution::ProcessBundleDescriptor;
use beam_model_rs::pipeline::state_spec::Spec;
use beam_model_rs::pipeline::{FunctionSpec, ParDoPayload};
use beam_model_rs::urns::standard_coders;
use flare_coders::Coder;
use prost::Message;

use super::{Result, StateError};

const JAVA_CODER: &str = "beam:coders:javasdk:0.1";
/// Beam's own Java coders that have no URN, each with a standard coder whose values are as long.
const JAVA_CODERS: [(&str, &str); 4] = [
    (
        "org.apache.beam.sdk.coders.VarIntCoder",
        standard_coders::VARINT,
    ),
    (
        "org.apache.beam.sdk.coders.DurationCoder",
        standard_coders::VARINT,
    ),
    (
        "org.apache.beam.sdk.coders.BigEndianLongCoder",
        standard_coders::DOUBLE,
    ),
    (
        "org.apache.beam.sdk.coders.InstantCoder",
        standard_coders::DOUBLE,
    ),
];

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
    ///
    /// Java encodes them with the DoFn's own coder, whatever the descriptor says, so a length prefix
    /// cannot be asked for.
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
        let mut coders = self.descriptor.coders.clone();
        for spec in coders.values_mut().filter_map(|coder| coder.spec.as_mut()) {
            if let Some(urn) = standard_twin(spec) {
                spec.urn = urn.to_owned();
            }
        }
        match &par_do.state_specs.get(state_id)?.spec {
            Some(Spec::MultimapSpec(spec)) => Coder::from_proto(&spec.value_coder_id, &coders).ok(),
            _ => None,
        }
    }
}

/// A Java coder's payload is the serialized object in a Snappy stream, and starts with its class.
fn standard_twin(coder: &FunctionSpec) -> Option<&'static str> {
    const STREAM_HEADER_BYTES: usize = 16;
    const OBJECT_HEADER_BYTES: usize = 6;
    let stream = (coder.urn == JAVA_CODER).then_some(&coder.payload)?;
    let (len, block) = stream.get(STREAM_HEADER_BYTES..)?.split_first_chunk()?;
    let block = block.get(..u32::from_be_bytes(*len) as usize)?;
    // Snappy's streams have blocks of 32 KiB, which spares trusting the length that this one claims.
    let mut object = vec![0; 32 << 10];
    snap::raw::Decoder::new()
        .decompress(block, &mut object)
        .ok()?;
    let (len, name) = object[OBJECT_HEADER_BYTES..].split_first_chunk()?;
    let name = name.get(..u16::from_be_bytes(*len).into())?;
    let known = JAVA_CODERS
        .iter()
        .find(|(class, _)| class.as_bytes() == name);
    known.map(|&(_, urn)| urn)
}
