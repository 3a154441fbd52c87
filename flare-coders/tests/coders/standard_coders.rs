//! Every example in Beam's `standard_coders.yaml`, read from Beam's Python package.

use std::collections::BTreeMap;
use std::process::Command;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use beam_model_rs::pipeline;
use beam_model_rs::urns::standard_coders::ROW;
use flare_coders::wire::put_bytes;
use flare_coders::{Coder, CoderError, FieldType, RowSchema};
use prost::Message;
use serde::Deserialize;
use serde_norway::{Mapping, Value};

use crate::support::coder_proto;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    coder: Spec,
    /// Absent when the examples hold in both contexts.
    nested: Option<bool>,
    examples: Mapping,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    urn: String,
    #[serde(default)]
    payload: String,
    #[serde(default)]
    components: Vec<Spec>,
    #[serde(default)]
    non_deterministic: bool,
    /// The encoded items that each state token stands for.
    #[serde(default)]
    state: BTreeMap<String, String>,
}

fn read_yaml() -> String {
    const FIND: &str = "import importlib.metadata as m; \
        print(m.distribution('apache-beam').locate_file('apache_beam/portability/api/standard_coders.yaml'))";
    let python = std::env::var_os("FLARE_TEST_PYTHON").expect(
        "FLARE_TEST_PYTHON must name a Python with apache-beam; `cargo xtask test` sets it",
    );
    let output = Command::new(python).args(["-c", FIND]).output();
    let output = output.expect("cannot run FLARE_TEST_PYTHON");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "FLARE_TEST_PYTHON cannot find apache-beam: {errors}"
    );
    let path = String::from_utf8(output.stdout).unwrap();
    std::fs::read_to_string(path.trim_end())
        .unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

/// The file writes bytes as the characters with the same numbers.
fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn register(spec: &Spec, coders: &mut BTreeMap<String, pipeline::Coder>) -> String {
    let ids: Vec<_> = spec
        .components
        .iter()
        .map(|spec| register(spec, coders))
        .collect();
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    let id = coders.len().to_string();
    coders.insert(
        id.clone(),
        coder_proto(&spec.urn, latin1(&spec.payload), &ids),
    );
    id
}

fn resolve(spec: &Spec) -> Coder {
    let mut coders = BTreeMap::new();
    let id = register(spec, &mut coders);
    let coder = Coder::from_proto(&id, &coders).unwrap();
    if !matches!(&coder, Coder::Unknown { urn } if urn == ROW) {
        return coder;
    }
    // One example moves a nullable field. A pipeline's rows of that kind stay opaque.
    let schema = pipeline::Schema::decode(&*latin1(&spec.payload)).unwrap();
    assert!(schema.encoding_positions_set, "not understood: {schema:?}");
    Coder::Row(RowSchema::from_proto(&schema).unwrap())
}

#[test]
fn every_example_is_framed_decoded_and_encoded() {
    let yaml = read_yaml();
    let mut checked = 0;
    for document in serde_norway::Deserializer::from_str(&yaml) {
        let case = Case::deserialize(document).unwrap();
        let coder = resolve(&case.coder);
        for (bytes, expected) in &case.examples {
            println!("{coder}: {expected:?}");
            let bytes = latin1(bytes.as_str().unwrap());
            if case.nested != Some(false) {
                check_example(&case.coder, &coder, &bytes, expected);
            }
            // A length prefix is the only place where a runner meets the outer context.
            if case.nested != Some(true) {
                let mut prefixed = Vec::new();
                put_bytes(&mut prefixed, &bytes);
                let coder = Coder::LengthPrefix(coder.clone().into());
                check_example(&case.coder, &coder, &prefixed, expected);
            }
            checked += 1;
        }
    }
    assert!(checked > 100, "only {checked} examples");
}

