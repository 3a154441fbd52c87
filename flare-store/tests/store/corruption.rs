//! Damaged files are errors that name them, and are never served.

use std::{fs, path::Path};

use flare_store::{CollectionState::*, Commit, Store, StoreError};

use crate::support::*;

fn flip_a_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn truncate(path: &Path) {
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(100).unwrap();
}

fn delete(path: &Path) {
    fs::remove_file(path).unwrap();
}

const DAMAGES: [fn(&Path); 3] = [flip_a_byte, truncate, delete];

#[track_caller]
fn assert_names(error: impl ToString, path: &Path) {
    let error = error.to_string();
    assert!(error.contains(path.to_str().unwrap()), "{error}");
}

#[test]
fn a_damaged_block_file_is_named_and_spares_the_others() {
    for damage in DAMAGES {
        let mut store = Fixture::new();
        let [a, b] = create(&store, "job", [true; 2]);
        append(&store, "job", a, 0..100, BIG);
        append(&store, "job", b, 0..100, BIG);
        let file = store.files("blocks").remove(0);
        damage(&file);
        store.reopen();
        assert_names(read_error(&store, a, 0..1), &file);
        check(&store, b, 0..100, 0..100);
    }
}

#[test]
fn a_damaged_sst_is_named() {
    let mut store = Fixture::new();
    let id = finished_job(&store, "job", 600);
    store.settle_now().unwrap();
    let sst = store
        .files(store.files("tables")[0].join("sst/L0"))
        .remove(0);
    for damage in DAMAGES {
        damage(&sst);
        store.reopen();
        assert_names(read_error(&store, id, 0..1), &sst);
        check(&store, id, 590..600, 590..600);
    }
}

#[test]
fn a_damaged_spill_is_named() {
    let store = Fixture::new();
    let _all = store.memory().reserve("test", store.memory().limit());
    let spilled = store.spill(block(0..100, BIG)).unwrap();
    let file = store.files("spill").remove(0);
    for damage in DAMAGES {
        damage(&file);
        assert_names(spilled.load().unwrap_err(), &file);
    }
}

#[test]
fn a_file_that_cannot_be_synced_fails_only_its_commit() {
    let store = Fixture::new();
    let [id] = create(&store, "job", [true]);
    let other = store.stage(id, block(0..100, BIG)).unwrap();
    let mut commit = Commit::new("job");
    commit.append(store.stage(id, block(0..100, BIG)).unwrap());
    let file = store.files("blocks").remove(0);
    delete(&file);
    assert_names(store.commit(commit).wait().unwrap_err(), &file);
    append(&store, "job", id, 5..50, BIG);
    check(&store, id, 0..45, 5..50);

    let mut commit = Commit::new("job");
    commit.append(other);
    assert_names(store.commit(commit).wait().unwrap_err(), &file);
}

#[test]
fn a_damaged_collection_does_not_settle_or_hold_up_the_others() {
    let mut store = Fixture::new();
    let _running = store.activity();
    finished_job(&store, "sound", 520);
    finished_job(&store, "damaged", 520);
    flip_a_byte(&store.files("blocks")[1]);
    store.reopen();
    // The background thread may be the one that meets the error.
    let _ = store.settle_now();
    assert_eq!(store.states("damaged"), [InBlocks]);
    assert_eq!(store.states("sound"), [Settled]);
    assert_eq!(store.files("tables").len(), 1);
    assert_eq!(store.usage().unwrap().pending_settles, 0);
}

#[test]
fn a_lost_journal_is_refused_and_nothing_is_swept() {
    let store = Fixture::new();
    finished_job(&store, "job", 100);
    store.close();
    let journal = store.dir.path().join("journal");
    fs::remove_dir_all(&journal).unwrap();
    for _ in 0..2 {
        let error = Store::open(store.dir.path(), config()).err().unwrap();
        assert_names(error, &journal);
    }
    assert_eq!(store.files("blocks").len(), 1);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("FORMAT"), "2\n").unwrap();
    let refused = Store::open(dir.path(), config());
    assert!(matches!(
        refused,
        Err(StoreError::NewerFormat { found: 2, .. })
    ));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}
