//! Cuts the bytes of a data port into blocks.

use std::mem::take;

use crate::error::{CoderError, Result};
use crate::framing::Header;
use crate::wire::read_iterable;
use crate::{Block, BlockBuilder, Coder, ElementCoder, MAX_ELEMENT_BYTES, Row};

/// Turns a stream of windowed values, in chunks of any size, into rows: one for each window of
/// each element. After an error it is of no further use.
#[derive(Debug)]
pub struct Scanner {
    coder: ElementCoder,
    builder: BlockBuilder,
    /// The encoded header of the builder's last row, or nothing if its element had other windows.
    last_header: Vec<u8>,
    /// Bytes not scanned yet. They start with an element that was incomplete when last tried.
    pending: Vec<u8>,
    /// How long `pending` must grow before that element is tried again.
    retry_at: usize,
}

impl Scanner {
    pub fn new(coder: ElementCoder) -> Self {
        Self {
            coder,
            builder: BlockBuilder::default(),
            last_header: Vec::new(),
            pending: Vec::new(),
            retry_at: 0,
        }
    }

    /// Scans the next chunk, and appends the blocks that it fills to `full`.
    pub fn push(&mut self, chunk: &[u8], full: &mut Vec<Block>) -> Result<()> {
        if self.pending.is_empty() {
            let rest = self.scan(chunk, Some(full))?;
            self.pending.extend_from_slice(rest);
        } else {
            self.pending.extend_from_slice(chunk);
            if self.pending.len() < self.retry_at {
                return Ok(());
            }
            let pending = take(&mut self.pending);
            let rest = self.scan(&pending, Some(full))?;
            let stuck = rest.len() == pending.len();
            self.pending = if stuck { pending } else { rest.to_vec() };
        }
        if self.pending.len() > MAX_ELEMENT_BYTES {
            return Err(CoderError::TooLarge);
        }
        // Waiting for growth by a fixed ratio keeps the total work on a huge element linear.
        self.retry_at = self.pending.len() + self.pending.len() / 4;
        Ok(())
    }

    /// Ends the stream, and returns the rows that are not in a full block yet.
    pub fn finish(mut self) -> Result<Option<Block>> {
        let pending = take(&mut self.pending);
        if !self.scan(&pending, None)?.is_empty() {
            return Err(CoderError::Truncated);
        }
        Ok((!self.builder.is_empty()).then(|| self.builder.finish()))
    }

    /// Scans whole elements and returns the bytes after them. Blocks are cut only into `full`.
    fn scan<'a>(
        &mut self,
        mut input: &'a [u8],
        mut full: Option<&mut Vec<Block>>,
    ) -> Result<&'a [u8]> {
        while !input.is_empty() {
            match self.scan_element(input, &mut full) {
                Ok(rest) => input = rest,
                Err(CoderError::Truncated) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(input)
    }

    /// Adds no row unless the element is complete.
    #[inline]
    fn scan_element<'a>(
        &mut self,
        mut input: &'a [u8],
        full: &mut Option<&mut Vec<Block>>,
    ) -> Result<&'a [u8]> {
        let Self { coder, builder, .. } = self;
        if !builder.is_empty()
            && !self.last_header.is_empty()
            && let Some(mut input) = input.strip_prefix(self.last_header.as_slice())
        {
            let (key, value) = read_element(&coder.value, &mut input)?;
            builder.push_like_previous(key, value)?;
            cut_if_full(builder, full);
            return Ok(input);
        }

        let header = Header::read(&coder.window, &mut input)?;
        let (key, value) = read_element(&coder.value, &mut input)?;
        let row_size = key.len() + value.len() + header.pane.len();
        if row_size.saturating_mul(header.window_count) > MAX_ELEMENT_BYTES {
            return Err(CoderError::TooLarge);
        }
        read_iterable(&mut { header.windows }, |windows| {
            builder.push(Row {
                key,
                value,
                timestamp: header.timestamp,
                window: coder.window.read(windows)?,
                pane: header.pane,
            })?;
            cut_if_full(builder, full);
            Ok(())
        })?;
        self.last_header.clear();
        if header.window_count == 1 {
            self.last_header.extend_from_slice(header.bytes);
        }
        Ok(input)
    }
}

#[inline]
fn read_element<'a>(coder: &Coder, input: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    match coder {
        Coder::Kv(key, value) => Ok((key.read(input)?, value.read(input)?)),
        _ => Ok((&[], coder.read(input)?)),
    }
}

#[inline]
fn cut_if_full(builder: &mut BlockBuilder, full: &mut Option<&mut Vec<Block>>) {
    if builder.is_full()
        && let Some(full) = full
    {
        full.push(builder.finish());
    }
}