fn check_example(spec: &Spec, coder: &Coder, bytes: &[u8], expected: &Value) {
    assert_eq!(
        coder.encoded_len(&[bytes, b"next"].concat()),
        Ok(bytes.len())
    );
    for len in 0..bytes.len() {
        assert_eq!(coder.encoded_len(&bytes[..len]), Err(CoderError::Truncated));
    }
    let array = coder.decode_column([bytes]).unwrap();
    check_value(spec, coder, &array, expected);
    let encoded = coder.encode_column(&array).unwrap();
    assert_eq!(&coder.decode_column([encoded.value(0)]).unwrap(), &array);
    if !spec.non_deterministic {
        assert_eq!(encoded.value(0), bytes);
    }
}

/// Compares an array of one value with the file's notation for it.
fn check_value(spec: &Spec, coder: &Coder, array: &ArrayRef, expected: &Value) {
    if check_null(array, expected) {
        return;
    }
    let check =
        |coder, name, key: &str| check_value(spec, coder, field(array, name), &expected[key]);
    let check_pane = || {
        for name in ["is_first", "is_last", "timing", "index", "on_time_index"] {
            check_scalar(field(field(array, "pane"), name), &expected["pane"][name]);
        }
    };
    match coder {
        Coder::Bytes | Coder::StringUtf8 | Coder::Bool | Coder::VarInt | Coder::Double => {
            check_scalar(array, expected)
        }
        Coder::LengthPrefix(inner) | Coder::Nullable(inner) => {
            check_value(spec, inner, array, expected)
        }
        Coder::Kv(key, value) => {
            check(key, "key", "key");
            check(value, "value", "value");
        }
        Coder::Iterable(item) => {
            check_items(items(array), expected, |a, e| check_value(spec, item, a, e))
        }
        Coder::StateBackedIterable(item) => {
            let mut all = items(field(array, "values"));
            if let Some(token) = field(array, "token")
                .as_binary::<i32>()
                .iter()
                .flatten()
                .next()
            {
                let mut rest = &latin1(&spec.state[str::from_utf8(token).unwrap()])[..];
                while !rest.is_empty() {
                    let value = rest.split_off(..item.encoded_len(rest).unwrap());
                    all.push(item.decode_column(value).unwrap());
                }
            }
            check_items(all, expected, |a, e| check_value(spec, item, a, e));
        }
        Coder::GlobalWindow => assert!(matches!(expected.as_str(), Some("" | "global"))),
        Coder::IntervalWindow => {
            let (start, end) = (integer(field(array, "start")), integer(field(array, "end")));
            assert_eq!(
                (Some(end), Some(end - start)),
                (expected["end"].as_i64(), expected["span"].as_i64())
            );
        }
        Coder::CustomWindow(window) => {
            check(window, "window", "window");
            assert_eq!(
                Some(integer(field(array, "max_timestamp")) + 1),
                expected["window"]["end"].as_i64()
            );
        }
        Coder::WindowedValue { value, window }
        | Coder::ParamWindowedValue { value, window, .. } => {
            let windows = Coder::Iterable(window.clone());
            check(value, "value", "value");
            check(&Coder::VarInt, "timestamp", "timestamp");
            check(&windows, "windows", "windows");
            check_pane();
        }
        Coder::Timer { key, window } => {
            let windows = Coder::Iterable(window.clone());
            check(key, "key", "userKey");
            check(&Coder::StringUtf8, "tag", "dynamicTimerTag");
            check(&windows, "windows", "windows");
            check(&Coder::Bool, "clear", "clearBit");
            check(&Coder::VarInt, "fire_timestamp", "fireTimestamp");
            check(&Coder::VarInt, "hold_timestamp", "holdTimestamp");
            if !check_null(field(array, "pane"), &expected["pane"]) {
                check_pane();
            }
        }
        Coder::ShardedKey(key) => {
            check(&Coder::Bytes, "shard_id", "shardId");
            check(key, "key", "key");
        }
        Coder::Row(schema) => check_field(&FieldType::Row(schema.clone()), array, expected),
        Coder::Unknown { urn } => panic!("Beam has a standard coder that is unknown here: {urn}"),
    }
}

