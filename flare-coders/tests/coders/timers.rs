//! Timer records, against bytes written out by hand.

use flare_coders::wire::{NO_FIRING_PANE, TimerRecord, TimerSetting};
use flare_coders::{Coder, CoderError};

const FIRST: &[u8] = b"\x80\0\0\0\0\0\0\x0a\x0a";
const SECOND: &[u8] = b"\x80\0\0\0\0\0\0\x14\x0a";
/// Not cleared, fires at 7, holds at -1, no firing.
const SETTING: &[u8] = b"\0\x80\0\0\0\0\0\0\x07\x7f\xff\xff\xff\xff\xff\xff\xff\x0f";

fn decode(bytes: &[u8]) -> Result<Vec<TimerRecord<'_>>, CoderError> {
    TimerRecord::decode_all(bytes, &Coder::StringUtf8, &Coder::IntervalWindow)
}

fn set_in(window: &[u8]) -> TimerRecord<'_> {
    TimerRecord {
        key: b"\x01k",
        tag: b"\x03tag",
        window,
        set: Some(TimerSetting {
            fire_at: 7,
            hold: -1,
            pane: NO_FIRING_PANE,
        }),
    }
}

#[test]
fn set_and_cleared_timers_round_trip() {
    let cleared = TimerRecord {
        tag: b"\0",
        set: None,
        ..set_in(SECOND)
    };
    let records = [cleared, set_in(FIRST)];
    let mut bytes = Vec::new();
    records.iter().for_each(|record| record.encode(&mut bytes));
    let expected = [
        [b"\x01k\0\0\0\0\x01", SECOND, b"\x01"],
        [b"\x01k\x03tag\0\0\0\x01", FIRST, SETTING],
    ];
    assert_eq!(bytes, expected.concat().concat());
    assert_eq!(decode(&bytes).unwrap(), records);
}

#[test]
fn a_timer_in_two_windows_is_two_records_and_a_partial_one_is_an_error() {
    let bytes = [b"\x01k\x03tag\0\0\0\x02", FIRST, SECOND, SETTING].concat();
    assert_eq!(decode(&bytes).unwrap(), [set_in(FIRST), set_in(SECOND)]);
    for end in 1..bytes.len() {
        assert_eq!(decode(&bytes[..end]), Err(CoderError::Truncated));
    }
}
