//! Letting jobs start in order of arrival, as worker memory comes free.

use std::{collections::BTreeSet, sync::Arc};

use bytesize::{ByteSize, MIB};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::LaunchError;

/// The memory of all workers together.
pub(super) struct Admission {
    limit_mib: u32,
    free_mib: Arc<Semaphore>,
    holders: Arc<Mutex<BTreeSet<String>>>,
}

/// An amount of memory that is known to fit within the limit.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    mib: u32,
}

/// A job's memory, given back on drop.
pub(super) struct Reservation {
    job_id: String,
    holders: Arc<Mutex<BTreeSet<String>>>,
    _permit: OwnedSemaphorePermit,
}

impl Admission {
    pub fn new(limit: u64) -> Self {
        let limit_mib = mib(limit);
        Self {
            limit_mib,
            free_mib: Arc::new(Semaphore::new(limit_mib as usize)),
            holders: Arc::default(),
        }
    }

    /// Refuses an amount that could never be reserved.
    pub fn demand(&self, bytes: u64) -> Result<Demand, LaunchError> {
        let mib = mib(bytes);
        if mib > self.limit_mib {
            return Err(LaunchError::TooLarge {
                needed: ByteSize(bytes),
                limit: ByteSize::mib(self.limit_mib.into()),
            });
        }
        Ok(Demand { mib })
    }

    /// Waits behind earlier jobs, telling `on_wait` why.
    pub async fn reserve(
        &self,
        job_id: &str,
        demand: Demand,
        on_wait: impl FnOnce(String),
    ) -> Result<Reservation, LaunchError> {
        let permit = match self.free_mib.clone().try_acquire_many_owned(demand.mib) {
            Ok(permit) => permit,
            Err(_) => {
                on_wait(self.reason_to_wait(demand));
                let permit = self.free_mib.clone().acquire_many_owned(demand.mib).await;
                permit.map_err(|_| LaunchError::Stopped)?
            }
        };
        if demand.mib > 0 {
            self.holders.lock().insert(job_id.to_owned());
        }
        Ok(Reservation {
            job_id: job_id.to_owned(),
            holders: self.holders.clone(),
            _permit: permit,
        })
    }

    fn reason_to_wait(&self, demand: Demand) -> String {
        let holders = Vec::from_iter(self.holders.lock().iter().cloned());
        format!(
            "Waiting for worker memory: this job needs {} of the {} that --worker-memory allows, \
             and earlier jobs come first (running: {}).",
            ByteSize::mib(demand.mib.into()),
            ByteSize::mib(self.limit_mib.into()),
            holders.join(", "),
        )
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.holders.lock().remove(&self.job_id);
    }
}

fn mib(bytes: u64) -> u32 {
    u32::try_from(bytes / MIB).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_small_job_does_not_overtake_a_waiting_one_unless_that_gives_up() {
        let admission = Admission::new(100 * MIB);
        let reserve = |job, mib| {
            let demand = admission.demand(mib * MIB).unwrap();
            Box::pin(admission.reserve(job, demand, |_| ()))
        };
        let _running = reserve("running", 60).await.unwrap();
        let (mut large, mut small) = (reserve("large", 80), reserve("small", 10));
        assert!((&mut large).now_or_never().is_none());
        assert!((&mut small).now_or_never().is_none());
        assert!(reserve("external", 0).now_or_never().is_some());
        drop(large);
        assert!(small.now_or_never().is_some());
    }
}