fn check_field(field_type: &FieldType, array: &ArrayRef, expected: &Value) {
    if check_null(array, expected) {
        return;
    }
    match field_type {
        FieldType::Nullable(inner) => check_field(inner, array, expected),
        FieldType::Row(schema) => {
            assert_eq!(schema.fields().len(), expected.as_mapping().unwrap().len());
            for part in schema.fields() {
                check_field(
                    &part.field_type,
                    field(array, &part.name),
                    &expected[&part.name],
                );
            }
        }
        FieldType::Array(item) => {
            check_items(items(array), expected, |a, e| check_field(item, a, e))
        }
        FieldType::Map(key_type, value_type) => {
            let (entries, expected) = (array.as_map().value(0), expected.as_mapping().unwrap());
            assert_eq!(entries.len(), expected.len());
            for (index, (key, value)) in expected.iter().enumerate() {
                check_field(key_type, &entries.column(0).slice(index, 1), key);
                check_field(value_type, &entries.column(1).slice(index, 1), value);
            }
        }
        // The file gives the shifted number that is on the wire.
        FieldType::MillisInstant => assert_eq!(Some(integer(array) ^ i64::MIN), expected.as_i64()),
        FieldType::Instant { digits, parts } => {
            let [seconds, fraction] =
                [0, 1].map(|index| expected[&parts.fields()[index].name].as_i64().unwrap());
            let nanos = seconds * 1_000_000_000 + fraction * 10_i64.pow(9 - u32::from(*digits));
            let unit = DataType::Timestamp(arrow::datatypes::TimeUnit::Nanosecond, None);
            assert_eq!(integer(&cast(array, &unit).unwrap()), nanos);
        }
        FieldType::Decimal => {
            let (whole, fraction) = expected.as_str().unwrap().split_once('.').unwrap();
            let bytes = field(array, "unscaled").as_binary::<i32>().value(0);
            let sign = i64::from(bytes[0].cast_signed() >> 7);
            let unscaled = bytes
                .iter()
                .fold(sign, |value, &byte| value << 8 | i64::from(byte));
            assert_eq!(Ok(unscaled), format!("{whole}{fraction}").parse());
            assert_eq!(integer(field(array, "scale")), fraction.len() as i64);
        }
        _ => check_scalar(array, expected),
    }
}

fn check_scalar(array: &ArrayRef, expected: &Value) {
    let text = || expected.as_str().unwrap();
    match array.data_type() {
        DataType::Binary => assert_eq!(array.as_binary::<i32>().value(0), latin1(text())),
        DataType::Utf8 => assert_eq!(array.as_string::<i32>().value(0), text()),
        DataType::Boolean => assert_eq!(Some(array.as_boolean().value(0)), expected.as_bool()),
        DataType::Float32 => assert_eq!(float(array), f64::from(text().parse::<f32>().unwrap())),
        DataType::Float64 => assert_eq!(
            float(array).to_bits(),
            text().parse::<f64>().unwrap().to_bits()
        ),
        _ => assert_eq!(Some(integer(array)), expected.as_i64()),
    }
}

fn check_null(array: &ArrayRef, expected: &Value) -> bool {
    assert_eq!(array.is_null(0), expected.is_null());
    expected.is_null()
}

fn check_items(items: Vec<ArrayRef>, expected: &Value, check: impl Fn(&ArrayRef, &Value)) {
    let expected = expected.as_sequence().unwrap();
    assert_eq!(items.len(), expected.len());
    items
        .iter()
        .zip(expected)
        .for_each(|(item, expected)| check(item, expected));
}

fn field<'a>(array: &'a ArrayRef, name: &str) -> &'a ArrayRef {
    array.as_struct().column_by_name(name).unwrap()
}

fn items(array: &ArrayRef) -> Vec<ArrayRef> {
    let items = array.as_list::<i32>().value(0);
    (0..items.len())
        .map(|index| items.slice(index, 1))
        .collect()
}

fn integer(array: &ArrayRef) -> i64 {
    cast(array, &DataType::Int64)
        .unwrap()
        .as_primitive::<Int64Type>()
        .value(0)
}

fn float(array: &ArrayRef) -> f64 {
    cast(array, &DataType::Float64)
        .unwrap()
        .as_primitive::<Float64Type>()
        .value(0)
}
