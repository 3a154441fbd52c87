//! Commits: order, atomicity, links, and what is left of blocks that no commit named.

use std::{mem, thread};

use flare_store::{CollectionState::*, Commit, StoreError};

use crate::support::*;

#[test]
fn a_commit_survives_reopening_whole() {
    let mut store = Fixture::new();
    let [a, b] = create(&store, "job", [true, false]);
    let mut commit = Commit::new("job");
    commit.append(store.stage(a, block(30..40, TINY)).unwrap());
    commit.append(store.stage(b, block(0..100, BIG)).unwrap());
    commit.append(store.stage(a, block(0..0, BIG)).unwrap());
    commit.append(store.stage(a, block(0..90, BIG).slice(40..90)).unwrap());
    for rows in [7..9, 0..3, 3..5] {
        commit.consume("reader", a, rows);
    }
    for key in ["metrics/b", "metrics/a", "plan"] {
        commit.put(key, key.into());
    }
    let appended = store.commit(commit).wait().unwrap();
    let rows = appended.iter().map(|it| (it.collection, it.rows.clone()));
    assert!(rows.eq([(a, 0..10), (b, 0..100), (a, 10..10), (a, 10..60)]));
    assert_eq!(appended[0].min_timestamp, 5);

    let before = store.collections("job");
    assert_eq!((before[0].rows, before[1].rows), (60, 100));
    assert_eq!(before[1].bytes, appended[1].bytes);
    store.reopen();
    assert_eq!(store.collections("job"), before);
    assert_eq!(store.jobs().unwrap(), ["job"]);
    check(&store, a, 0..60, 30..90);
    check(&store, a, 8..12, 38..42);
    check(&store, b, 0..100, 0..100);
    assert_eq!(store.consumed("job", "reader", a).unwrap(), [0..5, 7..9]);
    assert_eq!(store.consumed("job", "other", a).unwrap(), []);
    let metrics = ["metrics/a", "metrics/b"].map(|key| (key.to_owned(), key.into()));
    assert_eq!(store.records("job", "metrics/").unwrap(), metrics);
    assert_eq!(store.record("job", "plan").unwrap().unwrap(), b"plan");
    assert_eq!(store.record("jo", "bplan").unwrap(), None);
}

#[test]
fn commits_apply_in_call_order_even_when_nobody_waits() {
    let mut store = Fixture::new();
    let [a, b] = create(&store, "job", [false, true]);
    for number in 0..300 {
        let mut commit = Commit::new("job");
        commit.append(store.stage(a, block(number..number + 1, TINY)).unwrap());
        commit.put("last", number.to_be_bytes().into());
        commit.consume("reader", b, number..number + 1);
        drop(store.commit(commit));
    }
    let mut commit = Commit::new("job");
    commit.link(b, a, 0..300);
    drop(store.commit(commit));
    store.release(a);
    store.reopen();

    check(&store, b, 0..300, 0..300);
    let last = store.record("job", "last").unwrap().unwrap();
    assert_eq!(last, 299_u64.to_be_bytes());
    assert_eq!(store.consumed("job", "reader", b).unwrap(), vec![0..300; 1]);
    assert_eq!(store.states("job"), [Removed, InBlocks]);
    assert!(
        store.files("blocks").is_empty(),
        "small blocks need no file"
    );
}

#[test]
fn writers_on_many_threads_get_their_own_rows() {
    let mut store = Fixture::new();
    let [id] = create(&store, "job", [true]);
    let write = |first: u64| {
        let starts = (first..first + 100).step_by(20);
        let commit = |start| (start, append(&store, "job", id, start..start + 20, BIG));
        starts.map(commit).collect::<Vec<_>>()
    };
    let commits = thread::scope(|scope| {
        let threads = [0, 100, 200, 300].map(|first| scope.spawn(move || write(first)));
        threads.map(|thread| thread.join().unwrap())
    });
    store.reopen();
    for (start, appended) in commits.concat() {
        check(&store, id, appended[0].rows.clone(), start..start + 20);
    }
}

