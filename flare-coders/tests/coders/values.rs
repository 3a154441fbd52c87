//! Properties of framing and typed conversion, for random coders and values.

use arrow::array::{Int32Array, Int64Array};
use flare_coders::{Coder, CoderError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::generate::{Style, Writer, coders};
use crate::support::seeded;

fn values(coder: &Coder, seed: u64, style: Style) -> Vec<Vec<u8>> {
    let mut writer = Writer::new(seed, style);
    (0..6).map(|_| writer.value(coder)).collect()
}

/// Whatever the bytes, each step returns; and what decodes is framed, and encodes again.
fn check_any_bytes(coder: &Coder, bytes: &[u8]) {
    let len = coder.encoded_len(bytes);
    let _ = coder.window_max_timestamp(bytes);
    let bytes = &bytes[..*len.as_ref().unwrap_or(&bytes.len())];
    if let Ok(array) = coder.decode_column([bytes]) {
        assert_eq!(len, Ok(bytes.len()));
        array.to_data().validate_full().unwrap();
        let encoded = coder.encode_column(&array).unwrap();
        assert_eq!(
            coder.encoded_len(encoded.value(0)),
            Ok(encoded.value(0).len())
        );
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn values_survive_arrow(coder in coders(), seed: u64) {
        let canonical = values(&coder, seed, Style::Canonical);
        for style in [Style::Canonical, Style::Alternative] {
            let array = coder.decode_column(values(&coder, seed, style).iter().map(Vec::as_slice))?;
            prop_assert_eq!(array.data_type(), &coder.arrow_type());
            let encoded = coder.encode_column(&array.slice(1, 5))?;
            prop_assert_eq!(encoded.iter().flatten().collect::<Vec<_>>(), &canonical[1..]);
        }
    }

    #[test]
    fn a_value_ends_where_it_ends_and_no_prefix_is_one(coder in coders(), seed: u64) {
        for style in [Style::Canonical, Style::Alternative] {
            let values = values(&coder, seed, style);
            let first = &values[0];
            prop_assert_eq!(coder.encoded_len(&values.concat()), Ok(first.len()));
            for len in 0..first.len() {
                prop_assert_eq!(coder.encoded_len(&first[..len]), Err(CoderError::Truncated));
                prop_assert!(coder.decode_column([&first[..len]]).is_err());
            }
            prop_assert!(coder.decode_column([&[first, &[0][..]].concat()[..]]).is_err());
        }
    }

    #[test]
    fn arbitrary_bytes_never_panic(
        coder in coders(),
        bytes in vec(prop_oneof![0..3_u8, Just(0xff), any::<u8>()], 0..64),
    ) {
        check_any_bytes(&coder, &bytes);
    }

    #[test]
    fn damaged_values_never_panic(coder in coders(), seed: u64, damage in vec(any::<(Index, u8)>(), 6)) {
        for (mut value, (at, byte)) in values(&coder, seed, Style::Alternative).into_iter().zip(damage) {
            value.push(0);
            *at.get_mut(&mut value) = byte;
            check_any_bytes(&coder, &value);
        }
    }
}

#[test]
fn an_array_that_does_not_fit_the_coder_is_refused() {
    let error = |array| Coder::VarInt.encode_column(array).unwrap_err().to_string();
    let (narrow, null) = (Int32Array::from(vec![1]), Int64Array::from(vec![None]));
    assert!(error(&narrow).ends_with("varint needs an array of Int64, not Int32"));
    assert!(error(&null).ends_with("a null where the coder allows none"));
}

#[test]
fn a_string_that_is_not_utf8_is_framed_but_not_decoded() {
    assert_eq!(Coder::StringUtf8.encoded_len(b"\x01\xff"), Ok(2));
    assert!(Coder::StringUtf8.decode_column([&b"\x01\xff"[..]]).is_err());
}
