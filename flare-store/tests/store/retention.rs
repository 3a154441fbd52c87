//! Retention by size and by age.

use std::time::Duration;

use flare_store::{CollectionState::*, Commit, StoreConfig};

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

fn keeping(retention_bytes: u64) -> Fixture {
    Fixture::with(StoreConfig {
        retention_bytes,
        ..config()
    })
}

#[test]
fn the_oldest_released_collections_go_first_and_their_counts_stay() {
    let mut store = keeping(5 * MIB / 2);
    let ids = create(&store, "job", [true; 4]);
    for id in ids {
        append(&store, "job", id, 0..256, BIG);
    }
    let before = store.collections("job");
    for index in [2, 1, 3] {
        store.release(ids[index]);
        store.settle_now().unwrap();
        store.advance(Duration::from_secs(1));
    }
    assert_eq!(store.files("blocks").len(), 3);
    store.reopen();
    assert_eq!(store.states("job"), [InBlocks, InBlocks, Removed, InBlocks]);
    let removed = &store.collections("job")[2];
    assert_eq!((removed.rows, removed.bytes), (256, before[2].bytes));
    assert!(read_error(&store, ids[2], 0..1).contains("removed by retention"));
}

#[test]
fn a_collection_that_could_never_fit_goes_alone() {
    let store = keeping(2 * MIB);
    finished_job(&store, "small", 256);
    finished_job(&store, "large", 600);
    assert_eq!(store.usage().unwrap().pending_settles, 0);
    store.settle_now().unwrap();
    assert_eq!(store.states("small"), [InBlocks]);
    assert_eq!(store.states("large"), [Removed]);
}

#[test]
fn shared_blocks_count_once() {
    let store = keeping(3 * MIB / 2);
    let [source, linked] = create(&store, "job", [true; 2]);
    append(&store, "job", source, 0..256, BIG);
    link(&store, "job", linked, source, 0..256).unwrap();
    store.finish_job("job").unwrap();
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [InBlocks; 2]);
}

#[test]
fn age_removes_tables_but_never_what_an_unfinished_job_needs() {
    let mut store = Fixture::new();
    let [needed] = create(&store, "unfinished", [false]);
    append(&store, "unfinished", needed, 0..600, BIG);
    finished_job(&store, "old", 520);
    store.advance(6 * DAY);
    store.settle_now().unwrap();
    store.reopen();
    store.settle_now().unwrap();
    assert_eq!(store.states("old"), [Settled]);

    store.advance(DAY);
    store.settle_now().unwrap();
    assert_eq!(store.states("old"), [Removed]);
    assert!(store.files("tables").is_empty());
    check(&store, needed, 0..600, 0..600);
}

#[test]
fn what_is_about_to_expire_does_not_settle() {
    let store = Fixture::new();
    let running = store.activity();
    finished_job(&store, "job", 520);
    store.advance(7 * DAY - DAY / 2);
    drop(running);
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [InBlocks]);
}

#[test]
fn a_collection_whose_table_might_not_fit_keeps_its_blocks() {
    let store = keeping(5 * MIB / 2);
    finished_job(&store, "job", 520);
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [InBlocks]);
}

#[test]
fn zero_keeps_nothing() {
    let mut store = Fixture::new();
    finished_job(&store, "earlier", 0);
    store.config.retention_bytes = 0;
    store.reopen();
    finished_job(&store, "job", 100);
    assert_eq!(store.states("job"), [Removed]);
    store.settle_now().unwrap();
    assert_eq!(store.states("earlier"), [Removed]);
    assert!(store.files("blocks").is_empty());
}

#[test]
fn a_read_under_way_outlives_removal() {
    let store = Fixture::new();
    let [id] = create(&store, "job", [false]);
    append(&store, "job", id, 0..10, TINY);
    append(&store, "job", id, 10..100, BIG);
    let reader = store.read(id, 0..100);
    store.release(id);
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [Removed]);
    assert_eq!(numbers(reader).unwrap(), Vec::from_iter(0..100));
    assert!(store.files("blocks").is_empty());
}

#[test]
fn a_job_is_forgotten_only_once_it_has_finished_and_its_rows_are_gone() {
    let mut store = Fixture::new();
    let jobs = ["job", "job-2", "running"];
    let ids = jobs.map(|job| {
        let [id] = create(&store, job, [true]);
        append(&store, job, id, 0..4, TINY);
        let mut commit = Commit::new(job);
        commit.put("record", vec![1]);
        commit.consume("reader", id, 0..4);
        store.commit(commit).wait().unwrap();
        store.release(id);
        id
    });
    store.finish_job("job").unwrap();
    store.finish_job("job-2").unwrap();
    store.forget_job("job").unwrap();
    check(&store, ids[0], 0..4, 0..4);

    store.advance(8 * DAY);
    store.settle_now().unwrap();
    store.forget_job("job").unwrap();
    store.forget_job("running").unwrap();
    for _ in 0..2 {
        assert_eq!(store.jobs().unwrap(), jobs[1..]);
        for (job, id) in jobs.into_iter().zip(ids) {
            let left = usize::from(job != "job");
            assert_eq!(store.collections(job).len(), left);
            assert_eq!(store.records(job, "").unwrap().len(), left);
            assert_eq!(store.consumed(job, "reader", id).unwrap().len(), left);
        }
        store.reopen();
    }
}
