//! A job's keyed state.

use flare_store::{Commit, Store, StoreError};

use crate::support::*;

fn set(store: &Store, job: &str, changes: &[(&[u8], Option<&str>)]) -> Result<(), StoreError> {
    let mut commit = Commit::new(job);
    for (key, value) in changes {
        commit.set_state(key.to_vec(), value.map(Vec::from));
    }
    store.commit(commit).wait().map(drop)
}

fn values(store: &Store, job: &str, from: &[u8], to: &[u8]) -> Vec<String> {
    let entries = store.state_range(job, from..to).unwrap();
    let value = |entry: Result<(Vec<u8>, Vec<u8>), _>| {
        let (key, value) = entry.unwrap();
        assert_eq!(store.state(job, &key).unwrap().as_ref(), Some(&value));
        String::from_utf8(value).unwrap()
    };
    entries.map(value).collect()
}

#[test]
fn state_is_ordered_atomic_and_outlives_a_restart() {
    let mut store = Fixture::new();
    set(
        &store,
        "job",
        &[(b"c", Some("3")), (b"b", Some("2")), (b"a", Some("0"))],
    )
    .unwrap();
    set(&store, "job", &[(b"a", Some("1")), (b"b", None)]).unwrap();
    let refused = set(&store, "job", &[(b"a", None), (&[0; 1 << 16], None)]);
    assert!(matches!(refused, Err(StoreError::TooLong { .. })));
    store.reopen();
    assert_eq!(values(&store, "job", b"", b"z"), ["1", "3"]);
    assert_eq!(values(&store, "job", b"a", b"c"), ["1"]);
    assert!(values(&store, "job", b"z", b"a").is_empty());
    assert_eq!(store.state("job", b"b").unwrap(), None);
}

#[test]
fn finishing_a_job_deletes_its_state_and_no_other() {
    let store = Fixture::new();
    let keys = Vec::from_iter((0..5000).map(|key| (u16::MAX - key).to_be_bytes()));
    let changes = Vec::from_iter(keys.iter().map(|key| (&key[..], Some("many"))));
    set(&store, "job-1", &changes).unwrap();
    set(&store, "job-2", &[(b"", Some("kept"))]).unwrap();
    store.finish_job("job-1").unwrap();
    store.settle_now().unwrap();
    assert!(values(&store, "job-1", b"", &[0xff; 3]).is_empty());
    assert_eq!(values(&store, "job-2", b"", &[0xff; 3]), ["kept"]);
}
