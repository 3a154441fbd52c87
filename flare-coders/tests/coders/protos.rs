//! Resolving coder protos, and what a coder says about itself.

use std::collections::BTreeMap;

use beam_model_rs::urns::beam_constants::constants;
use beam_model_rs::urns::standard_coders::*;
use flare_coders::wire::{IntervalWindow, NO_FIRING_PANE, ON_TIME_AND_ONLY_PANE, Pane, Timing};
use flare_coders::{Coder, GLOBAL_WINDOW_MAX_TIMESTAMP, MAX_TIMESTAMP, MIN_TIMESTAMP};

use crate::support::{coder_proto, iterable, kv, unknown};

/// Resolves the first of some coders, each given as id, URN and components.
fn resolve(coders: &[(&str, &str, &[&str])]) -> Result<Coder, String> {
    let protos = coders
        .iter()
        .map(|&(id, urn, parts)| (id.into(), coder_proto(urn, vec![], parts)));
    Coder::from_proto(coders[0].0, &protos.collect()).map_err(|error| error.to_string())
}

#[test]
fn broken_coders_are_named() {
    let error = |coders| resolve(coders).unwrap_err();
    assert_eq!(
        error(&[("a", ITERABLE, &["b"])]),
        "coder `b` is not defined"
    );
    assert_eq!(error(&[("a", "", &[])]), "coder `a` has no URN");
    assert_eq!(
        error(&[("a", ITERABLE, &["b"]), ("b", NULLABLE, &["a"])]),
        "coder `a` contains itself"
    );
    assert_eq!(
        error(&[("a", KV, &["b"]), ("b", BOOL, &[])]),
        "coder `a` has 1 components instead of 2"
    );
    assert_eq!(
        error(&[("a", BOOL, &["b"]), ("b", BOOL, &[])]),
        "coder `a` has 1 components instead of 0"
    );
    assert_eq!(
        error(&[("a", PARAM_WINDOWED_VALUE, &["b", "b"]), ("b", BOOL, &[])]),
        "coder `a` has a bad payload: the data ends in the middle of a value"
    );
}

#[test]
fn deep_and_exponential_coders_are_refused() {
    let error = |depth: usize, urn, width| {
        let link = |level: usize| coder_proto(urn, vec![], &vec![&*(level + 1).to_string(); width]);
        let mut coders: BTreeMap<_, _> = (0..depth)
            .map(|level| (level.to_string(), link(level)))
            .collect();
        coders.insert(depth.to_string(), coder_proto(BOOL, vec![], &[]));
        Coder::from_proto("0", &coders).unwrap_err().to_string()
    };
    assert_eq!(
        error(10_000, ITERABLE, 1),
        "coder `64` is nested over 64 deep"
    );
    assert_eq!(error(60, KV, 2), "coder `0` is too large");
}

#[test]
fn an_unknown_coder_hides_its_components() {
    let pickled = "beam:coder:pickled_python:v1";
    let coder = resolve(&[("a", LENGTH_PREFIX, &["b"]), ("b", pickled, &["missing"])]).unwrap();
    assert_eq!(coder, Coder::LengthPrefix(unknown().into()));
    assert_eq!(coder.encoded_len(b"\x02abc"), Ok(3));
}

#[test]
fn labels() {
    assert_eq!(
        kv(Coder::StringUtf8, iterable(Coder::VarInt)).to_string(),
        "KV<string, Iterable<varint>>"
    );
    assert_eq!(
        Coder::LengthPrefix(unknown().into()).to_string(),
        "pickled_python"
    );
}

#[test]
fn windows_state_their_max_timestamp() {
    let mut interval = Vec::new();
    IntervalWindow { start: -5, end: 10 }.encode(&mut interval);
    let custom = Coder::LengthPrefix(Coder::CustomWindow(unknown().into()).into());
    assert_eq!(Coder::IntervalWindow.window_max_timestamp(&interval), Ok(9));
    assert_eq!(
        Coder::GlobalWindow.window_max_timestamp(&[]),
        Ok(GLOBAL_WINDOW_MAX_TIMESTAMP)
    );
    assert_eq!(
        custom.window_max_timestamp(b"\x09\x80\0\0\0\0\0\0\x07x"),
        Ok(7)
    );
    assert!(Coder::Bytes.window_max_timestamp(b"\x01x").is_err());
}

#[test]
fn constants_are_beams() {
    assert_eq!(MIN_TIMESTAMP.to_string(), constants::MIN_TIMESTAMP_MILLIS);
    assert_eq!(MAX_TIMESTAMP.to_string(), constants::MAX_TIMESTAMP_MILLIS);
    assert_eq!(
        GLOBAL_WINDOW_MAX_TIMESTAMP.to_string(),
        constants::GLOBAL_WINDOW_MAX_TIMESTAMP_MILLIS
    );
    for (mut bytes, timing) in [
        (NO_FIRING_PANE, Timing::Unknown),
        (ON_TIME_AND_ONLY_PANE, Timing::OnTime),
    ] {
        let pane = Pane::read(&mut bytes).unwrap();
        assert_eq!(
            (pane.is_first, pane.is_last, pane.timing),
            (true, true, timing)
        );
    }
}
