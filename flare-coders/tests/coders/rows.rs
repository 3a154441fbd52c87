//! Rows at the edges of the format, and where Beam's SDKs disagree.

use arrow::array::{Array, AsArray};
use arrow::datatypes::Date32Type;
use arrow::util::display::array_value_to_string;
use beam_model_rs::pipeline::{self, AtomicType::*};
use beam_model_rs::urns::{logical_types, standard_coders};
use flare_coders::Coder;
use prost::Message;

use crate::support::*;

#[track_caller]
fn check(schema: &pipeline::Schema, bytes: &[u8], expected: &str) {
    let coder = row_coder(schema);
    assert_eq!(
        coder.encoded_len(&[bytes, b"next"].concat()),
        Ok(bytes.len())
    );
    let array = coder.decode_column([bytes]).unwrap();
    assert_eq!(array_value_to_string(&array, 0).unwrap(), expected);
    let encoded = coder.encode_column(&array).unwrap();
    assert_eq!(&coder.decode_column([encoded.value(0)]).unwrap(), &array);
}

fn positioned(mut schema: pipeline::Schema, positions: &[i32]) -> pipeline::Schema {
    schema.encoding_positions_set = true;
    for (field, &position) in schema.fields.iter_mut().zip(positions) {
        field.encoding_position = position;
    }
    schema
}

#[test]
fn a_row_may_have_fewer_or_more_fields_than_its_schema() {
    let two = schema([atomic(Int64), atomic(Int64)]);
    check(&two, b"\x01\0\x07", "{f0: 7, f1: }");
    check(&two, b"\x03\x01\x04\x07\x08", "{f0: 7, f1: 8}");
    check(&two, b"\xff\xff\xff\xff\x7f\0\x07\x08", "{f0: 7, f1: 8}");
    check(&schema([]), b"\0\0", "{}");
}

#[test]
fn go_writes_nil_slices_as_null_and_negative_int32_in_ten_bytes() {
    let schema = schema([array(atomic(String)), atomic(Int32)]);
    check(
        &schema,
        b"\x02\x01\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
        "{f0: , f1: -1}",
    );
    check(
        &schema,
        b"\x02\x01\x01\xff\xff\xff\xff\x0f",
        "{f0: , f1: -1}",
    );
}

#[test]
fn encoding_positions_order_the_bytes() {
    let fields = schema([
        atomic(String),
        atomic(Int16),
        atomic(Byte),
        nullable(atomic(Boolean)),
    ]);
    let schema = positioned(fields, &[1, 2, 0, 3]);
    check(
        &schema,
        b"\x04\x01\x08\xfe\x01a\x01\x00",
        "{f0: a, f1: 256, f2: -2, f3: }",
    );
}

#[test]
fn an_unknown_logical_type_is_its_representation() {
    let of = |representation| schema([logical("example:type", representation)]);
    check(&of(atomic(String)), b"\x01\0\x01a", "{f0: a}");
    check(&of(nullable(atomic(String))), b"\x01\0\x01\x01a", "{f0: a}");
    let instant = logical(logical_types::MILLIS_INSTANT, atomic(Int64));
    check(
        &of(instant),
        b"\x01\0\x80\0\0\0\0\0\0\x01",
        "{f0: 1970-01-01T00:00:00.001Z}",
    );
}

#[test]
fn a_date_is_days_since_the_epoch() {
    let coder = row_coder(&schema([logical(logical_types::DATE, atomic(Int64))]));
    let rows = coder.decode_column([&b"\x01\0\x1f"[..]]).unwrap();
    assert_eq!(
        rows.as_struct()
            .column(0)
            .as_primitive::<Date32Type>()
            .value(0),
        31
    );
    assert!(
        coder
            .decode_column([&b"\x01\0\xff\xff\xff\xff\x7f"[..]])
            .is_err()
    );
}

#[test]
fn a_schema_coder_is_a_row_coder() {
    let schema = schema([atomic(Int64)]);
    let payload = pipeline::SchemaCoderPayload {
        schema: Some(schema.clone()),
        ..Default::default()
    };
    let coder = leaf_coder(standard_coders::SCHEMA, payload.encode_to_vec());
    assert_eq!(coder, row_coder(&schema));
    assert_eq!(coder.decode_column([&b"\x01\0\x01"[..]]).unwrap().len(), 1);
}

#[test]
fn rows_that_cannot_be_framed_with_certainty_are_unknown() {
    let pair = || schema([atomic(Int64), nullable(atomic(String))]);
    let with_option = |name: &str| pipeline::Schema {
        options: vec![pipeline::Option {
            name: name.into(),
            ..Default::default()
        }],
        ..pair()
    };
    let schemas = [
        positioned(pair(), &[1, 0]),
        positioned(pair(), &[0, 0]),
        positioned(pair(), &[0, 2]),
        with_option("beam:option:row:static_encoding"),
        with_option("beam:schema:go:logical:v1"),
        schema([logical("beam:logical:pythonsdk_any:v1", atomic(Bytes))]),
        schema([array(atomic(Byte))]),
        schema([atomic(Unspecified)]),
        schema([pipeline::FieldType::default()]),
        schema([(0..60).fold(atomic(Int64), |inner, _| array(inner))]),
    ];
    let unknown = Coder::Unknown {
        urn: standard_coders::ROW.into(),
    };
    for inner in schemas {
        assert_eq!(row_coder(&inner), unknown, "{inner:?}");
        assert_eq!(
            row_coder(&schema([map(atomic(String), row(inner))])),
            unknown
        );
    }
    assert_eq!(leaf_coder(standard_coders::ROW, vec![0xff]), unknown);
}
