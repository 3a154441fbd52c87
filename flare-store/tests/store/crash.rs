//! `kill -9` of a process that commits and settles.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    time::SystemTime,
};

use flare_store::{CollectionState::*, Commit, Store};

use crate::support::*;

const CHILD_DIR: &str = "FLARE_STORE_CRASH_DIR";
const COMMITS: u64 = 6;
const BIG_ROWS: u64 = 100;

/// Runs jobs and prints each thing that happens, until it is killed or has done more than any
/// round waits for.
fn child(dir: &Path) {
    // Settling reads the clock before each batch.
    let clock = || {
        if std::thread::current().name() == Some("store-settle") {
            println!("event settling");
        }
        SystemTime::UNIX_EPOCH
    };
    let store = Store::open_with_clock(dir, config(), Arc::new(clock)).unwrap();
    for job in (store.jobs().unwrap().len()..).take(5) {
        let job = job.to_string();
        let [big, tiny] = create(&store, &job, [true; 2]);
        for step in 0..COMMITS {
            let mut commit = Commit::new(&job);
            let rows = block(step * BIG_ROWS..(step + 1) * BIG_ROWS, BIG);
            commit.append(store.stage(big, rows).unwrap());
            commit.append(store.stage(tiny, block(step..step + 1, TINY)).unwrap());
            commit.put("commits", vec![step as u8 + 1]);
            let committing = store.commit(commit);
            println!("event committing");
            committing.wait().unwrap();
            println!("event durable {job} {}", step + 1);
        }
        store.finish_job(&job).unwrap();
        println!("event finished {job}");
        store.settle_now().unwrap();
    }
}

#[test]
fn a_kill_loses_nothing_durable_and_tears_nothing() {
    if let Some(dir) = env::var_os(CHILD_DIR) {
        return child(dir.as_ref());
    }
    let mut store = Fixture::new();
    let rounds = [
        ("committing", 3),
        ("settling", 1),
        ("settling", 2),
        ("durable", 4),
        ("finished", 1),
        ("committing", 7),
    ];
    for (event, count) in rounds {
        store.close();
        let name = "crash::a_kill_loses_nothing_durable_and_tears_nothing";
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", name, "--nocapture"])
            .env(CHILD_DIR, store.dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut events = Vec::new();
        let mut seen = 0;
        for line in BufReader::new(child.stdout.take().unwrap()).lines() {
            if let Some((_, line)) = line.unwrap().split_once("event ") {
                seen += usize::from(line.starts_with(event));
                events.push(line.to_owned());
            }
            if seen == count {
                child.kill().unwrap();
            }
        }
        child.wait().unwrap();
        assert!(seen >= count, "the child ended early: {events:?}");

        store.reopen();
        store.settle_now().unwrap();
        check_recovered(&store, &events);
    }
}

fn check_recovered(store: &Fixture, events: &[String]) {
    let commits = |job: &str| {
        let record = store.record(job, "commits").unwrap();
        record.map_or(0, |count| u64::from(count[0]))
    };
    for event in events {
        match event.split(' ').collect::<Vec<_>>()[..] {
            ["durable", job, count] => assert!(commits(job) >= count.parse().unwrap()),
            ["finished", job] => assert_eq!(store.states(job), [Settled, InBlocks]),
            _ => {}
        }
    }
    let (mut tables, mut files) = (0, 0);
    for job in store.jobs().unwrap() {
        let collections = store.collections(&job);
        for (collection, rows_per_commit) in collections.iter().zip([BIG_ROWS, 1]) {
            let rows = commits(&job) * rows_per_commit;
            assert_eq!(collection.rows, rows);
            check(store, collection.id, 0..rows, 0..rows);
        }
        tables += usize::from(collections[0].state == Settled);
        files += usize::from(collections[0].state == InBlocks && collections[0].rows > 0);
    }
    assert_eq!(store.files("tables").len(), tables);
    assert_eq!(store.files("blocks").len(), files);
}
