//! Collections that drop their oldest rows while they grow.

use flare_store::{CollectionId, CollectionState, Commit, Store, StoreConfig};

use crate::support::*;

fn with_budget(retention_bytes: u64) -> Fixture {
    Fixture::with(StoreConfig {
        retention_bytes,
        ..config()
    })
}

fn trim(store: &Store, id: CollectionId, before_row: u64) {
    store.trim(id, before_row);
    store.settle_now().unwrap();
}

/// The first row and the number of rows of each collection of the job.
fn spans(store: &Store) -> Vec<(u64, u64)> {
    let collections = store.collections("job").into_iter();
    collections.map(|it| (it.first_row, it.rows)).collect()
}

#[test]
fn unkept_rows_go_at_once_and_the_rest_keep_their_numbers_through_a_restart() {
    let mut store = Fixture::new();
    let [id, linked] = create(&store, "job", [false, false]);
    append(&store, "job", id, 0..600, TINY);
    link(&store, "job", linked, id, 200..300).unwrap();
    let bytes = store.collections("job")[0].bytes;
    let begun = store.read(id, 0..600);
    trim(&store, id, 550);
    trim(&store, id, 10);
    assert_eq!(numbers(begun).unwrap(), Vec::from_iter(0..600));
    for _ in 0..2 {
        assert_eq!(spans(&store), [(512, 600), (0, 100)]);
        assert_eq!(store.collections("job")[0].bytes, bytes);
        check(&store, id, 512..600, 512..600);
        check(&store, linked, 0..100, 200..300);
        assert!(read_error(&store, id, 511..600).contains("before row 512 were removed"));
        assert!(link(&store, "job", linked, id, 0..1).is_err());
        store.reopen();
    }

    trim(&store, id, u64::MAX);
    store.reopen();
    assert_eq!(append(&store, "job", id, 600..610, TINY)[0].rows, 600..610);
    check(&store, id, 600..610, 600..610);
}

#[test]
fn tiny_blocks_and_consumed_ranges_do_not_add_up() {
    let store = Fixture::new();
    let [id] = create(&store, "job", [true]);
    for row in 0..2500 {
        let mut commit = Commit::new("job");
        commit.append(store.stage(id, block(row..row + 1, TINY)).unwrap());
        commit.consume("reader", id, row..row + row % 2);
        drop(store.commit(commit));
        store.trim(id, row);
    }
    store.settle_now().unwrap();
    let (first_row, _) = spans(&store)[0];
    assert!((450..520).contains(&first_row), "{first_row}");
    check(&store, id, first_row..2500, first_row..2500);
    assert_eq!(
        store.consumed("job", "reader", id).unwrap(),
        [0..2498, 2499..2500]
    );
}

#[test]
fn a_busy_collection_keeps_its_newest_part_and_settles_from_there() {
    let mut store = with_budget(24 * MIB);
    let _running = store.activity();
    finished_job(&store, "old", 16 * 256);
    let [quiet, busy] = create(&store, "job", [true, true]);
    append(&store, "job", quiet, 0..256, BIG);
    trim(&store, quiet, 256);
    assert_eq!(store.states("old"), [CollectionState::InBlocks]);
    let rows = 40 * 256;
    for start in (0..rows).step_by(256) {
        append(&store, "job", busy, start..start + 256, BIG);
        trim(&store, busy, start + 256);
    }
    let kept = [(0, 256), (rows - 10 * 256, rows)];
    assert_eq!(spans(&store), kept);
    assert_eq!(store.states("old"), [CollectionState::Removed]);
    assert!(store.usage().unwrap().block_bytes < 20 * MIB);

    store.finish_job("job").unwrap();
    store.config.retention_bytes *= 4;
    store.reopen();
    store.settle_now().unwrap();
    for _ in 0..2 {
        assert_eq!(store.states("job")[1], CollectionState::Settled);
        assert_eq!(spans(&store), kept);
        check(&store, busy, kept[1].0..rows, kept[1].0..rows);
        store.reopen();
    }
}

#[test]
fn a_file_goes_once_every_collection_that_links_to_it_is_trimmed() {
    let store = with_budget(0);
    let [from, to] = create(&store, "job", [true, true]);
    append(&store, "job", from, 0..256, BIG);
    link(&store, "job", to, from, 0..256).unwrap();
    trim(&store, from, 256);
    check(&store, to, 0..256, 0..256);
    trim(&store, to, 256);
    assert!(store.files("blocks").is_empty());
    append(&store, "job", from, 256..512, BIG);
    check(&store, from, 256..512, 256..512);
}
