//! User state as a worker sees it, against a model that keeps everything in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use beam_model_rs::fn_execution::state_key::*;
use beam_model_rs::fn_execution::{OrderedListRange, StateAppendRequest, StateGetRequest};
use beam_model_rs::pipeline::{self, FunctionSpec, ParDoPayload, state_spec::Spec};
use beam_model_rs::urns::standard_coders::BYTES;
use bytes::Bytes;
use flare_coders::wire::{put_bytes, put_varint, read_bytes};
use flare_store::StoreConfig;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use tempfile::TempDir;

use super::*;

/// What Java 2.77 serializes for `VarIntCoder.of()` and `ByteCoder.of()`.
const JAVA_VAR_INT: &str = "82534e4150505900000000010000000100000094d801f03caced0005737200266f72672e6170616368652e6265616d2e73646b2e636f646572732e566172496e74436f646572c04b32daa94b5668020000787200266a35001841746f6d696343014238c7ecb5cc857450460200007872002a6a350028537472756374757265644301393873bf120ed5d43611020000787200206a39000043012f30f622405755f7b8830200007870";
const JAVA_BYTE: &str = "82534e4150505900000000010000000100000091d601e8aced0005737200246f72672e6170616368652e6265616d2e73646b2e636f646572732e42797465436f646572ebf9011985bf5134020000787200266a33001841746f6d696343014038c7ecb5cc857450460200007872002a6a350028537472756374757265644301393873bf120ed5d43611020000787200206a39000043012f30f622405755f7b8830200007870";

fn spec(urn: &str, payload: Vec<u8>) -> Option<FunctionSpec> {
    let (urn, payload) = (urn.into(), payload.into());
    Some(FunctionSpec { urn, payload })
}

/// One transform, whose id is empty, with the multimap `map`.
fn descriptor(value_coder: Option<FunctionSpec>) -> Arc<ProcessBundleDescriptor> {
    let map = pipeline::StateSpec {
        spec: Some(Spec::MultimapSpec(Default::default())),
        ..Default::default()
    };
    let par_do = ParDoPayload {
        state_specs: [("map".into(), map)].into(),
        ..Default::default()
    };
    let transform = pipeline::PTransform {
        spec: spec("", par_do.encode_to_vec()),
        ..Default::default()
    };
    let coder = pipeline::Coder {
        spec: value_coder,
        ..Default::default()
    };
    Arc::new(ProcessBundleDescriptor {
        transforms: [(String::new(), transform)].into(),
        coders: [(String::new(), coder)].into(),
        ..Default::default()
    })
}

/// A window and a key.
type Cell = (&'static [u8], &'static [u8]);

const CELL: Cell = (b"", b"k");
/// The first three would run into each other if they were simply joined.
const CELLS: [Cell; 4] = [CELL, (b"k", b""), (b"", b"k\xff"), (b"", &[0xff; 70_000])];

macro_rules! key {
    ($kind:ident, $id:literal, $cell:expr $(, $field:ident: $value:expr)?) => {
        Type::$kind($kind {
            transform_id: String::new(),
            user_state_id: $id.into(),
            window: $cell.0.into(),
            key: $cell.1.into(),
            $($field: $value,)?
        })
    };
}

fn bag(cell: Cell) -> Type {
    key!(BagUserState, "bag", cell)
}

fn values(cell: Cell, map_key: &[u8]) -> Type {
    key!(MultimapUserState, "map", cell, map_key: Bytes::copy_from_slice(map_key))
}

fn ordered(cell: Cell, range: Option<(i64, i64)>) -> Type {
    let range = range.map(|(start, end)| OrderedListRange { start, end });
    key!(OrderedListUserState, "ordered", cell, range: range)
}

/// Runs one bundle after another on a store of its own.
struct Worker {
    state: BundleState,
    store: Store,
    _dir: TempDir,
}

impl Worker {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path(), StoreConfig::default()).unwrap();
        Self {
            state: Self::bundle(&store),
            store,
            _dir: dir,
        }
    }

    fn bundle(store: &Store) -> BundleState {
        let descriptor = descriptor(spec(BYTES, Vec::new()));
        BundleState::new(store.clone(), "job", "step").with_descriptor(descriptor)
    }

    fn fail(&mut self) {
        self.state = Self::bundle(&self.store);
    }

    fn commit(&mut self) {
        let mut commit = Commit::new("job");
        self.state.write_to(&mut commit);
        self.store.commit(commit).wait().unwrap();
        self.fail();
    }

    fn append(&self, key: &Type, data: &[u8]) {
        let data = Bytes::copy_from_slice(data);
        let request = Request::Append(StateAppendRequest { data });
        self.state.handle(key, request).unwrap();
    }

    fn clear(&self, key: &Type) {
        self.state
            .handle(key, Request::Clear(Default::default()))
            .unwrap();
    }

    fn page(&self, key: &Type, continuation_token: Bytes) -> Result<StateGetResponse, String> {
        let request = Request::Get(StateGetRequest { continuation_token });
        match self.state.handle(key, request)? {
            Response::Get(page) => Ok(page),
            other => panic!("{other:?}"),
        }
    }

    fn pages(&self, key: &Type, token: Bytes) -> Vec<Bytes> {
        let page = self.page(key, token).unwrap();
        let mut pages = vec![page.data];
        if !page.continuation_token.is_empty() {
            pages.extend(self.pages(key, page.continuation_token));
        }
        pages
    }

    fn read(&self, key: &Type) -> Vec<u8> {
        self.pages(key, Bytes::new()).concat()
    }

    fn stored(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let entries = self.store.state_range("job", &[][..]..&[0xff]).unwrap();
        entries.map(Result::unwrap).collect()
    }
}

