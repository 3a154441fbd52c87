//! Stages the rows that a runner node puts out, a block at a time.

use flare_coders::{BlockBuilder, Row};
use flare_store::{CollectionId, StagedBlock, Store};

use crate::execution::error::BundleError;

pub struct BlockWriter<'a> {
    store: &'a Store,
    collection: CollectionId,
    builder: BlockBuilder,
    staged: Vec<StagedBlock>,
}

impl<'a> BlockWriter<'a> {
    pub fn new(store: &'a Store, collection: CollectionId) -> Self {
        Self {
            store,
            collection,
            builder: BlockBuilder::default(),
            staged: Vec::new(),
        }
    }

    pub fn push(&mut self, row: Row) -> Result<(), BundleError> {
        if self.builder.is_full() {
            self.flush()?;
        }
        Ok(self.builder.push(row)?)
    }

    pub fn finish(mut self) -> Result<Vec<StagedBlock>, BundleError> {
        self.flush()?;
        Ok(self.staged)
    }

    fn flush(&mut self) -> Result<(), BundleError> {
        if !self.builder.is_empty() {
            let block = self.builder.finish();
            self.staged.push(self.store.stage(self.collection, block)?);
        }
        Ok(())
    }
}
