//! Settling into Tonbo, and the situations in which Tonbo alone would lose rows.

use std::{
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, SystemTime},
};

use flare_coders::{BlockBuilder, Row};
use flare_store::{CollectionState::*, Commit, Store};

use crate::support::*;

#[test]
fn a_finished_job_settles_and_reopens() {
    let mut store = Fixture::new();
    let [large, small] = create(&store, "job", [true; 2]);
    append(&store, "job", large, 0..3000, TINY);
    append(&store, "job", large, 3000..4200, BIG);
    append(&store, "job", small, 0..100, TINY);
    store.release(large);
    store.settle_now().unwrap();
    assert_eq!(
        store.states("job"),
        [InBlocks; 2],
        "the job is not finished"
    );

    let running = store.activity();
    store.finish_job("job").unwrap();
    store.settle_now().unwrap();
    assert_eq!(store.usage().unwrap().pending_settles, 1);
    let mut wanted = store.collections("job");
    drop(running);
    store.settle_now().unwrap();
    let usage = store.usage().unwrap();
    assert_eq!((usage.pending_settles, usage.block_bytes), (0, 0));
    assert!(usage.table_bytes > 0);

    store.reopen();
    wanted[0].state = Settled;
    assert_eq!(store.collections("job"), wanted);
    check(&store, large, 0..4200, 0..4200);
    check(&store, large, 3400..3700, 3400..3700);
    check(&store, small, 0..100, 0..100);
}

#[test]
fn links_hold_whichever_end_settles() {
    let mut store = Fixture::new();
    let [source, copy] = create(&store, "done", [true; 2]);
    let [linked] = create(&store, "running", [true]);
    append(&store, "done", source, 0..700, BIG);
    link(&store, "done", copy, source, 100..700).unwrap();
    link(&store, "running", linked, source, 10..20).unwrap();
    store.finish_job("done").unwrap();
    store.settle_now().unwrap();
    assert_eq!(store.states("done"), [Settled; 2]);
    link(&store, "running", linked, copy, 500..550).unwrap();

    store.config.retention_bytes = 0;
    store.reopen();
    store.settle_now().unwrap();
    assert_eq!(store.states("done"), [Removed; 2]);
    check(&store, linked, 0..60, (10..20).chain(600..650));
}

/// Tonbo loses rows when a flush overlaps an ingest, and misses some when a scan races a flush.
#[test]
fn readers_see_every_row_while_many_batches_settle() {
    let store = Fixture::new();
    let running = store.activity();
    let id = finished_job(&store, "job", 4000);
    let early = store.read(id, 0..4000);
    thread::scope(|scope| {
        drop(running);
        let settling = scope.spawn(|| store.settle_now().unwrap());
        for start in (0..4000).step_by(500) {
            check(&store, id, start..start + 500, start..start + 500);
        }
        settling.join().unwrap();
    });
    assert_eq!(store.states("job"), [Settled]);
    assert_eq!(
        store.files(store.files("tables")[0].join("sst/L0")).len(),
        9
    );
    assert_eq!(numbers(early).unwrap(), Vec::from_iter(0..4000));
    assert!(store.files("blocks").is_empty());
    check(&store, id, 0..4000, 0..4000);
}

/// Tonbo can keep much of a table in its log as well, and hides even flushed rows without it.
#[test]
fn tonbos_log_stays_small_and_settled_rows_do_not_need_it() {
    let mut store = Fixture::new();
    let id = finished_job(&store, "job", 1200);
    store.settle_now().unwrap();
    let log = store.files("tables")[0].join("wal");
    let sizes = store
        .files(&log)
        .into_iter()
        .map(|file| file.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 16 << 10, "the log keeps a batch");
    fs::remove_dir_all(log).unwrap();
    store.reopen();
    check(&store, id, 0..1200, 0..1200);
}

/// Tonbo seals without counting value bytes, and never flushes more than 2 GiB.
#[test]
fn batches_are_bounded_by_the_bytes_that_tonbo_sees() {
    let store = Fixture::new();
    let [wide, huge] = create(&store, "job", [true; 2]);
    let mut commit = Commit::new("job");
    let mut stage = |id, rows, value: &[u8], window: &[u8]| {
        let mut builder = BlockBuilder::default();
        let row = Row {
            key: &[],
            value,
            timestamp: 0,
            window,
            pane: &[],
        };
        (0..rows).for_each(|_| builder.push(row).unwrap());
        commit.append(store.stage(id, builder.finish()).unwrap());
    };
    // The window is stored once in the block, and once a row in the table.
    stage(wide, 3, &[], &vec![1; 2 * MIB as usize]);
    stage(huge, 1, &vec![2; 65 * MIB as usize], &[]);
    store.commit(commit).wait().unwrap();
    store.finish_job("job").unwrap();
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [Settled, InBlocks]);
    let blocks = store.read(wide, 0..3).map(|block| block.unwrap().len());
    assert!(blocks.eq([1, 1, 1]));
}

/// Runs `interrupt` while a settle is held after its first batch, which is when it next reads the clock.
fn interrupt_a_settle<T>(interrupt: impl FnOnce(&Store) -> T) -> (Fixture, T) {
    let mut fixture = Fixture::new();
    fixture.close();
    let tables = fixture.dir.path().join("tables");
    let (report, held) = mpsc::channel();
    let (resume, resumed) = mpsc::channel::<()>();
    let (resumed, reported) = (Mutex::new(resumed), AtomicBool::new(false));
    let clock = move || {
        let mut tables = fs::read_dir(&tables).into_iter().flatten().flatten();
        let has_sst = tables.any(|table| table.path().join("sst/L0").exists());
        if has_sst && !reported.swap(true, Ordering::Relaxed) {
            report.send(()).unwrap();
            let _ = resumed.lock().unwrap().recv();
        }
        SystemTime::UNIX_EPOCH
    };
    fixture.store = Store::open_with_clock(fixture.dir.path(), config(), Arc::new(clock)).unwrap();
    finished_job(&fixture, "job", 1100);
    held.recv_timeout(Duration::from_secs(300))
        .expect("no settle began");
    let result = interrupt(&fixture);
    drop(resume);
    (fixture, result)
}

#[test]
fn settling_yields_to_a_job_and_is_redone() {
    let (store, running) = interrupt_a_settle(Store::activity);
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [InBlocks]);
    assert!(store.files("tables").is_empty());
    drop(running);
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [Settled]);
}

#[test]
fn closing_does_not_wait_for_settling() {
    let (mut store, ()) = interrupt_a_settle(Store::close);
    store.reopen();
    store.settle_now().unwrap();
    assert_eq!(store.states("job"), [Settled]);
    check(&store, store.collections("job")[0].id, 0..1100, 0..1100);
}