#[test]
fn a_refused_commit_changes_nothing() {
    let mut store = Fixture::new();
    let [a, b, released] = create(&store, "job", [true; 3]);
    append(&store, "job", b, 0..5, TINY);
    store.release(released);
    type Fault<'a> = &'a dyn Fn(&mut Commit);
    let faults: [(Fault, &str); 3] = [
        (&|commit| commit.link(a, b, 0..6), "has 5 rows"),
        (&|commit| commit.link(released, b, 0..5), "was released"),
        (
            &|commit| commit.put(&"k".repeat(70_000), vec![]),
            "too long",
        ),
    ];
    for (fault, message) in faults {
        let mut commit = Commit::new("job");
        commit.append(store.stage(a, block(0..100, BIG)).unwrap());
        commit.put("key", vec![1]);
        commit.consume("reader", b, 0..5);
        fault(&mut commit);
        let error = store.commit(commit).wait().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert!(store.files("blocks").is_empty());
    append(&store, "job", a, 7..9, TINY);
    store.reopen();
    assert_eq!(store.collections("job")[0].rows, 2);
    check(&store, a, 0..2, 7..9);
    assert_eq!(store.record("job", "key").unwrap(), None);
    assert_eq!(store.consumed("job", "reader", b).unwrap(), []);
}

#[test]
fn an_uncommitted_block_leaves_no_trace() {
    let mut store = Fixture::new();
    let [a, b] = create(&store, "job", [true; 2]);
    let reserved = store.memory().reserved();
    let staged = [TINY, BIG].map(|size| store.stage(a, block(0..256, size)).unwrap());
    assert!(read_error(&store, a, 0..1).contains("has 0 rows"));
    drop(staged);
    assert!(store.files("blocks").is_empty());
    assert_eq!(store.memory().reserved(), reserved);
    assert_eq!(store.memory().cached(), 0);

    // Forgetting stands in for a crash, after which no destructor has run.
    let dropped = store.stage(a, block(0..512, BIG)).unwrap();
    mem::forget(store.stage(a, block(0..512, BIG)).unwrap());
    append(&store, "job", a, 0..128, BIG);
    mem::forget(store.stage(a, block(0..512, BIG)).unwrap());
    mem::forget(store.stage(b, block(0..512, BIG)).unwrap());
    mem::forget(store.spill(block(0..512, BIG)).unwrap());
    drop(dropped);
    let before = store.usage().unwrap();
    store.reopen();
    assert_eq!(store.files("blocks").len(), 1);
    assert!(store.files("spill").is_empty());
    check(&store, a, 0..128, 0..128);
    if cfg!(target_os = "linux") {
        assert_eq!(before.block_bytes / MIB, 6);
        assert!(store.usage().unwrap().block_bytes < MIB);
    }
}

#[test]
fn linked_rows_outlive_their_source() {
    let mut store = Fixture::new();
    let [source, linked] = create(&store, "job", [false; 2]);
    append(&store, "job", source, 0..10, TINY);
    append(&store, "job", source, 10..400, BIG);
    let size = store.usage().unwrap().block_bytes;
    link(&store, "job", linked, source, 5..300).unwrap();
    let whole = link(&store, "job", linked, source, 0..400).unwrap();
    assert_eq!(whole[0].bytes, store.collections("job")[0].bytes);
    assert_eq!(
        (whole[0].rows.clone(), whole[0].min_timestamp),
        (295..695, -5)
    );
    assert_eq!(store.usage().unwrap().block_bytes, size);

    store.release(source);
    store.settle_now().unwrap();
    store.reopen();
    assert!(read_error(&store, source, 0..1).contains("removed"));
    check(&store, linked, 0..695, (5..300).chain(0..400));

    store.release(linked);
    store.settle_now().unwrap();
    assert!(store.files("blocks").is_empty());
}

#[test]
fn a_closed_store_says_so() {
    let store = Fixture::new();
    store.close();
    let refused = store.commit(Commit::new("job")).wait();
    assert!(matches!(refused, Err(StoreError::Closed)));
    assert!(matches!(
        store.record("job", "key"),
        Err(StoreError::Closed)
    ));
}

#[test]
#[cfg(target_os = "linux")]
fn many_jobs_leave_no_descriptors_or_memory() {
    let store = Fixture::new();
    let dir = store.dir.path().canonicalize().unwrap();
    let descriptors = || {
        let open = std::fs::read_dir("/proc/self/fd").unwrap();
        let targets = open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.starts_with(&dir)).count()
    };
    let (open, reserved) = (descriptors(), store.memory().reserved());
    for job in (0..200).map(|number| number.to_string()) {
        let [small, large] = create(&store, &job, [true; 2]);
        append(&store, &job, small, 0..3, TINY);
        append(&store, &job, large, 0..10, BIG);
        check(&store, small, 0..3, 0..3);
        store.finish_job(&job).unwrap();
    }
    assert!(descriptors() < open + 8);
    assert_eq!(store.memory().reserved(), reserved);
    assert_eq!(store.memory().cached(), 0);
}
