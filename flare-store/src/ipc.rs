//! A block as a checksummed Arrow IPC stream of one batch.

use std::mem;

use arrow::{
    array::RecordBatch,
    buffer::Buffer,
    error::ArrowError,
    ipc::{
        MetadataVersion,
        reader::StreamDecoder,
        writer::{
            CompressionContext, DictionaryTracker, IpcDataGenerator, IpcWriteOptions, write_message,
        },
    },
};
use flare_coders::Block;
use xxhash_rust::xxh3::Xxh3;

/// The stream in two pieces, which spares the body a second copy on its way to a file.
pub(crate) struct Encoded {
    pub head: Vec<u8>,
    pub body: Vec<u8>,
}

impl Encoded {
    pub fn len(&self) -> u64 {
        (self.head.len() + self.body.len()) as u64
    }

    pub fn checksum(&self) -> u64 {
        let mut hasher = Xxh3::new();
        hasher.update(&self.head);
        hasher.update(&self.body);
        hasher.digest()
    }
}

pub(crate) fn encode(batch: &RecordBatch) -> Result<Encoded, ArrowError> {
    // Allocations are 8-byte aligned, so a stream read into one is decoded in place.
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let generator = IpcDataGenerator::default();
    let mut dictionaries = DictionaryTracker::new(false);
    let schema = generator.schema_to_bytes_with_dictionary_tracker(
        batch.schema_ref(),
        &mut dictionaries,
        &options,
    );
    let mut compression = CompressionContext::default();
    let (_, mut rows) = generator.encode(batch, &mut dictionaries, &options, &mut compression)?;
    let body = mem::take(&mut rows.arrow_data);
    let mut head = Vec::new();
    write_message(&mut head, schema, &options)?;
    write_message(&mut head, rows, &options)?;
    Ok(Encoded { head, body })
}

pub(crate) fn decode(stream: Vec<u8>) -> Result<Block, ArrowError> {
    let batch = StreamDecoder::new()
        .decode(&mut Buffer::from_vec(stream))?
        .ok_or_else(|| ArrowError::IpcError("the stream holds no batch".into()))?;
    Block::from_record_batch(batch).map_err(|error| ArrowError::ExternalError(error.into()))
}
