//! Where Beam's Java worker needs more care than its protos let on.

use std::collections::BTreeMap;

use beam_model_rs::pipeline::{self, FunctionSpec, WindowingStrategy};
use beam_model_rs::urns::standard_coders::{
    CUSTOM_WINDOW, DOUBLE, GLOBAL_WINDOW, INTERVAL_WINDOW, LENGTH_PREFIX, PARAM_WINDOWED_VALUE,
    VARINT, WINDOWED_VALUE,
};
use flare_coders::Coder;
use flare_coders::wire::read_bytes;

use crate::coders::Coders;

pub const DO_FN: &str = "beam:dofn:javasdk:0.1";
const WINDOW_FN: &str = "beam:window_fn:serialized_java:v1";
const COMBINE_FN: &str = "beam:combinefn:javasdk:v1";
const CONTEXT_CLASS: &[u8] =
    b"org.apache.beam.sdk.transforms.CombineWithContext$CombineFnWithContext";
const CODER: &str = "beam:coders:javasdk:0.1";
/// Beam's own Java coders that have no URN, each with a standard coder whose values are as long.
const CODER_TWINS: [(&str, &str); 4] = [
    ("org.apache.beam.sdk.coders.VarIntCoder", VARINT),
    ("org.apache.beam.sdk.coders.DurationCoder", VARINT),
    ("org.apache.beam.sdk.coders.BigEndianLongCoder", DOUBLE),
    ("org.apache.beam.sdk.coders.InstantCoder", DOUBLE),
];
/// What a serialized object holds ahead of the name of its class.
const OBJECT_HEADER_BYTES: usize = 6;

/// A snappy-java stream is a header, then raw Snappy blocks that each follow their length.
const SNAPPY_HEADER_BYTES: usize = 16;
const SNAPPY_BLOCK_BYTES: usize = 32 * 1024;

/// Whether the windows are of a type that only a Java window function knows.
///
/// For state keys and splits the worker asks that function for its coder, and ignores the wire coder.
pub fn has_own_window_type(windowing: &WindowingStrategy, coders: &Coders) -> bool {
    windowing
        .window_fn
        .as_ref()
        .is_some_and(|spec| spec.urn == WINDOW_FN)
        && ![GLOBAL_WINDOW, INTERVAL_WINDOW].contains(&coders.urn(&windowing.window_coder_id))
}

/// The wire coder for such windows. It ends in the very bytes that the function's own coder writes.
pub fn wire_window(declared: &str, coders: &mut Coders) -> String {
    // Directly under a length prefix, a coder may leave out the length of its last field.
    let nested = coders.compose(CUSTOM_WINDOW, &[declared]);
    let framed = coders.compose(LENGTH_PREFIX, &[nested]);
    coders.compose(CUSTOM_WINDOW, &[framed])
}

/// What the function's own coder wrote, out of a window in the coder of [`wire_window`].
pub fn bare_window(stored: &[u8]) -> Option<&[u8]> {
    let mut framed = stored.get(size_of::<i64>()..)?;
    read_bytes(&mut framed).ok()?.get(size_of::<i64>()..)
}

/// A PCollection's coder for a descriptor. The worker would take a windowed value coder for the
/// wrapping of the elements, when they are windowed values themselves, as in `Create.windowedValues`.
pub fn element_coder(declared: String, coders: &mut Coders) -> String {
    match coders.urn(&declared) {
        WINDOWED_VALUE | PARAM_WINDOWED_VALUE => coders.wire(&declared),
        _ => declared,
    }
}

/// Whether a combine function takes a context. The worker cannot run the lifted parts of one that does.
pub fn needs_context(combine_fn: &FunctionSpec) -> bool {
    // A serialized object opens with the names of its class and superclasses.
    combine_fn.urn == COMBINE_FN
        && first_block(&combine_fn.payload).is_some_and(|block| {
            block
                .windows(CONTEXT_CLASS.len())
                .any(|name| name == CONTEXT_CLASS)
        })
}

/// A coder that finds the ends of the values of a Java multimap, or `None` if only the SDK can.
///
/// The worker encodes them with the DoFn's own coder, whatever the descriptor says, so a length
/// prefix cannot be asked for.
pub fn multimap_value_coder(
    id: &str,
    mut coders: BTreeMap<String, pipeline::Coder>,
) -> Option<Coder> {
    for spec in coders.values_mut().filter_map(|coder| coder.spec.as_mut()) {
        if let Some(urn) = standard_twin(spec) {
            spec.urn = urn.to_owned();
        }
    }
    Coder::from_proto(id, &coders)
        .ok()
        .filter(Coder::is_frameable)
}

fn standard_twin(coder: &FunctionSpec) -> Option<&'static str> {
    let object = first_block((coder.urn == CODER).then_some(&coder.payload)?)?;
    let (length, rest) = object.get(OBJECT_HEADER_BYTES..)?.split_first_chunk()?;
    let name = rest.get(..u16::from_be_bytes(*length).into())?;
    let twin = CODER_TWINS
        .iter()
        .find(|(class, _)| class.as_bytes() == name);
    twin.map(|&(_, urn)| urn)
}

fn first_block(stream: &[u8]) -> Option<Vec<u8>> {
    let (length, rest) = stream.get(SNAPPY_HEADER_BYTES..)?.split_first_chunk()?;
    let compressed = rest.get(..u32::from_be_bytes(*length) as usize)?;
    let mut block = vec![0; SNAPPY_BLOCK_BYTES];
    let length = snap::raw::Decoder::new()
        .decompress(compressed, &mut block)
        .ok()?;
    block.truncate(length);
    Some(block)
}
