//! Timers as they cross the data plane.

use crate::Coder;
use crate::error::Result;
use crate::framing::read_timer;
use crate::wire::{put_timestamp, read_iterable, read_timestamp};

/// One timer in one window: set or cleared by a worker, or fired by the runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerRecord<'a> {
    pub key: &'a [u8],
    /// The dynamic tag as it is encoded, after its length. An empty tag is `[0]`.
    pub tag: &'a [u8],
    pub window: &'a [u8],
    /// `None` clears the timer.
    pub set: Option<TimerSetting<'a>>,
}

/// When a timer fires, and what it hands to its callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerSetting<'a> {
    pub fire_at: i64,
    /// The timestamp of the timer's output, which holds the watermark until it fires.
    pub hold: i64,
    pub pane: &'a [u8],
}

impl<'a> TimerRecord<'a> {
    /// Appends the timer's encoding.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.tag);
        out.extend_from_slice(&1_i32.to_be_bytes());
        out.extend_from_slice(self.window);
        out.push(self.set.is_none().into());
        if let Some(set) = self.set {
            put_timestamp(out, set.fire_at);
            put_timestamp(out, set.hold);
            out.extend_from_slice(set.pane);
        }
    }

    /// Decodes whole timers, in order, into one record for each of their windows.
    pub fn decode_all(mut bytes: &'a [u8], key: &Coder, window: &Coder) -> Result<Vec<Self>> {
        let mut records = Vec::new();
        while !bytes.is_empty() {
            let parts = read_timer(key, window, &mut bytes)?;
            let set = match parts {
                [.., Some(mut fire_at), Some(mut hold), Some(pane)] => Some(TimerSetting {
                    fire_at: read_timestamp(&mut fire_at)?,
                    hold: read_timestamp(&mut hold)?,
                    pane,
                }),
                _ => None,
            };
            let [key, tag, mut windows, ..] = parts.map(Option::unwrap_or_default);
            read_iterable(&mut windows, |windows| {
                let window = window.read(windows)?;
                records.push(Self {
                    key,
                    tag,
                    window,
                    set,
                });
                Ok(())
            })?;
        }
        Ok(records)
    }
}
