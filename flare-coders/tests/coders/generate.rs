//! Random coders, and a writer of random values that shares no code with the crate.

use beam_model_rs::pipeline::{self, AtomicType::*};
use beam_model_rs::urns::logical_types;
use flare_coders::{Coder, FieldType, RowSchema};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

pub fn windows() -> impl Strategy<Value = Coder> {
    let opaque = Coder::CustomWindow(Coder::LengthPrefix(unknown().into()).into());
    select(vec![Coder::GlobalWindow, Coder::IntervalWindow, opaque])
}

pub fn coders() -> impl Strategy<Value = Coder> {
    let opaque = Coder::LengthPrefix(unknown().into());
    let scalars = vec![
        Coder::Bytes,
        Coder::StringUtf8,
        Coder::Bool,
        Coder::VarInt,
        Coder::Double,
        opaque,
    ];
    let rows = vec(field_types(), 0..11)
        .prop_map(|types| Coder::Row(RowSchema::from_proto(&schema(types)).unwrap()));
    let leaves = prop_oneof![4 => select(scalars), 1 => windows(), 2 => rows];
    leaves.prop_recursive(4, 16, 2, |inner| {
        let wrappers: Vec<fn(Box<Coder>) -> Coder> = vec![
            Coder::Iterable,
            Coder::StateBackedIterable,
            Coder::LengthPrefix,
            Coder::Nullable,
            Coder::ShardedKey,
        ];
        let windowed = (inner.clone(), windows(), 0..3).prop_map(|(value, window, kind)| {
            let (value, window) = (value.into(), window.into());
            match kind {
                0 => Coder::WindowedValue { value, window },
                1 => Coder::Timer { key: value, window },
                _ => {
                    let header = Writer::new(0, Style::Canonical).bytes_of(|w| w.header(&window));
                    Coder::ParamWindowedValue {
                        value,
                        window,
                        header,
                    }
                }
            }
        });
        prop_oneof![
            3 => (select(wrappers), inner.clone()).prop_map(|(wrap, inner)| wrap(inner.into())),
            2 => (inner.clone(), inner).prop_map(|(key, value)| kv(key, value)),
            1 => windowed,
        ]
    })
}

fn field_types() -> impl Strategy<Value = pipeline::FieldType> {
    let mut leaves = [
        Byte, Int16, Int32, Int64, Float, Double, String, Boolean, Bytes,
    ]
    .map(atomic)
    .to_vec();
    leaves.extend([
        logical(logical_types::DECIMAL, atomic(Bytes)),
        logical(logical_types::DATE, atomic(Int64)),
        logical(logical_types::MILLIS_INSTANT, atomic(Int64)),
        logical(
            logical_types::MICROS_INSTANT,
            row(schema([atomic(Int64), atomic(Int64)])),
        ),
    ]);
    select(leaves).prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(nullable),
            inner.clone().prop_map(array),
            inner.clone().prop_map(|inner| logical(
                "example:type",
                pipeline::FieldType {
                    nullable: false,
                    ..inner
                }
            )),
            (inner.clone(), inner.clone()).prop_map(|(key, value)| map(key, value)),
            vec(inner, 0..3).prop_map(|types| row(schema(types))),
        ]
    })
}

/// Which of the legal encodings of a value to write. It never changes the value.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Canonical,
    /// Batched iterables, sign-extended 32-bit integers and untrimmed null bitmaps.
    Alternative,
}

pub struct Writer {
    state: u64,
    style: Style,
    out: Vec<u8>,
}

impl Writer {
    pub fn new(seed: u64, style: Style) -> Self {
        Self {
            state: seed,
            style,
            out: Vec::new(),
        }
    }

    pub fn bytes_of(&mut self, write: impl FnOnce(&mut Self)) -> Vec<u8> {
        let start = self.out.len();
        write(self);
        self.out.split_off(start)
    }

