//! Side inputs as a worker pages through them, against filters over the rows.

use flare_engine::Window;
use proptest::prelude::*;

use super::*;
use crate::execution::sort::tests::{Element, blocks, config, window, with_sorter};

const KEYS: u8 = 4;
const WINDOWS: u8 = 2;

/// Large enough that windows and keys span blocks and pages.
fn input() -> impl Strategy<Value = Vec<Vec<Element>>> {
    let len = prop_oneof![3 => 0..8usize, 1 => 100_000..700_000usize];
    let element = (0..KEYS, 0..WINDOWS, Just(0), len);
    prop::collection::vec(prop::collection::vec(element, 0..20), 0..8)
}

fn read_all(page: impl Fn(&[u8]) -> Result<Page, BundleError>) -> Vec<u8> {
    let mut all = page(&[]).unwrap();
    while !all.next.is_empty() {
        let more = page(&all.next).unwrap();
        assert!(!more.data.is_empty());
        all.data.extend(more.data);
        all.next = more.next;
    }
    all.data
}

fn rows_in<'a>(input: &'a [Block], window: &[u8]) -> Vec<Row<'a>> {
    let rows = input.iter().flat_map(Block::rows);
    rows.filter(|row| row.window == window).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_iterable_is_its_window_in_order(input in input()) {
        let input = blocks(&input);
        with_sorter(Order::Window, 1 << 20, |sorter| {
            let side = SideInput::new(sorter, input.iter().cloned().map(Ok)).unwrap();
            for window in (0..=WINDOWS).map(window) {
                let rows = rows_in(&input, &window);
                let parts: Vec<_> = rows.iter().flat_map(|row| [row.key, row.value]).collect();
                assert!(read_all(|token| side.elements(&window, token)) == parts.concat());
            }
        });
    }

    #[test]
    fn a_multimap_has_each_key_once_with_all_its_values(input in input()) {
        let input = blocks(&input);
        with_sorter(Order::WindowThenKey, 1 << 20, |sorter| {
            let side = SideInput::new(sorter, input.iter().cloned().map(Ok)).unwrap();
            for window in (0..=WINDOWS).map(window) {
                let mut model = BTreeMap::<u8, Vec<&[u8]>>::new();
                for row in rows_in(&input, &window) {
                    model.entry(row.key[0]).or_default().push(row.value);
                }
                for key in 0..=KEYS {
                    let values = model.get(&key).map_or(Vec::new(), |values| values.concat());
                    assert!(read_all(|token| side.values(&window, &[key], token)) == values);
                }
                let mut entries = Vec::new();
                for key in read_all(|token| side.keys(&window, token)) {
                    let values = model.remove(&key).unwrap();
                    entries.push(key);
                    entries.extend((values.len() as u32).to_be_bytes());
                    entries.extend(values.concat());
                }
                assert!(model.is_empty());
                assert!(read_all(|token| side.entries(&window, token)) == entries);
            }
        });
    }
}

#[test]
fn a_snapshot_keeps_the_pane_that_its_version_names() {
    let mut view = View::new(0);
    let mut publish = |rows| {
        view.publish(&Window::Global, &[], blocks(&[vec![(0, 0, 0, 0); rows]]));
        view.snapshot()
    };
    let (first, second) = (publish(1), publish(2));
    assert_ne!(first.version, second.version);
    assert_eq!(first.pane(&[]).blocks[0].len(), 1);
    assert_eq!(second.pane(&[]).blocks[0].len(), 2);
}
