//! The workers of one environment, started and restarted as they are asked for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    LaunchError,
    launcher::Launcher,
    sizing::Size,
    supervisor::{Supervisor, WorkerState},
};
use crate::Worker;

/// The workers of one environment of one job.
pub struct Pool {
    supervisor: Arc<Supervisor>,
    launcher: Arc<Launcher>,
    size: Size,
    /// The latest worker in each of the pool's places.
    places: Mutex<Vec<Option<watch::Receiver<WorkerState>>>>,
}

impl Pool {
    /// Starts the first worker.
    pub(super) fn start(supervisor: Arc<Supervisor>, launcher: Arc<Launcher>, size: Size) -> Self {
        let pool = Self {
            supervisor,
            launcher,
            size,
            places: Mutex::new(vec![None; size.workers]),
        };
        pool.occupant(0);
        pool
    }

    /// How many bundles may run at once.
    pub fn slots(&self) -> usize {
        self.size.slots
    }

    /// How many may if they use state. At least [`Pool::slots`].
    pub fn stateful_slots(&self) -> usize {
        self.size.stateful_slots
    }

    /// The worker for a slot, once it has connected. Cancel-safe.
    ///
    /// A worker that was lost is replaced. One that never connected is not: its error is final.
    pub async fn worker(&self, slot: usize) -> Result<Arc<Worker>, LaunchError> {
        if self.supervisor.stop.is_cancelled() {
            return Err(LaunchError::Stopped);
        }
        let mut occupant = self.occupant(slot);
        let started = occupant.wait_for(|state| !matches!(state, WorkerState::Starting));
        match started.await.as_deref() {
            Ok(WorkerState::Connected(worker)) => Ok(worker.clone()),
            Ok(WorkerState::Failed(error)) => Err(error.clone()),
            Ok(WorkerState::Ended(how)) => Err(LaunchError::Worker(how.clone())),
            Ok(WorkerState::Starting) | Err(_) => Err(LaunchError::Stopped),
        }
    }

    /// Names a worker that has disconnected, with how it exited and its last output.
    pub async fn describe_loss(&self, worker: &Arc<Worker>) -> String {
        worker.disconnect();
        let watcher = self.supervisor.workers.lock().get(worker.name()).cloned();
        if let Some(mut watcher) = watcher
            && let Ok(WorkerState::Ended(how)) = watcher
                .wait_for(|state| matches!(state, WorkerState::Ended(_)))
                .await
                .as_deref()
        {
            return how.clone();
        }
        format!("worker {} lost its connection", worker.name())
    }

    fn occupant(&self, slot: usize) -> watch::Receiver<WorkerState> {
        let mut places = self.places.lock();
        let place = &mut places[slot % self.size.workers];
        place.take_if(|occupant| match &*occupant.borrow() {
            WorkerState::Starting | WorkerState::Failed(_) => false,
            WorkerState::Connected(worker) => !worker.is_connected(),
            WorkerState::Ended(_) => true,
        });
        let start = || (self.supervisor).start(self.launcher.clone(), self.size.worker_memory);
        place.get_or_insert_with(start).clone()
    }
}