/// An element of the bytes coder.
fn element(fill: u8, len: usize) -> Vec<u8> {
    let mut encoded = Vec::new();
    put_bytes(&mut encoded, &vec![fill; len]);
    encoded
}

fn entry(sort_key: i64, value: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    put_varint(&mut encoded, sort_key);
    [&encoded, value].concat()
}

fn take_element(page: &mut &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    put_bytes(&mut encoded, read_bytes(page).unwrap());
    encoded
}

#[derive(Clone, Debug)]
enum Step {
    AppendToBag(usize),
    ClearBag,
    /// The lengths of the key and the value.
    Put(usize, usize),
    Remove(usize),
    ClearMap,
    Add(Vec<(i64, usize)>),
    ClearRange(i64, i64),
    Check(i64, i64),
    ClearWindow,
    Commit,
    Fail,
}

fn steps() -> impl Strategy<Value = (usize, Step)> {
    let len = || prop_oneof![6 => 0..9_usize, 3 => Just(1500), 1 => Just(600_000)];
    let key_len = || select(&[0, 1, 300, 70_000][..]);
    let sort_key = || select(&[i64::MIN, -256, -1, 0, 1, 255, 256, i64::MAX - 1][..]);
    let bound = || prop_oneof![3 => sort_key(), 1 => Just(i64::MAX)];
    let step = prop_oneof![
        6 => len().prop_map(Step::AppendToBag),
        1 => Just(Step::ClearBag),
        8 => (key_len(), len()).prop_map(|(key, len)| Step::Put(key, len)),
        2 => key_len().prop_map(Step::Remove),
        1 => Just(Step::ClearMap),
        6 => prop::collection::vec((sort_key(), len()), 0..4).prop_map(Step::Add),
        3 => (bound(), bound()).prop_map(|(start, end)| Step::ClearRange(start, end)),
        6 => (bound(), bound()).prop_map(|(start, end)| Step::Check(start, end)),
        1 => Just(Step::ClearWindow),
        4 => Just(Step::Commit),
        1 => Just(Step::Fail),
    ];
    (prop_oneof![Just(0), 0..CELLS.len()], step)
}

#[derive(Clone, Default)]
struct Model {
    bag: Vec<u8>,
    map: BTreeMap<Vec<u8>, Vec<u8>>,
    ordered: BTreeMap<i64, Vec<u8>>,
}

