//! The memory budget, and spilling under it.

use flare_store::StoreConfig;

use crate::support::*;

fn with_budget(memory_bytes: u64) -> Fixture {
    Fixture::with(StoreConfig {
        memory_bytes,
        ..config()
    })
}

#[test]
fn the_cache_stays_small_and_gives_way_to_reservations() {
    let store = with_budget(32 * MIB);
    let memory = store.memory();
    let [id] = create(&store, "job", [true]);
    append(&store, "job", id, 0..2048, BIG);
    check(&store, id, 0..2048, 0..2048);
    let cached = memory.cached();
    assert!((1..=memory.limit() / 8).contains(&cached), "{cached}");

    let free = memory.limit() - memory.reserved();
    assert!(memory.try_reserve("sort", free + 1).is_none());
    assert!(memory.try_reserve("sort", usize::MAX).is_none());
    assert_eq!(memory.cached(), cached, "a refusal evicts nothing");
    let mut sort = memory.try_reserve("sort", free).unwrap();
    check(&store, id, 0..2048, 0..2048);
    assert_eq!(memory.cached(), 0);

    assert!(!sort.try_grow(1));
    let needed = memory.reserve("buffer", 10);
    assert_eq!(memory.reserved(), memory.limit() + 10);
    sort.shrink(11);
    assert!(sort.try_grow(1));
    drop((sort, needed));
    assert_eq!(memory.limit() - memory.reserved(), free);
}

#[test]
fn a_release_empties_the_cache() {
    let store = Fixture::new();
    let [id] = create(&store, "job", [true]);
    append(&store, "job", id, 0..256, BIG);
    assert!(store.memory().cached() > 0);
    store.release(id);
    store.settle_now().unwrap();
    assert_eq!(store.memory().cached(), 0);
}

#[test]
fn a_tiny_budget_spills_and_reads_many_times_its_size() {
    let store = with_budget(MIB / 4);
    let [id] = create(&store, "job", [true]);
    append(&store, "job", id, 0..1000, BIG);
    check(&store, id, 0..1000, 0..1000);

    let all = block(0..1000, BIG);
    let cuts = [0, 0, 1, 3, 400, 1000];
    let spill = |cut: &[usize]| store.spill(all.slice(cut[0]..cut[1])).unwrap();
    let spilled: Vec<_> = cuts.windows(2).map(spill).collect();
    assert!(store.usage().unwrap().spill_bytes > 3 * MIB);
    assert_eq!(store.memory().cached(), 0);
    let found = numbers(spilled.iter().map(|block| block.load())).unwrap();
    assert_eq!(found, Vec::from_iter(0..1000));
    drop(spilled);
    assert!(store.files("spill").is_empty());
}
