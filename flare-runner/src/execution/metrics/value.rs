//! The value of one metric, for each of Beam's metric types, and how two of them merge.

use std::{cmp::Ordering, collections::BTreeSet};

use beam_model_rs::{
    pipeline::{BoundedTrie, HistogramValue},
    urns::monitoring_info_type_urns::*,
};
use bytes::Bytes;
use prost::Message;

use super::{
    payload::{Field, read_items, write_items},
    trie::Trie,
};

/// The SDKs stop a string set at about this size, and so does the merged one.
const STRING_SET_BYTES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Int(Numeric<i64>),
    Double(Numeric<f64>),
    Strings(BTreeSet<String>),
    Trie(Trie),
    Histogram(HistogramValue),
    /// A type that we cannot merge: the last value stands.
    Unknown(Bytes),
}

impl Value {
    /// `None` if the payload is malformed.
    pub fn decode(type_urn: &str, payload: &Bytes) -> Option<Self> {
        let bytes = &mut &payload[..];
        Some(match type_urn {
            SUM_INT64_TYPE => Self::Int(Numeric::Sum(Field::read(bytes)?)),
            SUM_DOUBLE_TYPE => Self::Double(Numeric::Sum(Field::read(bytes)?)),
            DISTRIBUTION_INT64_TYPE => Self::Int(Numeric::read_distribution(bytes)?),
            DISTRIBUTION_DOUBLE_TYPE => Self::Double(Numeric::read_distribution(bytes)?),
            LATEST_INT64_TYPE => Self::Int(Numeric::read_latest(bytes)?),
            LATEST_DOUBLE_TYPE => Self::Double(Numeric::read_latest(bytes)?),
            TOP_N_INT64_TYPE => Self::Int(Numeric::Top(read_items(bytes)?)),
            TOP_N_DOUBLE_TYPE => Self::Double(Numeric::Top(read_items(bytes)?)),
            BOTTOM_N_INT64_TYPE => Self::Int(Numeric::Bottom(read_items(bytes)?)),
            BOTTOM_N_DOUBLE_TYPE => Self::Double(Numeric::Bottom(read_items(bytes)?)),
            SET_STRING_TYPE => Self::Strings(read_items(bytes)?.into_iter().collect()),
            BOUNDED_TRIE_TYPE => Self::Trie(BoundedTrie::decode(bytes).ok()?.into()),
            HISTOGRAM => Self::Histogram(HistogramValue::decode(bytes).ok()?),
            _ => Self::Unknown(payload.clone()),
        })
    }

    pub fn encode(&self) -> Bytes {
        let mut out = Vec::new();
        match self {
            Self::Int(numeric) => numeric.write(&mut out),
            Self::Double(numeric) => numeric.write(&mut out),
            Self::Strings(strings) => write_items(strings.iter(), &mut out),
            Self::Trie(trie) => out = trie.to_proto().encode_to_vec(),
            Self::Histogram(histogram) => out = histogram.encode_to_vec(),
            Self::Unknown(payload) => return payload.clone(),
        }
        out.into()
    }

    /// Folds in a later value. One that cannot be combined with this one replaces it.
    pub fn merge(&mut self, later: &Self) {
        match (self, later) {
            (Self::Int(a), Self::Int(b)) => a.merge(b),
            (Self::Double(a), Self::Double(b)) => a.merge(b),
            (Self::Strings(a), Self::Strings(b)) => merge_strings(a, b),
            (Self::Trie(a), Self::Trie(b)) => a.merge(b),
            (Self::Histogram(a), Self::Histogram(b)) if a.bucket_options == b.bucket_options => {
                merge_histograms(a, b);
            }
            (this, _) => *this = later.clone(),
        }
    }
}

fn merge_strings(set: &mut BTreeSet<String>, more: &BTreeSet<String>) {
    let mut bytes: usize = set.iter().map(String::len).sum();
    for string in more {
        if bytes <= STRING_SET_BYTES && !set.contains(string) {
            bytes += string.len();
            set.insert(string.clone());
        }
    }
}

