//! Building, slicing and storing blocks.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int32Array, Int64Array, RecordBatch, RunArray};
use arrow::ipc::{reader::StreamReader, writer::StreamWriter};
use flare_coders::wire::NO_FIRING_PANE;
use flare_coders::{BLOCK_BYTES, BLOCK_ROWS, Block, BlockBuilder, MAX_TIMESTAMP, Row};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::seeded;

const EMPTY: Row = Row {
    key: b"",
    value: b"",
    timestamp: 0,
    window: b"",
    pane: NO_FIRING_PANE,
};

fn build<'a>(rows: impl IntoIterator<Item = Row<'a>>) -> Block {
    let mut builder = BlockBuilder::default();
    rows.into_iter().for_each(|row| builder.push(row).unwrap());
    let size = builder.byte_size();
    let block = builder.finish();
    assert_eq!(
        (block.byte_size(), builder.len(), builder.byte_size()),
        (size, 0, 0)
    );
    block
}

fn through_ipc(batch: &RecordBatch) -> RecordBatch {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    writer.write(batch).unwrap();
    let bytes = writer.into_inner().unwrap();
    StreamReader::try_new(&bytes[..], None)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
}

fn rows() -> impl Strategy<Value = Vec<Row<'static>>> {
    let bytes = || select(vec![&b""[..], b"a", b"a", b"a", b"ab"]);
    let row = (
        bytes(),
        bytes(),
        select(vec![-1, 7, 7, 7]),
        bytes(),
        bytes(),
    );
    vec(
        row.prop_map(|(key, value, timestamp, window, pane)| Row {
            key,
            value,
            timestamp,
            window,
            pane,
        }),
        0..30,
    )
}

fn check(block: &Block, expected: &[Row]) {
    assert_eq!(block.rows().collect::<Vec<_>>(), expected);
    assert!(
        (0..block.len())
            .map(|index| block.row(index))
            .eq(expected.iter().copied())
    );
    let earliest = expected.iter().map(|row| row.timestamp).min();
    assert_eq!(block.min_timestamp(), earliest.unwrap_or(MAX_TIMESTAMP));
    assert_eq!(
        block.byte_size(),
        build(expected.iter().copied()).byte_size()
    );
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn slices_of_slices_hold_their_rows_and_survive_ipc(rows in rows(), cuts: [[Index; 2]; 2]) {
        let (mut block, mut expected) = (build(rows.iter().copied()), &rows[..]);
        check(&block, expected);
        for cut in cuts {
            let [a, b] = cut.map(|index| index.index(expected.len() + 1));
            let range = a.min(b)..a.max(b);
            let sliced_batch = block.to_record_batch().slice(range.start, range.len());
            (block, expected) = (block.slice(range.clone()), &expected[range]);
            check(&block, expected);
            check(&Block::from_record_batch(sliced_batch)?, expected);
            check(&Block::from_record_batch(through_ipc(&block.to_record_batch()))?, expected);
        }
    }
}

#[test]
fn a_block_is_full_by_rows_or_by_bytes() {
    let rows_until_full = |row| {
        let mut builder = BlockBuilder::default();
        while !builder.is_full() {
            builder.push(row).unwrap();
        }
        builder.finish().rows().count()
    };
    assert_eq!(rows_until_full(EMPTY), BLOCK_ROWS);
    assert_eq!(
        rows_until_full(Row {
            value: &[0; BLOCK_BYTES / 4],
            ..EMPTY
        }),
        4
    );
}

#[test]
fn byte_size_is_the_memory_held_and_constant_columns_add_nothing() {
    let block = build(
        [Row {
            key: b"key",
            value: b"value",
            ..EMPTY
        }; 1025],
    );
    let batch = block.to_record_batch();
    let held: usize = batch
        .columns()
        .iter()
        .map(|column| column.get_buffer_memory_size())
        .sum();
    assert!(held.abs_diff(block.byte_size()) < 256, "{held}");
    assert!(block.byte_size() < 1025 * 16 + 64);
}

#[test]
fn other_record_batches_are_refused() {
    let batch = build([EMPTY; 2]).to_record_batch();
    let refused = |index: usize, array: ArrayRef| {
        let mut columns = batch.columns().to_vec();
        columns[index] = array;
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        Block::from_record_batch(RecordBatch::try_from_iter(names.zip(columns)).unwrap()).is_err()
    };
    let null_run = RunArray::try_new(&Int32Array::from(vec![2]), &Int64Array::from(vec![None]));
    assert!(!refused(0, batch.column(1).clone()));
    assert!(refused(0, batch.column(2).clone()));
    assert!(refused(1, Arc::new(BinaryArray::new_null(2))));
    assert!(refused(2, Arc::new(Int64Array::from(vec![0, 0]))));
    assert!(refused(2, Arc::new(null_run.unwrap())));
    assert!(refused(3, batch.column(2).clone()));
    assert!(Block::from_record_batch(batch.project(&[0, 1, 2, 3]).unwrap()).is_err());
    assert!(Block::from_record_batch(batch.project(&[1, 0, 2, 3, 4]).unwrap()).is_err());
}
