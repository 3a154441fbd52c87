//! How many workers an environment gets, and how much memory.

use std::{num::NonZero, thread};

use beam_model_rs::{
    pipeline::Environment,
    urns::standard_resource_hints::{CPU_COUNT, MAX_ACTIVE_BUNDLES_PER_WORKER, MIN_RAM_BYTES},
};
use bytesize::{GIB, MIB};
use sysinfo::{MemoryRefreshKind, System};

use super::LaunchError;

/// Jobs without hints that always fit side by side, given a gibibyte each.
const ORDINARY_JOBS: u64 = 4;
/// A Python process with Beam imported and its state cache full.
const SINGLE_CORE_WORKER_BYTES: u64 = 256 * MIB;
const MIN_MULTI_CORE_WORKER_BYTES: u64 = 256 * MIB;
/// Keeps a JVM's heap small enough for compressed pointers.
const MAX_ORDINARY_WORKER_BYTES: u64 = 32 * GIB;

/// What all workers together may use.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    pub cores: usize,
    pub memory: u64,
}

impl Capacity {
    pub fn of_machine(worker_memory: Option<u64>) -> Self {
        Self {
            cores: thread::available_parallelism().map_or(1, NonZero::get),
            memory: worker_memory.unwrap_or_else(|| machine_memory() / 4 * 3),
        }
    }

    /// What a job without hints may take.
    fn ordinary_share(self) -> u64 {
        (self.memory / ORDINARY_JOBS).max(GIB).min(self.memory)
    }
}

fn machine_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let limit = system.cgroup_limits().map(|cgroup| cgroup.total_memory);
    system.total_memory().min(limit.unwrap_or(u64::MAX))
}

/// Beam's resource hints. Zero counts as absent.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Hints {
    pub min_ram: Option<u64>,
    pub cpu_count: Option<usize>,
    pub max_active_bundles: Option<usize>,
}

impl Hints {
    pub fn of(environment: &Environment) -> Result<Self, LaunchError> {
        let read = |urn: &str| {
            let Some(hint) = environment.resource_hints.get(urn) else {
                return Ok(None);
            };
            let text = String::from_utf8_lossy(hint);
            let number = text.parse::<usize>().map_err(|_| {
                LaunchError::Environment(format!("hint {urn} is {text:?}, not a whole number"))
            })?;
            Ok((number > 0).then_some(number))
        };
        Ok(Self {
            min_ram: read(MIN_RAM_BYTES)?.map(|bytes| bytes as u64),
            cpu_count: read(CPU_COUNT)?,
            max_active_bundles: read(MAX_ACTIVE_BUNDLES_PER_WORKER)?,
        })
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            min_ram: self.min_ram.or(other.min_ram),
            cpu_count: self.cpu_count.or(other.cpu_count),
            max_active_bundles: self.max_active_bundles.or(other.max_active_bundles),
        }
    }
}

/// How an environment's workers can use several cores.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parallelism {
    /// One worker runs a bundle on each core, as in Java and Go.
    Threads,
    /// Each core needs its own worker, as in Python.
    Processes,
    /// All workers would share one Python interpreter.
    None,
}

/// The size of one environment's pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Size {
    pub workers: usize,
    /// Bundles that may run at once, over all the workers.
    pub slots: usize,
    /// The same for bundles that use state.
    pub stateful_slots: usize,
    /// Bytes reserved for each worker.
    pub worker_memory: u64,
}

impl Size {
    /// A pool on this machine, one of `pools` that share the job's memory.
    pub fn local(parallelism: Parallelism, hints: Hints, capacity: Capacity, pools: usize) -> Self {
        let unlimited = Self::external(parallelism, hints, capacity);
        let pools = pools.max(1) as u64;
        let share = capacity.ordinary_share() / pools;
        let min_ram = hints.min_ram.unwrap_or(0);
        if parallelism == Parallelism::Threads {
            let ordinary = share.clamp(MIN_MULTI_CORE_WORKER_BYTES, MAX_ORDINARY_WORKER_BYTES);
            return Self {
                worker_memory: ordinary.max(min_ram),
                ..unlimited
            };
        }
        let worker_memory = SINGLE_CORE_WORKER_BYTES.max(min_ram);
        let fitting = |bytes: u64| (bytes / worker_memory) as usize;
        // Asking for cores lets a job go past its share, though not past all there is.
        let asked = (hints.cpu_count.unwrap_or(0)).min(fitting(capacity.memory / pools));
        let workers = fitting(share).max(asked).clamp(1, unlimited.workers);
        Self {
            workers,
            slots: workers,
            stateful_slots: workers,
            worker_memory,
        }
    }

