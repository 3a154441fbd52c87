//! The orders in which rows are sorted to bring a group together.

use flare_coders::Row;
use flare_coders::wire::IntervalWindow;
use xxhash_rust::xxh3::xxh3_64;

/// Hashes stand in for keys and windows, so that nearly every comparison is of two integers.
/// Rows that compare equal stay in the order they arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Window,
    WindowThenKey,
    /// Brings together the interval windows that a key's sessions are merged from.
    KeyThenWindowStart,
    Timestamp,
}

/// The integers of a [`SortKey`].
pub type Ranks = (u64, u64);

/// A row's place in an [`Order`]. The bytes tell apart what the hashes do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey<'a> {
    major_rank: u64,
    major: Encoded<'a>,
    minor_rank: u64,
    minor: Encoded<'a>,
}

/// Bytes to compare. Empty ones, such as the global window, never reach `memcmp`, which takes a
/// hundred times as long over their dangling pointers on processors with masked loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Encoded<'a>(Option<&'a [u8]>);

impl<'a> Encoded<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }
}

impl SortKey<'_> {
    /// At or before every key that agrees with this one on what is sorted by first.
    pub fn first_of_major(self) -> Self {
        Self {
            minor_rank: 0,
            minor: Encoded::new(&[]),
            ..self
        }
    }
}

impl Order {
    pub fn ranks(self, row: &Row) -> Ranks {
        let Row { key, window, .. } = row;
        match self {
            Self::Window => (xxh3_64(window), 0),
            Self::WindowThenKey => (xxh3_64(window), xxh3_64(key)),
            Self::KeyThenWindowStart => {
                // Grouping decodes the window again, and reports one that is malformed.
                let start = IntervalWindow::decode(window).map_or(0, |window| window.start);
                (xxh3_64(key), start.abs_diff(i64::MIN))
            }
            Self::Timestamp => (row.timestamp.abs_diff(i64::MIN), 0),
        }
    }

    pub fn ranked<'a>(self, ranks: Ranks, key: &'a [u8], window: &'a [u8]) -> SortKey<'a> {
        let (major, minor) = match self {
            Self::Window => (window, &[][..]),
            Self::WindowThenKey => (window, key),
            Self::KeyThenWindowStart => (key, &[][..]),
            Self::Timestamp => (&[][..], &[][..]),
        };
        SortKey {
            major_rank: ranks.0,
            major: Encoded::new(major),
            minor_rank: ranks.1,
            minor: Encoded::new(minor),
        }
    }

    /// The place of the first row that has this key and window.
    pub fn key<'a>(self, key: &'a [u8], window: &'a [u8]) -> SortKey<'a> {
        self.of(&Row {
            key,
            value: &[],
            timestamp: i64::MIN,
            window,
            pane: &[],
        })
    }

    pub fn of<'a>(self, row: &Row<'a>) -> SortKey<'a> {
        self.ranked(self.ranks(row), row.key, row.window)
    }

    /// Which of `partitions` holds every row of this one's group.
    pub fn partition(self, (major, minor): Ranks, partitions: usize) -> usize {
        let hash = match self {
            Self::WindowThenKey => major.wrapping_add(minor),
            Self::Window | Self::KeyThenWindowStart | Self::Timestamp => major,
        };
        (hash % partitions as u64) as usize
    }
}
