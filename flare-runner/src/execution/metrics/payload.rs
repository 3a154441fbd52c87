//! The Beam encodings that metric payloads are made of.

use bytes::{Buf, BufMut};
use flare_coders::wire::{put_varint, read_varint};

/// A part of a payload. Reading gives `None` for malformed bytes.
pub trait Field: Sized {
    fn read(bytes: &mut &[u8]) -> Option<Self>;
    fn write(&self, out: &mut Vec<u8>);
}

impl Field for i64 {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        read_varint(bytes).ok()
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_varint(out, *self);
    }
}

impl Field for f64 {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        bytes.try_get_f64().ok()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put_f64(*self);
    }
}

impl Field for String {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let length = usize::try_from(i64::read(bytes)?).ok()?;
        String::from_utf8(bytes.split_off(..length)?.to_vec()).ok()
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_varint(out, self.len() as i64);
        out.put_slice(self.as_bytes());
    }
}

/// Reads an iterable: a count and its items, or -1 and then counted runs up to an empty one.
pub fn read_items<T: Field>(bytes: &mut &[u8]) -> Option<Vec<T>> {
    let count = bytes.try_get_i32().ok()?;
    if count >= 0 {
        return (0..count).map(|_| T::read(bytes)).collect();
    }
    let mut items = Vec::new();
    loop {
        match u64::try_from(i64::read(bytes)?).ok()? {
            0 => return Some(items),
            run => (0..run).try_for_each(|_| T::read(bytes).map(|item| items.push(item)))?,
        }
    }
}

pub fn write_items<'a, T: Field + 'a>(
    items: impl ExactSizeIterator<Item = &'a T>,
    out: &mut Vec<u8>,
) {
    out.put_i32(items.len() as i32);
    items.for_each(|item| item.write(out));
}
