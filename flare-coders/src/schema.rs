//! Row schemas, reduced to what decides their bytes and their Arrow type.

use beam_model_rs::pipeline::{self, AtomicType, field_type::TypeInfo};
use beam_model_rs::pipeline::{atomic_type_value, field_value::FieldValue};
use beam_model_rs::urns::logical_types;

/// Python writes such a field with its own object coder, whatever representation it declares.
const PYTHON_ANY: &str = "beam:logical:pythonsdk_any:v1";

const OPAQUE_SCHEMA_OPTIONS: [&str; 2] = [
    // Java and Python then leave out the row's header, and Go does not.
    "beam:option:row:static_encoding",
    // The whole row is written by an encoder that the Go program supplies.
    "beam:schema:go:logical:v1",
];

/// The fields of a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowSchema {
    fields: Vec<Field>,
    /// Indexes into `fields`, in the order of their bytes.
    wire_order: Vec<usize>,
}

/// One field of a row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub field_type: FieldType,
    /// What the schema declares. Go writes nil slices and maps as null regardless.
    pub nullable: bool,
}

/// The type of a field. A logical type with no variant here is its representation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FieldType {
    Byte,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    String,
    Bool,
    Bytes,
    /// An array or an iterable.
    Array(Box<FieldType>),
    Map(Box<FieldType>, Box<FieldType>),
    Row(RowSchema),
    /// A value after a presence byte. A row's own fields use its null bitmap instead.
    Nullable(Box<FieldType>),
    /// A scale, then the unscaled value in two's complement.
    Decimal,
    /// Days since the epoch.
    Date,
    MillisInstant,
    /// A row of seconds since the epoch and a fraction with `digits` decimal places.
    Instant {
        digits: u8,
        parts: RowSchema,
    },
}

impl RowSchema {
    /// `None` if the schema does not say how its rows are laid out.
    pub fn from_proto(schema: &pipeline::Schema) -> Option<Self> {
        let mut options = schema.options.iter();
        if options.any(|option| OPAQUE_SCHEMA_OPTIONS.contains(&option.name.as_str())) {
            return None;
        }
        let fields = schema.fields.iter().map(|field| {
            let field_type = field.r#type.as_ref()?;
            Some(Field {
                name: field.name.clone(),
                field_type: non_null_type(field_type)?,
                nullable: field_type.nullable,
            })
        });
        let fields: Vec<_> = fields.collect::<Option<_>>()?;
        let mut wire_order: Vec<_> = (0..fields.len()).collect();
        if schema.encoding_positions_set {
            let position = |index: &usize| schema.fields[*index].encoding_position;
            wire_order.sort_by_key(position);
            if !wire_order.iter().map(position).eq(0..fields.len() as i32) {
                return None;
            }
        }
        Some(Self { fields, wire_order })
    }

    /// The fields, in the order the schema declares them.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Each field with its index, in the order of their bytes.
    pub(crate) fn wire_fields(&self) -> impl Iterator<Item = (usize, &Field)> {
        let order = self.wire_order.iter();
        order.map(|&index| (index, &self.fields[index]))
    }

    /// Whether every SDK lays these rows out in the same way.
    ///
    /// Java numbers the null bitmap by encoding position, as this crate does, and Python by
    /// declared order, so they part ways once a nullable field has moved.
    pub fn is_portable(&self) -> bool {
        let mut fields = self.wire_fields().enumerate();
        fields.all(|(position, (index, field))| {
            (position == index || !field.nullable) && field.field_type.is_portable()
        })
    }
}

impl FieldType {
    fn is_portable(&self) -> bool {
        match self {
            // Go declares a named `[]byte` type as an array, but writes it as bytes.
            Self::Array(item) if **item == Self::Byte => false,
            Self::Array(inner) | Self::Nullable(inner) => inner.is_portable(),
            Self::Map(key, value) => key.is_portable() && value.is_portable(),
            Self::Row(schema) | Self::Instant { parts: schema, .. } => schema.is_portable(),
            _ => true,
        }
    }
}

fn nested_type(proto: Option<&pipeline::FieldType>) -> Option<Box<FieldType>> {
    let proto = proto?;
    let inner = Box::new(non_null_type(proto)?);
    Some(match proto.nullable {
        true => Box::new(FieldType::Nullable(inner)),
        false => inner,
    })
}

fn non_null_type(proto: &pipeline::FieldType) -> Option<FieldType> {
    Some(match proto.type_info.as_ref()? {
        TypeInfo::AtomicType(atomic) => match AtomicType::try_from(*atomic).ok()? {
            AtomicType::Unspecified => return None,
            AtomicType::Byte => FieldType::Byte,
            AtomicType::Int16 => FieldType::Int16,
            AtomicType::Int32 => FieldType::Int32,
            AtomicType::Int64 => FieldType::Int64,
            AtomicType::Float => FieldType::Float,
            AtomicType::Double => FieldType::Double,
            AtomicType::String => FieldType::String,
            AtomicType::Boolean => FieldType::Bool,
            AtomicType::Bytes => FieldType::Bytes,
        },
        TypeInfo::ArrayType(array) => FieldType::Array(nested_type(array.element_type.as_deref())?),
        TypeInfo::IterableType(iterable) => {
            FieldType::Array(nested_type(iterable.element_type.as_deref())?)
        }
        TypeInfo::MapType(map) => FieldType::Map(
            nested_type(map.key_type.as_deref())?,
            nested_type(map.value_type.as_deref())?,
        ),
        TypeInfo::RowType(row) => FieldType::Row(RowSchema::from_proto(row.schema.as_ref()?)?),
        TypeInfo::LogicalType(logical) => logical_type(logical)?,
    })
}

fn logical_type(logical: &pipeline::LogicalType) -> Option<FieldType> {
    let representation = || nested_type(logical.representation.as_deref()).map(|inner| *inner);
    Some(match logical.urn.as_str() {
        PYTHON_ANY => return None,
        // These two are not written as the representation that they declare.
        logical_types::MILLIS_INSTANT => FieldType::MillisInstant,
        logical_types::DECIMAL => FieldType::Decimal,
        logical_types::MICROS_INSTANT => instant(representation()?, Some(6)),
        logical_types::TIMESTAMP => instant(representation()?, precision(logical)),
        logical_types::DATE if representation()? == FieldType::Int64 => FieldType::Date,
        _ => representation()?,
    })
}

/// An instant if `representation` has the shape of one, and otherwise just that representation.
fn instant(representation: FieldType, digits: Option<u8>) -> FieldType {
    use FieldType::{Int16, Int32, Int64};
    let is_integer = |field: &Field| matches!(field.field_type, Int16 | Int32 | Int64);
    match (representation, digits) {
        (FieldType::Row(parts), Some(digits @ 0..=9))
            if parts.fields.len() == 2 && parts.fields.iter().all(is_integer) =>
        {
            FieldType::Instant { digits, parts }
        }
        (representation, _) => representation,
    }
}

fn precision(logical: &pipeline::LogicalType) -> Option<u8> {
    match logical.argument.as_ref()?.field_value.as_ref()? {
        FieldValue::AtomicValue(pipeline::AtomicTypeValue {
            value: Some(atomic_type_value::Value::Int32(digits)),
        }) => u8::try_from(*digits).ok(),
        _ => None,
    }
}