    /// A pool that someone else runs, and whose memory is theirs.
    pub fn external(parallelism: Parallelism, hints: Hints, capacity: Capacity) -> Self {
        let cores = (capacity.cores).min(hints.max_active_bundles.unwrap_or(usize::MAX));
        let (workers, slots) = match parallelism {
            Parallelism::Threads => (1, cores),
            Parallelism::Processes => (cores, cores),
            Parallelism::None => (1, 1),
        };
        // Such a bundle spends half its time waiting for its state, which another thread can use.
        let has_spare_threads =
            parallelism == Parallelism::Threads && hints.max_active_bundles.is_none();
        Self {
            workers,
            slots,
            stateful_slots: if has_spare_threads { 2 * slots } else { slots },
            worker_memory: 0,
        }
    }

    pub fn memory(self) -> u64 {
        self.worker_memory.saturating_mul(self.workers as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::{Parallelism::*, *};

    const LAPTOP: Capacity = Capacity {
        cores: 8,
        memory: 12 * GIB,
    };

    fn hints(min_ram_gib: u64, cpu_count: usize, max_active_bundles: usize) -> Hints {
        Hints {
            min_ram: (min_ram_gib > 0).then_some(min_ram_gib * GIB),
            cpu_count: (cpu_count > 0).then_some(cpu_count),
            max_active_bundles: (max_active_bundles > 0).then_some(max_active_bundles),
        }
    }

    #[test]
    fn pools_follow_the_machine_and_the_hints() {
        let small = Capacity {
            memory: GIB,
            ..LAPTOP
        };
        // Expected: workers, slots, MiB for each worker.
        for (parallelism, hints, capacity, pools, expected) in [
            (Threads, hints(0, 0, 0), LAPTOP, 1, (1, 8, 3072)),
            (Threads, hints(0, 0, 0), LAPTOP, 2, (1, 8, 1536)),
            (Threads, hints(0, 0, 0), small, 1, (1, 8, 1024)),
            (Threads, hints(8, 0, 2), LAPTOP, 1, (1, 2, 8192)),
            (Processes, hints(0, 0, 0), LAPTOP, 1, (8, 8, 256)),
            (Processes, hints(0, 0, 0), small, 1, (4, 4, 256)),
            (Processes, hints(0, 0, 3), LAPTOP, 1, (3, 3, 256)),
            (Processes, hints(0, 64, 0), LAPTOP, 1, (8, 8, 256)),
            (Processes, hints(2, 0, 0), LAPTOP, 1, (1, 1, 2048)),
            (Processes, hints(2, 4, 0), LAPTOP, 1, (4, 4, 2048)),
            (Processes, hints(2, 8, 0), LAPTOP, 1, (6, 6, 2048)),
            (Processes, hints(20, 8, 0), LAPTOP, 1, (1, 1, 20480)),
        ] {
            let size = Size::local(parallelism, hints, capacity, pools);
            assert_eq!(
                (size.workers, size.slots, size.worker_memory / MIB),
                expected
            );
        }
    }

    #[test]
    fn four_ordinary_jobs_fit_side_by_side() {
        for (cores, gib) in [(2, 4), (8, 6), (16, 12), (64, 96)] {
            let memory = gib * GIB;
            for parallelism in [Threads, Processes] {
                let size =
                    Size::local(parallelism, Hints::default(), Capacity { cores, memory }, 1);
                assert!(4 * size.memory() <= memory, "{size:?} in {gib} GiB");
            }
        }
    }
}
