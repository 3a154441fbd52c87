//! Bytes that no SDK writes.

use flare_coders::{Coder, CoderError, ElementCoder, Scanner};

use crate::support::{iterable, kv, unknown};

#[track_caller]
fn check(coder: Coder, bytes: &[u8], expected: &str) {
    let error = coder.encoded_len(bytes).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
    assert!(coder.decode_column([bytes]).is_err());
}

const MINUS_ONE: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
const HUGE: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\x7f";
const BATCHED: &[u8] = b"\xff\xff\xff\xff";

#[test]
fn scalars() {
    check(Coder::VarInt, &[0xff; 11], "more than 64 bits");
    check(Coder::Bool, &[2], "neither 0 nor 1");
    check(
        Coder::Nullable(Coder::Bool.into()),
        &[2, 0],
        "neither 0 nor 1",
    );
    check(Coder::Bytes, MINUS_ONE, "negative");
    check(Coder::Bytes, HUGE, "2 GiB");
    check(
        Coder::IntervalWindow,
        &[0, 0, 0, 0, 0, 0, 0, 0, 1],
        "out of range",
    );
    check(kv(unknown(), Coder::Bool), &[0, 0], "pickled_python");
}

#[test]
fn iterables() {
    let empty_items = || iterable(kv(Coder::GlobalWindow, Coder::GlobalWindow));
    check(empty_items(), b"\x7f\xff\xff\xff", "take no bytes");
    check(empty_items(), &[BATCHED, HUGE].concat(), "take no bytes");
    check(
        iterable(Coder::Bool),
        b"\x7f\xff\xff\xff\x01",
        "middle of a value",
    );
    check(iterable(Coder::Bool), b"\xff\xff\xff\xfe", "negative");
    check(
        iterable(Coder::Bool),
        &[BATCHED, MINUS_ONE, b"\0"].concat(),
        "state token",
    );
}

#[test]
fn panes() {
    let (value, window) = (Coder::Bool.into(), Coder::GlobalWindow.into());
    let element = b"\x80\0\0\0\0\0\0\0\0\0\0\x01\x3f\x01";
    check(
        Coder::WindowedValue { value, window },
        element,
        "unknown encoding",
    );
}

#[test]
fn an_element_whose_rows_would_exceed_the_limit_is_refused_before_any_is_made() {
    let (windows, value) = (1_i32 << 12, [&b"\x80\x80\x40"[..], &[0; 1 << 20]].concat());
    let windows = [&windows.to_be_bytes()[..], &vec![0; windows as usize]].concat();
    let element = [&[0; 8][..], &windows, b"\x0f", &value].concat();
    let mut scanner = Scanner::new(ElementCoder {
        value: Coder::Bytes,
        window: Coder::Bool,
    });
    let mut full = Vec::new();
    assert_eq!(scanner.push(&element, &mut full), Err(CoderError::TooLarge));
    assert!(full.is_empty());
}
