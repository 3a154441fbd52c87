//! Beam's wire formats: element boundaries, and conversion to and from Arrow.
//!
//! A [`Scanner`] cuts a worker's output into [`Block`]s without decoding it, and
//! [`Block::encode_into`] writes a block back out. Values are decoded only on request, a column
//! at a time, into the Arrow type that their [`Coder`] implies.

mod block;
mod builder;
mod coder;
mod columns;
mod error;
mod framing;
mod pane;
mod proto;
mod runs;
mod scanner;
mod schema;
mod timer;
pub mod wire;

pub use block::{Block, Row};
pub use builder::{BLOCK_BYTES, BLOCK_ROWS, BlockBuilder};
pub use coder::{Coder, ElementCoder};
pub use error::CoderError;
pub use scanner::Scanner;
pub use schema::{Field, FieldType, RowSchema};

/// The earliest timestamp that Beam allows, in milliseconds since the epoch.
pub const MIN_TIMESTAMP: i64 = i64::MIN / 1000;
/// The latest timestamp that Beam allows, in milliseconds since the epoch.
pub const MAX_TIMESTAMP: i64 = i64::MAX / 1000;
/// The last instant of the global window: a day early, to leave room for timers after it.
pub const GLOBAL_WINDOW_MAX_TIMESTAMP: i64 = MAX_TIMESTAMP - 24 * 60 * 60 * 1000;

/// Arrow's offsets and Java's arrays both end here.
const MAX_ELEMENT_BYTES: usize = i32::MAX as usize;