    pub fn value(&mut self, coder: &Coder) -> Vec<u8> {
        self.bytes_of(|w| w.write(coder, true))
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.state = self
            .state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.state >> 32) % bound
    }

    /// Of any magnitude and either sign.
    pub fn integer(&mut self) -> i64 {
        ((self.below(1 << 32) << 32 | self.below(1 << 32)) as i64) >> self.below(64)
    }

    fn varint(&mut self, value: i64) {
        let mut bits = value as u64;
        while bits > 127 {
            self.out.push(bits as u8 | 128);
            bits >>= 7;
        }
        self.out.push(bits as u8);
    }

    fn random_varint(&mut self, shift: u32) {
        let value = self.integer() >> shift;
        self.varint(value);
    }

    fn random_bytes(&mut self, len: u64, bound: u64) {
        for _ in 0..len {
            let byte = self.below(bound) as u8;
            self.out.push(byte);
        }
    }

    fn flag(&mut self) -> bool {
        self.random_bytes(1, 2);
        self.out.last() == Some(&1)
    }

    fn blob(&mut self, bound: u64, nested: bool) {
        let len = [0, 1, 2, 5, 5, 130][self.below(6) as usize];
        if nested {
            self.varint(len as i64);
        }
        self.random_bytes(len, bound);
    }

    fn items(&mut self, batched: bool, mut item: impl FnMut(&mut Self)) {
        let count = self.below(4) as i32;
        self.out
            .extend(if batched { -1 } else { count }.to_be_bytes());
        for index in 0..count {
            if batched && index % 2 == 0 {
                self.varint((count - index).min(2).into());
            }
            item(self);
        }
        if batched {
            self.varint(0);
        }
    }

    fn iterable(&mut self, item: impl FnMut(&mut Self)) {
        self.items(self.style == Style::Alternative, item);
    }

    pub fn pane(&mut self) {
        let (flags, indices, metadata) = (self.below(16), self.below(3), self.below(4) == 0);
        let is_early = flags < 4;
        let indices = if is_early { indices.max(1) } else { indices };
        self.out
            .push((flags | indices << 4) as u8 | u8::from(metadata) << 7);
        (0..indices).for_each(|index| self.varint(300 - index as i64));
        if metadata {
            self.blob(256, true);
        }
    }

    fn header(&mut self, window: &Coder) {
        self.random_bytes(8, 256);
        self.iterable(|w| w.write(window, true));
        self.pane();
    }

    fn write(&mut self, coder: &Coder, nested: bool) {
        match coder {
            Coder::Bytes | Coder::Unknown { .. } => self.blob(256, nested),
            Coder::StringUtf8 => self.blob(128, nested),
            Coder::Bool => self.random_bytes(1, 2),
            Coder::VarInt => self.random_varint(0),
            Coder::Double => self.random_bytes(8, 256),
            Coder::Kv(key, value) => {
                self.write(key, true);
                self.write(value, nested);
            }
            Coder::StateBackedIterable(item) if self.below(2) == 0 => {
                self.out.extend([0xff; 4]);
                if self.below(2) == 0 {
                    self.varint(1);
                    self.write(item, true);
                }
                self.varint(-1);
                self.blob(256, true);
            }
            Coder::Iterable(item) | Coder::StateBackedIterable(item) => {
                self.iterable(|w| w.write(item, true))
            }
            Coder::LengthPrefix(inner) => {
                let bytes = self.bytes_of(|w| w.write(inner, false));
                self.varint(bytes.len() as i64);
                self.out.extend(bytes);
            }
            // Arrow has one kind of null, so a present null would not come back as it was.
            Coder::Nullable(inner) if is_nullable(inner) => self.out.push(0),
            Coder::Nullable(inner) => {
                if self.flag() {
                    self.write(inner, nested);
                }
            }
            Coder::GlobalWindow => {}
            Coder::IntervalWindow => {
                self.out.push(0x80);
                self.random_bytes(7, 256);
                self.random_varint(8);
            }
            Coder::CustomWindow(window) => {
                self.random_bytes(8, 256);
                self.write(window, true);
            }
            Coder::WindowedValue { value, window } => {
                self.header(window);
                self.write(value, nested);
            }
            Coder::ParamWindowedValue { value, .. } => self.write(value, nested),
            Coder::Timer { key, window } => {
                self.write(key, true);
                self.blob(128, true);
                self.iterable(|w| w.write(window, true));
                if !self.flag() {
                    self.random_bytes(16, 256);
                    self.pane();
                }
            }
            Coder::ShardedKey(key) => {
                self.blob(256, true);
                self.write(key, true);
            }
            Coder::Row(schema) => self.row(schema),
        }
    }

    fn row(&mut self, schema: &RowSchema) {
        let fields = schema.fields();
        let nulls = (0..fields.len()).fold(0_u16, |bits, index| {
            bits | u16::from(self.below(5) == 0) << index
        });
        let bits = match self.style {
            Style::Canonical => 16 - nulls.leading_zeros() as usize,
            Style::Alternative => fields.len(),
        };
        self.out
            .extend([fields.len() as u8, bits.div_ceil(8) as u8]);
        self.out.extend(&nulls.to_le_bytes()[..bits.div_ceil(8)]);
        for (_, field) in fields
            .iter()
            .enumerate()
            .filter(|(index, _)| nulls >> index & 1 == 0)
        {
            self.field(&field.field_type);
        }
    }

    fn field(&mut self, field_type: &FieldType) {
        match field_type {
            FieldType::Byte => self.random_bytes(1, 256),
            FieldType::Int16 => self.random_bytes(2, 256),
            FieldType::Float => self.random_bytes(4, 256),
            FieldType::Double | FieldType::MillisInstant => self.random_bytes(8, 256),
            FieldType::Int32 => {
                let value = self.integer() as i32;
                self.varint(if self.style == Style::Canonical {
                    (value as u32).into()
                } else {
                    value.into()
                });
            }
            FieldType::Int64 => self.random_varint(0),
            FieldType::Date => self.random_varint(32),
            FieldType::String => self.blob(128, true),
            FieldType::Bytes => self.blob(256, true),
            FieldType::Bool => self.random_bytes(1, 2),
            FieldType::Decimal => {
                self.field(&FieldType::Int32);
                self.blob(256, true);
            }
            FieldType::Instant { .. } => {
                self.out.extend([2, 0]);
                self.random_varint(24);
                let micros = self.below(1_000_000);
                self.varint(micros as i64);
            }
            FieldType::Array(item) => self.iterable(|w| w.field(item)),
            FieldType::Map(key, value) => self.items(false, |w| {
                w.field(key);
                w.field(value);
            }),
            FieldType::Row(schema) => self.row(schema),
            FieldType::Nullable(inner) => {
                if self.flag() {
                    self.field(inner);
                }
            }
        }
    }
}

fn is_nullable(coder: &Coder) -> bool {
    match coder {
        Coder::LengthPrefix(inner) => is_nullable(inner),
        _ => matches!(coder, Coder::Nullable(_)),
    }
}
