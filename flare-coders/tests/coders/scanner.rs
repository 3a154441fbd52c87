//! Scanning streams of windowed values, and writing them back.

use flare_coders::{BLOCK_ROWS, Block, Coder, CoderError, ElementCoder, Row, Scanner};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::generate::{Style, Writer, coders, windows};
use crate::support::{iterable, seeded};

const GLOBAL_HEADER: &[u8] = b"\x80\0\0\0\0\0\0\0\0\0\0\x01\x0f";

#[derive(Clone, Default)]
struct Element {
    key: Vec<u8>,
    value: Vec<u8>,
    timestamp: i64,
    windows: Vec<Vec<u8>>,
    pane: Vec<u8>,
}

impl Element {
    fn encode(&self, windows: &[Vec<u8>]) -> Vec<u8> {
        let timestamp = self.timestamp.wrapping_sub(i64::MIN).to_be_bytes();
        let count = (windows.len() as i32).to_be_bytes();
        [
            &timestamp[..],
            &count,
            &windows.concat(),
            &self.pane,
            &self.key,
            &self.value,
        ]
        .concat()
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let (key, value, timestamp, pane) = (&self.key, &self.value, self.timestamp, &self.pane);
        self.windows.iter().map(move |window| Row {
            key,
            value,
            timestamp,
            window,
            pane,
        })
    }
}

/// Each part of an element's header usually repeats that of the element before.
fn elements(coder: &ElementCoder, seed: u64, count: usize) -> Vec<Element> {
    let mut writer = Writer::new(seed, Style::Alternative);
    let mut element = Element {
        pane: vec![0x0f],
        ..Element::default()
    };
    let next = |_| {
        (element.key, element.value) = match &coder.value {
            Coder::Kv(key, value) => (writer.value(key), writer.value(value)),
            value => (Vec::new(), writer.value(value)),
        };
        match writer.below(6) {
            0 => element.timestamp = writer.integer(),
            1 => element.pane = writer.bytes_of(Writer::pane),
            2 | 3 => {
                let count = [0, 1, 1, 1, 3][writer.below(5) as usize];
                element.windows = (0..count).map(|_| writer.value(&coder.window)).collect();
            }
            _ => {}
        }
        element.clone()
    };
    (0..count).map(next).collect()
}

fn scan(
    coder: &ElementCoder,
    mut bytes: &[u8],
    chunk_sizes: &[usize],
) -> Result<Vec<Block>, CoderError> {
    let (mut scanner, mut blocks) = (Scanner::new(coder.clone()), Vec::new());
    let mut sizes = chunk_sizes.iter().cycle();
    while !bytes.is_empty() {
        let chunk;
        (chunk, bytes) = bytes.split_at(bytes.len().min(*sizes.next().unwrap()));
        scanner.push(chunk, &mut blocks)?;
    }
    blocks.extend(scanner.finish()?);
    Ok(blocks)
}

fn encode(blocks: &[Block]) -> Vec<u8> {
    let mut out = Vec::new();
    blocks.iter().for_each(|block| block.encode_into(&mut out));
    out
}

fn element_coders() -> impl Strategy<Value = ElementCoder> {
    (coders(), windows()).prop_map(|(value, window)| ElementCoder { value, window })
}

fn global(value: Coder) -> ElementCoder {
    ElementCoder {
        value,
        window: Coder::GlobalWindow,
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_chunking_gives_a_row_for_each_window(coder in element_coders(), seed: u64, sizes in vec(0..200_usize, 0..4)) {
        let elements = elements(&coder, seed, 20);
        let stream: Vec<_> = elements.iter().flat_map(|element| element.encode(&element.windows)).collect();
        let blocks = scan(&coder, &stream, &[&sizes[..], &[1]].concat())?;
        let rows: Vec<_> = blocks.iter().flat_map(Block::rows).collect();
        prop_assert_eq!(rows, elements.iter().flat_map(Element::rows).collect::<Vec<_>>());
        let exploded = elements.iter().flat_map(|element| element.windows.chunks(1).flat_map(|window| element.encode(window)));
        prop_assert_eq!(encode(&blocks), exploded.collect::<Vec<_>>());
    }

    #[test]
    fn a_stream_may_end_only_between_elements(coder in element_coders(), seed: u64) {
        let [first, last] = [0, 1].map(|index| {
            let element = &elements(&coder, seed, 8)[6 + index];
            element.encode(&element.windows)
        });
        for len in 1..last.len() {
            let result = scan(&coder, &[&first, &last[..len]].concat(), &[64]);
            prop_assert_eq!(result.err(), Some(CoderError::Truncated));
        }
    }

    #[test]
    fn arbitrary_bytes_never_panic(
        coder in element_coders(),
        bytes in vec(prop_oneof![4 => 0..2_u8, 1 => any::<u8>()], 0..100),
        size in 1..40_usize,
    ) {
        let stream = [&GLOBAL_HEADER[..11], &bytes].concat();
        let scan = |size| scan(&coder, &stream, &[size]).map(|blocks| encode(&blocks));
        prop_assert_eq!(scan(size), scan(usize::MAX));
    }
}

#[test]
fn elements_of_no_bytes_fill_blocks_that_keep_their_header() {
    let stream = GLOBAL_HEADER.repeat(2 * BLOCK_ROWS + 5);
    let blocks = scan(&global(Coder::GlobalWindow), &stream, &[100_003]).unwrap();
    assert_eq!(
        blocks.iter().map(Block::len).collect::<Vec<_>>(),
        [BLOCK_ROWS, BLOCK_ROWS, 5]
    );
    assert!(encode(&blocks) == stream);
}

#[test]
fn an_empty_stream_has_no_block() {
    assert!(scan(&global(Coder::Bytes), &[], &[1]).unwrap().is_empty());
}

/// Scanning from the element's start for each chunk would take hours.
#[test]
fn a_huge_element_may_arrive_in_tiny_chunks() {
    let count = 1_i32 << 20;
    let huge = [
        GLOBAL_HEADER,
        &count.to_be_bytes(),
        &vec![1; count as usize],
    ]
    .concat();
    let stream = [&huge, GLOBAL_HEADER, &[0; 4]].concat();
    let blocks = scan(&global(iterable(Coder::VarInt)), &stream, &[3]).unwrap();
    assert!(encode(&blocks) == stream);
}