fn merge_histograms(histogram: &mut HistogramValue, more: &HistogramValue) {
    histogram.count = Some(histogram.count().plus(more.count()));
    let counts = &mut histogram.bucket_counts;
    counts.resize(counts.len().max(more.bucket_counts.len()), 0);
    for (count, more) in counts.iter_mut().zip(&more.bucket_counts) {
        *count = count.plus(*more);
    }
}

/// The metric types that come in an integer and a floating-point form.
#[derive(Clone, Debug, PartialEq)]
pub enum Numeric<N> {
    Sum(N),
    Distribution { count: i64, sum: N, min: N, max: N },
    Latest { millis: i64, value: N },
    Top(Vec<N>),
    Bottom(Vec<N>),
}

impl<N: Number> Numeric<N> {
    fn read_distribution(bytes: &mut &[u8]) -> Option<Self> {
        let count = i64::read(bytes)?;
        // An empty distribution may leave its other fields out or fill them with anything, but
        // clients read all four.
        let (sum, min, max) = match count {
            0 => (N::default(), N::HIGHEST, N::LOWEST),
            _ => (N::read(bytes)?, N::read(bytes)?, N::read(bytes)?),
        };
        Some(Self::Distribution {
            count,
            sum,
            min,
            max,
        })
    }

    fn read_latest(bytes: &mut &[u8]) -> Option<Self> {
        let (millis, value) = (i64::read(bytes)?, N::read(bytes)?);
        Some(Self::Latest { millis, value })
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Sum(sum) => sum.write(out),
            Self::Distribution {
                count,
                sum,
                min,
                max,
            } => {
                count.write(out);
                [sum, min, max].iter().for_each(|field| field.write(out));
            }
            Self::Latest { millis, value } => {
                millis.write(out);
                value.write(out);
            }
            Self::Top(values) | Self::Bottom(values) => write_items(values.iter(), out),
        }
    }

    fn merge(&mut self, later: &Self) {
        match (self, later) {
            (Self::Sum(a), Self::Sum(b)) => *a = a.plus(*b),
            (
                Self::Distribution {
                    count,
                    sum,
                    min,
                    max,
                },
                &Self::Distribution {
                    count: more,
                    sum: added,
                    min: low,
                    max: high,
                },
            ) => {
                *count = count.plus(more);
                *sum = sum.plus(added);
                *min = std::cmp::min_by(*min, low, N::order);
                *max = std::cmp::max_by(*max, high, N::order);
            }
            (Self::Latest { millis: a, .. }, Self::Latest { millis: b, .. }) if *a > *b => {}
            (Self::Top(a), Self::Top(b)) => keep_first(a, b, |a, b| b.order(a)),
            (Self::Bottom(a), Self::Bottom(b)) => keep_first(a, b, N::order),
            (this, _) => *this = later.clone(),
        }
    }
}

/// Payloads do not say what N is, so it is the most values that any of them has held.
fn keep_first<N: Copy>(values: &mut Vec<N>, more: &[N], order: impl Fn(&N, &N) -> Ordering) {
    let n = values.len().max(more.len());
    values.extend(more);
    values.sort_by(order);
    values.truncate(n);
}

pub trait Number: Field + Copy + Default {
    const LOWEST: Self;
    const HIGHEST: Self;
    fn plus(self, other: Self) -> Self;
    fn order(&self, other: &Self) -> Ordering;
}

impl Number for i64 {
    const LOWEST: Self = Self::MIN;
    const HIGHEST: Self = Self::MAX;

    /// Wraps, as the SDKs' counters do.
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }
}

impl Number for f64 {
    const LOWEST: Self = Self::NEG_INFINITY;
    const HIGHEST: Self = Self::INFINITY;

    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }
}
