//! FlareDB's Element Store: every PCollection that crosses a stage boundary, in motion and at rest.
//!
//! A collection is an append-only sequence of rows. Blocks of rows are first [staged](Store::stage),
//! then named by a [`Commit`], and become readable once that commit is durable. After their job has
//! finished they settle into a Tonbo table, until retention removes them. Callers never see which
//! part holds a row. `docs/storage.md` describes the parts and the format.

mod cache;
mod catalog;
mod commit;
mod disk;
mod error;
mod extent;
mod holder;
mod ipc;
mod journal;
mod memory;
mod recovery;
mod retention;
mod settle;
mod staging;
mod state;
mod store;
mod table;
mod upkeep;
mod writer;

pub use catalog::{CollectionId, CollectionInfo, CollectionSpec, CollectionState};
pub use commit::{Appended, Commit, Committing};
pub use error::StoreError;
pub use memory::{MemoryBudget, Reservation};
pub use staging::{SpilledBlock, StagedBlock};
pub use store::{Clock, Store, StoreConfig, Usage};
pub use upkeep::ActivityGuard;
