//! An external merge sort of rows that stays within the store's memory budget.

mod merge;
mod order;
mod run;
#[cfg(test)]
pub mod tests;

use std::thread;

use flare_coders::{Block, Row};
use flare_store::Store;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use order::{Encoded, Order, SortKey};
pub use run::Run;
use run::{ROW_OVERHEAD, RUN_BLOCK_BYTES, RunWriter};

use super::error::BundleError;

/// Larger runs are no faster to make, as gathering their rows misses the CPU's caches.
const MAX_RUN_BYTES: usize = 16 << 20;
const MAX_FAN_IN: usize = 256;

#[derive(Clone, Copy)]
pub struct Sorter<'a> {
    pub store: &'a Store,
    pub order: Order,
    pub stopped: &'a CancellationToken,
}

impl Sorter<'_> {
    /// Deals the rows into `partitions`, each a list of sorted runs, on as many threads.
    pub fn make_runs(
        self,
        input: impl Iterator<Item = Result<Block, BundleError>> + Send,
        partitions: usize,
    ) -> Result<Vec<Vec<Run>>, BundleError> {
        let input = Mutex::new((0usize, input.fuse()));
        let made = in_parallel(0..partitions, |_| {
            let mut made = Vec::new();
            loop {
                let mut reservation = self.store.memory().reserve("sort run", 0);
                let mut blocks = Vec::new();
                let mut input = input.lock();
                input.0 += 1;
                let arrival = input.0;
                for block in &mut input.1 {
                    let block = block?;
                    let fits = reservation.try_grow(block.byte_size() + block.len() * ROW_OVERHEAD);
                    blocks.push(block);
                    if !fits || reservation.size() >= MAX_RUN_BYTES {
                        break;
                    }
                }
                drop(input);
                if blocks.is_empty() {
                    return Ok(made);
                }
                made.push((arrival, run::sort(self, &blocks, partitions)?));
            }
        })?;

        let mut made: Vec<_> = made.into_iter().flatten().collect();
        made.sort_by_key(|(arrival, _)| *arrival);
        let mut runs: Vec<Vec<Run>> = (0..partitions).map(|_| Vec::new()).collect();
        for (_, parts) in made {
            for (partition, run) in runs.iter_mut().zip(parts) {
                partition.push(run);
            }
        }
        Ok(runs)
    }

    /// Visits the rows of `runs` in order, first merging them into fewer if memory is short.
    pub fn merge(
        self,
        mut runs: Vec<Run>,
        visit: impl FnMut(Row) -> Result<(), BundleError>,
    ) -> Result<(), BundleError> {
        let cursor_bytes = runs.iter().map(Run::largest_block).max();
        let cursor_bytes = cursor_bytes.unwrap_or(0).max(RUN_BLOCK_BYTES);
        let mut reservation = self.store.memory().reserve("sort merge", 2 * cursor_bytes);
        let mut fan_in = 2;
        while fan_in < runs.len().min(MAX_FAN_IN) && reservation.try_grow(cursor_bytes) {
            fan_in += 1;
        }
        while runs.len() > fan_in {
            let mut rest = runs.into_iter();
            runs = Vec::new();
            while rest.len() > 0 {
                let mut writer = RunWriter::new(self.store);
                merge::merge(self, rest.by_ref().take(fan_in), |row| writer.push(row))?;
                runs.push(writer.finish()?);
            }
        }
        merge::merge(self, runs, visit)
    }

    /// All of `input` as one run.
    pub fn sort(
        self,
        input: impl Iterator<Item = Result<Block, BundleError>> + Send,
    ) -> Result<Run, BundleError> {
        let mut runs = self.make_runs(input, 1)?.remove(0);
        if runs.len() == 1 {
            return Ok(runs.remove(0));
        }
        let mut writer = RunWriter::new(self.store);
        self.merge(runs, |row| writer.push(row))?;
        writer.finish()
    }
}

/// Gives each item a thread, the first one the caller's.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R, BundleError> + Sync,
) -> Result<Vec<R>, BundleError> {
    let mut items = items.into_iter();
    let first = items.next();
    thread::scope(|scope| {
        let others: Vec<_> = items.map(|item| scope.spawn(|| work(item))).collect();
        let others = others.into_iter().map(|thread| {
            let joined = thread.join();
            joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        first.map(&work).into_iter().chain(others).collect()
    })
}
