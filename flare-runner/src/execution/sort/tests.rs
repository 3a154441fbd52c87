//! The external sort against a stable sort in memory.

use flare_coders::BlockBuilder;
use flare_coders::wire::{IntervalWindow, NO_FIRING_PANE};
use flare_store::StoreConfig;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// A row's key, window, timestamp and the length of its value.
pub type Element = (u8, u8, i64, usize);

pub fn config() -> Config {
    Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn window(number: u8) -> Vec<u8> {
    let (start, mut encoded) = (i64::from(number) - 1, Vec::new());
    IntervalWindow { start, end: 10 }.encode(&mut encoded);
    encoded
}

/// No two values are the same.
pub fn blocks(elements: &[Vec<Element>]) -> Vec<Block> {
    let mut serials = 0u32..;
    let block = |elements: &Vec<Element>| {
        let mut builder = BlockBuilder::default();
        for (&(key, number, timestamp, len), serial) in elements.iter().zip(&mut serials) {
            let row = Row {
                key: &[key],
                value: &serial.to_be_bytes().repeat(1 + len / 4),
                timestamp,
                window: &window(number),
                pane: NO_FIRING_PANE,
            };
            builder.push(row).unwrap();
        }
        builder.finish()
    };
    elements.iter().map(block).collect()
}

pub fn with_sorter(order: Order, memory_bytes: u64, test: impl FnOnce(Sorter)) {
    let dir = tempfile::tempdir().unwrap();
    let config = StoreConfig {
        memory_bytes,
        ..StoreConfig::default()
    };
    test(Sorter {
        store: &Store::open(dir.path(), config).unwrap(),
        order,
        stopped: &CancellationToken::new(),
    });
}

fn input() -> impl Strategy<Value = Vec<Vec<Element>>> {
    let len = prop_oneof![30 => 0..8usize, 1 => Just(RUN_BLOCK_BYTES / 2)];
    let element = (0..6u8, 0..3u8, -3..3i64, len);
    prop::collection::vec(prop::collection::vec(element, 0..30), 0..14)
}

proptest! {
    #![proptest_config(config())]

    /// With no memory each block is a run of its own, and runs are merged two at a time.
    #[test]
    fn each_partition_is_a_stable_sort_of_its_rows(
        input in input(),
        order in select(&[Order::Window, Order::WindowThenKey, Order::KeyThenWindowStart, Order::Timestamp]),
        memory in select(&[0, 0, 1 << 20, 1 << 30]),
        partitions in 1..4usize,
    ) {
        let input = blocks(&input);
        let mut sorted: Vec<_> = input.iter().flat_map(Block::rows).collect();
        sorted.sort_by_key(|row| order.of(row));
        with_sorter(order, memory, |sorter| {
            let reserved = sorter.store.memory().reserved();
            let runs = sorter.make_runs(input.iter().cloned().map(Ok), partitions).unwrap();
            assert_eq!(runs.len(), partitions);
            for (partition, runs) in runs.into_iter().enumerate() {
                let is_here = |row: &&Row| order.partition(order.ranks(row), partitions) == partition;
                let mut expected = sorted.iter().filter(is_here);
                let visit = |row: Row| {
                    assert!(expected.next() == Some(&row));
                    Ok(())
                };
                sorter.merge(runs, visit).unwrap();
                assert!(expected.next().is_none());
            }
            assert_eq!(sorter.store.memory().reserved(), reserved);
        });
    }
}

#[test]
fn timestamps_sort_across_zero() {
    let timestamps = [5, i64::MAX, -1, 0, i64::MIN];
    let input = blocks(&timestamps.map(|timestamp| vec![(0, 0, timestamp, 0)]));
    with_sorter(Order::Timestamp, 0, |sorter| {
        let run = sorter.sort(input.into_iter().map(Ok)).unwrap();
        let block = run.blocks[0].load().unwrap();
        let sorted: Vec<_> = block.rows().map(|row| row.timestamp).collect();
        assert_eq!(sorted, [i64::MIN, -1, 0, 5, i64::MAX]);
    });
}
