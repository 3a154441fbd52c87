//! The token with which a worker asks for the rest of a large key's values.

use std::ops::Range;

use flare_coders::CoderError;
use flare_coders::wire::{put_varint, read_varint};
use flare_graph::NodeId;

/// Rows of a GroupByKey's auxiliary collection.
pub struct PagedValues {
    pub node: NodeId,
    pub rows: Range<u64>,
}

impl PagedValues {
    pub fn encode(&self) -> Vec<u8> {
        let mut token = Vec::new();
        for field in [self.node.0 as u64, self.rows.start, self.rows.end] {
            put_varint(&mut token, field as i64);
        }
        token
    }

    pub fn decode(mut token: &[u8]) -> Result<Self, CoderError> {
        let mut field = || read_varint(&mut token).map(|field| field as u64);
        Ok(Self {
            node: NodeId(field()? as usize),
            rows: field()?..field()?,
        })
    }
}