impl Model {
    fn check(&self, worker: &Worker, cell: Cell, start: i64, end: i64) {
        assert!(worker.read(&bag(cell)) == self.bag);

        let mut keys = Vec::new();
        for page in worker.pages(&key!(MultimapKeysUserState, "map", cell), Bytes::new()) {
            let mut page = &page[..];
            while !page.is_empty() {
                keys.push(take_element(&mut page));
            }
        }
        keys.sort();
        assert!(keys.iter().eq(self.map.keys()));
        for (map_key, expected) in &self.map {
            assert!(worker.read(&values(cell, map_key)) == *expected);
        }
        let mut entries = BTreeMap::<_, Vec<u8>>::new();
        for page in worker.pages(&key!(MultimapEntriesUserState, "map", cell), Bytes::new()) {
            let mut page = &page[..];
            while !page.is_empty() {
                let values = entries.entry(take_element(&mut page)).or_default();
                let count = page.split_off(..4).unwrap().try_into().unwrap();
                for _ in 0..i32::from_be_bytes(count) {
                    values.extend(take_element(&mut page));
                }
            }
        }
        assert!(entries == self.map);

        let within = self
            .ordered
            .iter()
            .filter(|(key, _)| (start..end).contains(key));
        let expected = Vec::from_iter(within.map(|(_, entries)| &entries[..])).concat();
        assert!(worker.read(&ordered(cell, Some((start, end)))) == expected);
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn state_follows_the_model(steps in prop::collection::vec(steps(), 60..120)) {
        let mut worker = Worker::new();
        let mut models = vec![Model::default(); CELLS.len()];
        let mut committed = models.clone();
        for (fill, (index, step)) in (0..).zip(steps) {
            let (cell, model) = (CELLS[index], &mut models[index]);
            match step {
                Step::AppendToBag(len) => {
                    worker.append(&bag(cell), &element(fill, len));
                    model.bag.extend(element(fill, len));
                }
                Step::ClearBag => {
                    worker.clear(&bag(cell));
                    model.bag.clear();
                }
                Step::Put(key_len, len) => {
                    let map_key = element(0xff, key_len);
                    worker.append(&values(cell, &map_key), &element(fill, len));
                    model.map.entry(map_key).or_default().extend(element(fill, len));
                }
                Step::Remove(key_len) => {
                    worker.clear(&values(cell, &element(0xff, key_len)));
                    model.map.remove(&element(0xff, key_len));
                }
                Step::ClearMap => {
                    worker.clear(&key!(MultimapKeysUserState, "map", cell));
                    model.map.clear();
                }
                Step::Add(entries) => {
                    let mut data = Vec::new();
                    for (sort_key, len) in entries {
                        let entry = entry(sort_key, &element(fill, len));
                        data.extend(&entry);
                        model.ordered.entry(sort_key).or_default().extend(entry);
                    }
                    worker.append(&ordered(cell, None), &data);
                }
                Step::ClearRange(start, end) => {
                    worker.clear(&ordered(cell, Some((start, end))));
                    model.ordered.retain(|key, _| !(start..end).contains(key));
                }
                Step::Check(start, end) => model.check(&worker, cell, start, end),
                Step::ClearWindow => {
                    worker.state.clear_window(cell.1, cell.0).unwrap();
                    *model = Model::default();
                }
                Step::Commit => {
                    worker.commit();
                    committed = models.clone();
                }
                Step::Fail => {
                    worker.fail();
                    models = committed.clone();
                }
            }
        }
        worker.commit();
        for (cell, model) in CELLS.into_iter().zip(models) {
            model.check(&worker, cell, i64::MIN, i64::MAX);
            worker.state.clear_window(cell.1, cell.0).unwrap();
        }
        worker.commit();
        assert!(worker.stored().is_empty());
    }
}

#[test]
fn a_token_stays_right_through_appends_and_commits() {
    let (mut worker, key) = (Worker::new(), bag(CELL));
    let elements = Vec::from_iter((0..4000).map(|number| element(number as u8, 700)));
    elements[..1501]
        .iter()
        .for_each(|it| worker.append(&key, it));
    let first = worker.page(&key, Bytes::new()).unwrap();
    elements[1501..3000]
        .iter()
        .for_each(|it| worker.append(&key, it));
    worker.commit();
    elements[3000..]
        .iter()
        .for_each(|it| worker.append(&key, it));

    let mut pages = worker.pages(&key, first.continuation_token);
    pages.insert(0, first.data);
    assert!(pages.concat() == elements.concat());
    assert_eq!(pages.len(), 3);
    assert!(pages.iter().all(|page| page.len() % elements[0].len() == 0));
}

#[test]
fn a_value_is_one_record_and_an_append_leaves_a_large_bag_alone() {
    let (mut worker, key) = (Worker::new(), bag(CELL));
    for fill in 0..3 {
        worker.clear(&key);
        worker.append(&key, &element(fill, 10_000));
        worker.commit();
        assert_eq!(worker.stored().len(), 1);
    }
    worker.append(&key, &element(3, 1 << 20));
    worker.commit();
    let before = worker.stored();
    worker.append(&key, &element(4, 10));
    worker.commit();
    let changed = worker
        .stored()
        .into_iter()
        .filter(|entry| !before.contains(entry));
    assert!(matches!(Vec::from_iter(changed)[..], [(_, ref value)] if value.len() < 20));
}

#[test]
fn steps_share_no_state() {
    let mut worker = Worker::new();
    worker.append(&bag(CELL), b"x");
    worker.commit();
    worker.state = BundleState::new(worker.store.clone(), "job", "other step");
    assert_eq!(worker.read(&bag(CELL)), b"");
}

#[test]
fn a_partial_ordered_entry_is_an_error() {
    let (worker, key) = (Worker::new(), ordered(CELL, None));
    let data = entry(5, &[9]).into();
    let refused = worker
        .state
        .handle(&key, Request::Append(StateAppendRequest { data }));
    assert!(refused.unwrap_err().contains("ends in the middle"));
}

#[test]
fn a_java_set_member_reads_back_as_one_value() {
    let worker = Worker::new();
    worker.append(&values(CELL, b"m"), b"");
    worker.append(&values(CELL, b"m"), b"");
    assert_eq!(worker.read(&values(CELL, b"m")), [0]);
}

#[test]
fn entries_count_the_values_of_javas_own_coders_or_say_why_not() {
    let mut worker = Worker::new();
    worker.append(&values(CELL, b"m"), &[1, 0x80, 1]);
    worker.commit();
    let mut entries = |coder| {
        let coder = spec("beam:coders:javasdk:0.1", hex::decode(coder).unwrap());
        worker.state = Worker::bundle(&worker.store).with_descriptor(descriptor(coder));
        worker.page(&key!(MultimapEntriesUserState, "map", CELL), Bytes::new())
    };
    assert_eq!(
        entries(JAVA_VAR_INT).unwrap().data,
        &b"m\0\0\0\x02\x01\x80\x01"[..]
    );
    for unknown in [JAVA_BYTE, &JAVA_VAR_INT[..60], ""] {
        assert!(entries(unknown).unwrap_err().contains("LengthPrefixCoder"));
    }
}
