//! Side inputs, sorted by window and key so that any part of one is found and paged from disk.

use std::ops::ControlFlow;

use flare_coders::wire::{put_varint, read_varint};
use flare_coders::{Block, Row};
use flare_store::SpilledBlock;

use crate::execution::error::BundleError;
use crate::execution::sort::{Encoded, Order, SortKey, Sorter};

const PAGE_BYTES: usize = 1 << 20;

/// An entry cannot span pages. Refused a larger one, SDKs go back to reading key by key.
const MAX_ENTRY_BYTES: usize = 64 << 20;

/// Part of an answer, and the token for the rest; empty if there is none.
#[derive(Default)]
pub struct Page {
    pub data: Vec<u8>,
    pub next: Vec<u8>,
}

pub struct SideInput {
    order: Order,
    blocks: Vec<SpilledBlock>,
    /// The key and window of each block's last row.
    fences: Vec<(Vec<u8>, Vec<u8>)>,
}

impl SideInput {
    pub(super) fn new(
        sorter: Sorter,
        input: impl Iterator<Item = Result<Block, BundleError>> + Send,
    ) -> Result<Self, BundleError> {
        let blocks = sorter.sort(input)?.blocks;
        let fences = blocks.iter().map(|block| {
            let block = block.load()?;
            let last = block.row(block.len() - 1);
            let key = if sorter.order == Order::Window {
                &[]
            } else {
                last.key
            };
            Ok((key.to_vec(), last.window.to_vec()))
        });
        Ok(Self {
            order: sorter.order,
            fences: fences.collect::<Result<_, BundleError>>()?,
            blocks,
        })
    }

    pub fn elements(&self, window: &[u8], token: &[u8]) -> Result<Page, BundleError> {
        self.page(window, None, token, |row, data| {
            if data.len() >= PAGE_BYTES {
                return ControlFlow::Break(());
            }
            data.extend_from_slice(row.key);
            data.extend_from_slice(row.value);
            ControlFlow::Continue(())
        })
    }

    pub fn values(&self, window: &[u8], key: &[u8], token: &[u8]) -> Result<Page, BundleError> {
        self.page(window, Some(key), token, |row, data| {
            if data.len() >= PAGE_BYTES {
                return ControlFlow::Break(());
            }
            data.extend_from_slice(row.value);
            ControlFlow::Continue(())
        })
    }

    pub fn keys(&self, window: &[u8], token: &[u8]) -> Result<Page, BundleError> {
        let mut last_key = None;
        self.page(window, None, token, |row, data| {
            if last_key.is_none_or(|start| data[start..] != *row.key) {
                if data.len() >= PAGE_BYTES {
                    return ControlFlow::Break(());
                }
                last_key = Some(data.len());
                data.extend_from_slice(row.key);
            }
            ControlFlow::Continue(())
        })
    }

    /// Each key with all of its values, as `KV<K, Iterable<V>>`.
    pub fn entries(&self, window: &[u8], token: &[u8]) -> Result<Page, BundleError> {
        let (mut key, mut count) = (0..0, 0u32);
        let page = self.page(window, None, token, |row, data| {
            if count == 0 || data[key.clone()] != *row.key {
                if data.len() >= PAGE_BYTES {
                    return ControlFlow::Break(());
                }
                (key, count) = (data.len()..data.len() + row.key.len(), 0);
                data.extend_from_slice(row.key);
                data.extend_from_slice(&count.to_be_bytes());
            } else if data.len() > MAX_ENTRY_BYTES {
                return ControlFlow::Break(());
            }
            count += 1;
            data[key.end..][..size_of::<u32>()].copy_from_slice(&count.to_be_bytes());
            data.extend_from_slice(row.value);
            ControlFlow::Continue(())
        })?;
        match page.data.len() > MAX_ENTRY_BYTES {
            true => Err(BundleError::EntryTooLarge),
            false => Ok(page),
        }
    }

    /// Offers `write` the rows of a window, or of one key in it, until it leaves one for later.
    fn page(
        &self,
        window: &[u8],
        key: Option<&[u8]>,
        mut token: &[u8],
        mut write: impl FnMut(Row, &mut Vec<u8>) -> ControlFlow<()>,
    ) -> Result<Page, BundleError> {
        let wanted = match key {
            Some(key) => self.order.key(key, window),
            None => self.order.key(&[], window).first_of_major(),
        };
        let (first_block, mut first_row) = if token.is_empty() {
            (self.seek_block(wanted), None)
        } else {
            let mut field = || read_varint(&mut token).map(|field| field as usize);
            (field()?, Some(field()?))
        };
        let mut page = Page::default();
        for (block_index, block) in self.blocks.iter().enumerate().skip(first_block) {
            let block = block.load()?;
            let start = first_row.replace(0);
            for index in start.unwrap_or_else(|| self.seek_row(&block, wanted))..block.len() {
                let row = block.row(index);
                if Encoded::new(row.window) != Encoded::new(window)
                    || key.is_some_and(|key| key != row.key)
                {
                    return Ok(page);
                }
                if write(row, &mut page.data).is_break() {
                    put_varint(&mut page.next, block_index as i64);
                    put_varint(&mut page.next, index as i64);
                    return Ok(page);
                }
            }
        }
        Ok(page)
    }

    /// The block that has the first row at or after `wanted`.
    fn seek_block(&self, wanted: SortKey) -> usize {
        let fences = &self.fences;
        fences.partition_point(|(key, window)| self.order.key(key, window) < wanted)
    }

    fn seek_row(&self, block: &Block, wanted: SortKey) -> usize {
        let (mut low, mut high) = (0, block.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.order.of(&block.row(middle)) < wanted {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        low
    }
}
