//! Random histories against a model in which a collection is a list of row numbers.

use std::{collections::BTreeSet, ops::Range};

use flare_store::{CollectionState, Commit};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::support::*;

const KEEP: [bool; 4] = [true, true, false, false];

#[derive(Clone, Debug)]
enum Write {
    Append {
        to: usize,
        rows: u64,
        size: usize,
    },
    Link {
        to: usize,
        from: usize,
        rows: (u64, u64),
    },
    Consume(Range<u64>),
}

#[derive(Clone, Debug)]
enum Step {
    Commit(Vec<Write>),
    Abandon(usize),
    Release(usize),
    Read(usize, (u64, u64)),
    Reopen,
}

fn step() -> impl Strategy<Value = Step> {
    let id = || 0..KEEP.len();
    let rows = || (0..=100_u64, 0..=100_u64);
    let size = prop_oneof![Just(TINY), Just(BIG), Just(8 * BIG)];
    let write = prop_oneof![
        (id(), 0..40_u64, size).prop_map(|(to, rows, size)| Write::Append { to, rows, size }),
        (id(), id(), rows()).prop_map(|(to, from, rows)| Write::Link { to, from, rows }),
        (0..30_u64, 0..5_u64).prop_map(|(start, len)| Write::Consume(start..start + len)),
    ];
    prop_oneof![
        12 => prop::collection::vec(write, 0..4).prop_map(Step::Commit),
        2 => id().prop_map(Step::Abandon),
        1 => id().prop_map(Step::Release),
        4 => (id(), rows()).prop_map(|(id, rows)| Step::Read(id, rows)),
        1 => Just(Step::Reopen),
    ]
}

#[derive(Clone, Default)]
struct Model {
    rows: [Vec<u64>; 4],
    released: [bool; 4],
    consumed: BTreeSet<u64>,
}

impl Model {
    /// The rows between two percentages of a collection, or `None` if they are gone.
    fn part(&self, id: usize, (a, b): (u64, u64)) -> (Range<u64>, Option<Vec<u64>>) {
        let [start, end] = [a.min(b), a.max(b)].map(|at| at * self.rows[id].len() as u64 / 100);
        let gone = self.released[id] && !KEEP[id] && start < end;
        let rows = self.rows[id][start as usize..end as usize].to_vec();
        (start..end, (!gone).then_some(rows))
    }
}

fn run(steps: Vec<Step>) {
    let mut store = Fixture::new();
    let ids = create(&store, "job", KEEP);
    let mut model = Model::default();
    let mut next_number = 0;
    let compare = |store: &Fixture, model: &Model, id: usize, part| {
        let (rows, wanted) = model.part(id, part);
        assert_eq!(numbers(store.read(ids[id], rows)).ok(), wanted);
        let count = store.collections("job")[id].rows;
        assert_eq!(count, model.rows[id].len() as u64);
    };

    for step in steps {
        match step {
            Step::Commit(writes) => {
                let (mut commit, mut next, mut valid) = (Commit::new("job"), model.clone(), true);
                for write in writes {
                    match write {
                        Write::Append { to, .. } if model.released[to] => {
                            assert!(store.stage(ids[to], block(0..1, TINY)).is_err());
                        }
                        Write::Append { to, rows, size } => {
                            let numbers = next_number..next_number + rows;
                            next_number = numbers.end;
                            next.rows[to].extend(numbers.clone());
                            commit.append(store.stage(ids[to], block(numbers, size)).unwrap());
                        }
                        Write::Link { to, from, rows } => {
                            let (rows, linked) = model.part(from, rows);
                            valid &= linked.is_some() && !model.released[to];
                            next.rows[to].extend(linked.unwrap_or_default());
                            commit.link(ids[to], ids[from], rows);
                        }
                        Write::Consume(rows) => {
                            next.consumed.extend(rows.clone());
                            commit.consume("reader", ids[0], rows);
                        }
                    }
                }
                assert_eq!(store.commit(commit).wait().is_ok(), valid);
                model = if valid { next } else { model };
            }
            Step::Abandon(id) => drop(store.stage(ids[id], block(0..20, BIG))),
            Step::Release(id) => {
                store.release(ids[id]);
                store.settle_now().unwrap();
                model.released[id] = true;
            }
            Step::Read(id, part) => compare(&store, &model, id, part),
            Step::Reopen => store.reopen(),
        }
    }

    store.finish_job("job").unwrap();
    model.released = [true; 4];
    store.settle_now().unwrap();
    store.reopen();
    for (id, info) in store.collections("job").iter().enumerate() {
        compare(&store, &model, id, (0, 100));
        let settled = info.state == CollectionState::Settled;
        assert_eq!(settled, KEEP[id] && info.bytes >= 2 * MIB);
    }
    let consumed = store.consumed("job", "reader", ids[0]).unwrap();
    assert!(consumed.windows(2).all(|pair| pair[0].end < pair[1].start));
    assert!(consumed.into_iter().flatten().eq(model.consumed));

    store.config.retention_bytes = 0;
    store.reopen();
    store.settle_now().unwrap();
    assert!(store.files("blocks").is_empty() && store.files("tables").is_empty());
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_store_agrees_with_its_model(steps in prop::collection::vec(step(), 0..60)) {
        run(steps);
    }
}
