//! Short ways to write coders and schemas.

use std::collections::BTreeMap;

use beam_model_rs::pipeline::{self, AtomicType, field_type::TypeInfo};
use beam_model_rs::urns::standard_coders as urns;
use flare_coders::Coder;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn coder_proto(urn: &str, payload: Vec<u8>, components: &[&str]) -> pipeline::Coder {
    pipeline::Coder {
        spec: Some(pipeline::FunctionSpec {
            urn: urn.into(),
            payload: payload.into(),
        }),
        component_coder_ids: components.iter().map(|&id| id.into()).collect(),
    }
}

pub fn leaf_coder(urn: &str, payload: Vec<u8>) -> Coder {
    let coders = BTreeMap::from([("leaf".into(), coder_proto(urn, payload, &[]))]);
    Coder::from_proto("leaf", &coders).unwrap()
}

pub fn row_coder(schema: &pipeline::Schema) -> Coder {
    leaf_coder(urns::ROW, schema.encode_to_vec())
}

pub fn kv(key: Coder, value: Coder) -> Coder {
    Coder::Kv(key.into(), value.into())
}

pub fn iterable(item: Coder) -> Coder {
    Coder::Iterable(item.into())
}

pub fn unknown() -> Coder {
    Coder::Unknown {
        urn: "beam:coder:pickled_python:v1".into(),
    }
}

/// A schema whose fields are named `f0`, `f1` and so on.
pub fn schema(types: impl IntoIterator<Item = pipeline::FieldType>) -> pipeline::Schema {
    let fields = types
        .into_iter()
        .enumerate()
        .map(|(index, field_type)| pipeline::Field {
            name: format!("f{index}"),
            r#type: Some(field_type),
            ..Default::default()
        });
    pipeline::Schema {
        fields: fields.collect(),
        ..Default::default()
    }
}

fn field_type(info: TypeInfo) -> pipeline::FieldType {
    pipeline::FieldType {
        nullable: false,
        type_info: Some(info),
    }
}

pub fn atomic(atomic: AtomicType) -> pipeline::FieldType {
    field_type(TypeInfo::AtomicType(atomic.into()))
}

pub fn nullable(inner: pipeline::FieldType) -> pipeline::FieldType {
    pipeline::FieldType {
        nullable: true,
        ..inner
    }
}

pub fn array(item: pipeline::FieldType) -> pipeline::FieldType {
    let element_type = Some(item.into());
    field_type(TypeInfo::ArrayType(
        pipeline::ArrayType { element_type }.into(),
    ))
}

pub fn map(key: pipeline::FieldType, value: pipeline::FieldType) -> pipeline::FieldType {
    let (key_type, value_type) = (Some(key.into()), Some(value.into()));
    field_type(TypeInfo::MapType(
        pipeline::MapType {
            key_type,
            value_type,
        }
        .into(),
    ))
}

pub fn row(schema: pipeline::Schema) -> pipeline::FieldType {
    field_type(TypeInfo::RowType(pipeline::RowType {
        schema: Some(schema),
    }))
}

pub fn logical(urn: &str, representation: pipeline::FieldType) -> pipeline::FieldType {
    let logical = pipeline::LogicalType {
        urn: urn.into(),
        representation: Some(representation.into()),
        ..Default::default()
    };
    field_type(TypeInfo::LogicalType(logical.into()))
}
