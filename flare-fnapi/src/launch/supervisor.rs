//! One worker's life: started, connected, and in the end lost or stopped.

use std::{collections::BTreeMap, future, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    LaunchError,
    launcher::{Launched, Launcher},
    output::Output,
    process::describe_exit,
};
use crate::{FnApiServer, LogSink, PendingWorker, Worker, WorkerRegistration};

/// A dying worker's connection closes a moment before its exit status is known.
const EXIT_STATUS_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) enum WorkerState {
    Starting,
    Connected(Arc<Worker>),
    /// It never connected.
    Failed(LaunchError),
    /// It connected and is gone. Holds its name, how it ended, and its last output.
    Ended(String),
}

/// Starts a job's workers, and watches each from a task of its own.
pub(super) struct Supervisor {
    pub job_id: String,
    pub server: FnApiServer,
    pub log: LogSink,
    /// The job's own choice, if it made one.
    pub connect_timeout: Option<Duration>,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    /// Every worker that the job has had, by name.
    pub workers: Mutex<BTreeMap<String, watch::Receiver<WorkerState>>>,
}

impl Supervisor {
    pub fn start(
        self: &Arc<Self>,
        launcher: Arc<Launcher>,
        memory: u64,
    ) -> watch::Receiver<WorkerState> {
        let (state, watcher) = watch::channel(WorkerState::Starting);
        let mut workers = self.workers.lock();
        let name = format!("{}-{}", launcher.label(), workers.len() + 1);
        workers.insert(name.clone(), watcher.clone());
        let supervisor = self.clone();
        self.tasks.spawn(async move {
            let end = supervisor.run(&name, &launcher, memory, &state).await;
            state.send_replace(end.map_or_else(WorkerState::Failed, WorkerState::Ended));
        });
        watcher
    }

    pub fn connected(&self) -> Vec<Arc<Worker>> {
        let workers = self.workers.lock();
        let connected = workers.values().filter_map(|state| match &*state.borrow() {
            WorkerState::Connected(worker) if worker.is_connected() => Some(worker.clone()),
            _ => None,
        });
        connected.collect()
    }

    async fn run(
        &self,
        name: &str,
        launcher: &Launcher,
        memory: u64,
        state: &watch::Sender<WorkerState>,
    ) -> Result<String, LaunchError> {
        if self.stop.is_cancelled() {
            return Err(LaunchError::Stopped);
        }
        let output = Output::new(name, self.log.clone());
        let report =
            |what| output.explain(&format!("worker {name}{} {what}", launcher.whereabouts()));
        let pending = self.server.expect_worker(WorkerRegistration {
            name: name.to_owned(),
            provision: launcher.provision(&self.job_id),
            log: output.sink(),
        });
        let id = pending.id().to_owned();
        output.hide_worker_id(&id);
        let mut launched =
            (launcher.launch(name, &id, memory, output.clone())).map_err(|error| {
                LaunchError::Worker(report(format!("could not be started: {error}")))
            })?;

        let limit = self.connect_timeout.unwrap_or(launcher.connect_timeout());
        let connecting = timeout(limit, self.connect(&pending, &mut launched));
        let life = match self.stop.run_until_cancelled(connecting).await {
            Some(Ok(Ok(worker))) => {
                state.send_replace(WorkerState::Connected(worker.clone()));
                Ok(self
                    .watch(&worker, &mut launched, launcher.exit_grace())
                    .await)
            }
            Some(Ok(Err(failure))) => Err(Some(failure)),
            Some(Err(_)) => Err(Some(format!(
                "did not connect within {} s",
                limit.as_secs()
            ))),
            None => Err(None),
        };
        match launched {
            Launched::Process(process) => process.stop().await,
            Launched::InPool(pool) => pool.stop(&id).await,
        }
        // Only now is the last output complete.
        life.map(report).map_err(|failure| match failure {
            Some(failure) => LaunchError::Worker(report(failure)),
            None => LaunchError::Stopped,
        })
    }

    async fn connect(
        &self,
        pending: &PendingWorker,
        launched: &mut Launched<'_>,
    ) -> Result<Arc<Worker>, String> {
        if let Launched::InPool(pool) = launched {
            let started = pool.start(pending.id(), &self.server.endpoint()).await;
            started.map_err(|why| format!("could not be started: {why}"))?;
        }
        tokio::select! {
            biased;
            worker = pending.connected() => Ok(worker),
            exit = exited(launched) => Err(format!("{exit} before it connected")),
        }
    }

    /// Waits for the worker's end or the job's, and says how the worker ended.
    async fn watch(&self, worker: &Worker, launched: &mut Launched<'_>, grace: Duration) -> String {
        let (wait, otherwise) = tokio::select! {
            biased;
            () = self.stop.cancelled() => (grace, "was stopped"),
            () = worker.disconnected() => (EXIT_STATUS_WAIT, "lost its connection"),
            _ = exited(launched) => (EXIT_STATUS_WAIT, "exited"),
        };
        worker.disconnect();
        if let Launched::Process(_) = launched
            && let Ok(exit) = timeout(wait, exited(launched)).await
        {
            return exit;
        }
        otherwise.to_owned()
    }
}

/// How a worker's process exited. A pool does not tell.
async fn exited(launched: &mut Launched<'_>) -> String {
    match launched {
        Launched::Process(process) => describe_exit(process.exited().await),
        Launched::InPool(_) => future::pending().await,
    }
}
