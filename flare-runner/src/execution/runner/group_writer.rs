//! Writes groups as `KV<K, Iterable<V>>`, paging the values of those that are large.

use flare_coders::wire::{put_bytes, put_varint};
use flare_coders::{Coder, Row};
use flare_graph::NodeId;
use flare_store::Commit;

use super::{BlockWriter, Produced};
use crate::execution::context::{Bundle, Context, Span, span};
use crate::execution::error::BundleError;
use crate::execution::paged_values::PagedValues;

/// A key's values beyond this many bytes reach the worker in pages.
const MAX_INLINE_BYTES: usize = 1 << 20;

/// The iterable of unknown length opens with this count, and has it in place of a chunk's size
/// where a token follows.
const UNKNOWN: i32 = -1;

pub struct GroupWriter<'a> {
    context: &'a Context,
    node: NodeId,
    output: BlockWriter<'a>,
    inline_values: Vec<u8>,
    inline_count: u64,
    paging: Option<BlockWriter<'a>>,
    paged: Vec<Span>,
    element: Vec<u8>,
}

impl<'a> GroupWriter<'a> {
    pub fn new(context: &'a Context, bundle: &Bundle) -> Self {
        Self {
            context,
            node: NodeId(bundle.stage.0),
            output: BlockWriter::new(&context.job.store, context.output(bundle)),
            inline_values: Vec::new(),
            inline_count: 0,
            paging: None,
            paged: Vec::new(),
            element: Vec::new(),
        }
    }

    pub fn push_value(&mut self, value: &[u8]) -> Result<(), BundleError> {
        if self.inline_values.len() >= MAX_INLINE_BYTES
            && let Some(collection) = self.context.collections.auxiliary(self.node)
        {
            let start = || BlockWriter::new(&self.context.job.store, collection);
            return self
                .paging
                .get_or_insert_with(start)
                .push(Row::global(&[], value));
        }
        self.inline_values.extend_from_slice(value);
        self.inline_count += 1;
        Ok(())
    }

    /// Adds `count` values that lie end to end.
    pub fn push_values(
        &mut self,
        mut values: &[u8],
        count: u64,
        coder: &Coder,
    ) -> Result<(), BundleError> {
        if values.len() < MAX_INLINE_BYTES {
            self.inline_values.extend_from_slice(values);
            self.inline_count += count;
            return Ok(());
        }
        for _ in 0..count {
            let (value, rest) = values.split_at(coder.encoded_len(values)?);
            self.push_value(value)?;
            values = rest;
        }
        Ok(())
    }

    /// Writes `group`, with the values pushed since the last one in place of its own.
    pub fn close(&mut self, group: Row) -> Result<(), BundleError> {
        let token = self
            .paging
            .take()
            .map(|paged| self.commit_paged(paged))
            .transpose()?;
        let element = &mut self.element;
        element.clear();
        if let Some(token) = token {
            element.extend_from_slice(&UNKNOWN.to_be_bytes());
            put_varint(element, self.inline_count as i64);
            element.extend_from_slice(&self.inline_values);
            put_varint(element, UNKNOWN.into());
            put_bytes(element, &token.encode());
        } else {
            element.extend_from_slice(&(self.inline_count as i32).to_be_bytes());
            element.extend_from_slice(&self.inline_values);
        }
        self.inline_values.clear();
        self.inline_count = 0;
        self.output.push(Row {
            value: element,
            ..group
        })
    }

    pub fn finish(self) -> Result<Produced, BundleError> {
        Ok(Produced {
            paged: self.paged,
            ..self.output.finish()?.into()
        })
    }

    /// Committed ahead of the bundle, since the token needs their row numbers. Nothing can reach
    /// them until the element that holds the token is committed too.
    fn commit_paged(&mut self, values: BlockWriter) -> Result<PagedValues, BundleError> {
        let job = &self.context.job;
        let mut commit = Commit::new(&job.job_id);
        values
            .finish()?
            .into_iter()
            .for_each(|block| commit.append(block));
        let appended = job.store.commit(commit).wait()?;
        let start = appended.first().map_or(0, |first| first.rows.start);
        let end = appended.last().map_or(0, |last| last.rows.end);
        self.paged.extend(appended.into_iter().map(span));
        Ok(PagedValues {
            node: self.node,
            rows: start..end,
        })
    }
}
