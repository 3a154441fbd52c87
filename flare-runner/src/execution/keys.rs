//! Which lane of a keyed node has which keys.

use flare_coders::{Block, Row};
use xxhash_rust::xxh3::xxh3_64;

/// Every lane scans all of a node's input, so more lanes cost more than they bring.
pub const MAX_LANES: usize = 16;

/// The rows of `block` whose keys belong to `lane`.
pub fn rows_of_lane(block: &Block, lane: usize, lanes: usize) -> impl Iterator<Item = Row<'_>> {
    let is_mine = move |row: &Row| lanes == 1 || xxh3_64(row.key) as usize % lanes == lane;
    block.rows().filter(is_mine)
}
