//! Jobs, from preparation to the records they leave. Only a live job takes memory.

mod archive;
mod driver;
mod feed;
mod log;
mod options;
pub mod record;
mod registry;

pub use feed::Event;
pub use registry::Jobs;

use std::sync::{Arc, Weak};

use beam_model_rs::pipeline::Pipeline;
use flare_fnapi::{ClientContext, JobWorkers};
use flare_graph::Plan;
use parking_lot::Mutex;
use prost_types::Struct;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::admin::JobRecord;
use crate::artifacts::Staged;
use crate::error::{Error, Result};
use crate::execution::JobMetrics;
use log::JobLog;
use record::State;

const ID_DIGITS: usize = 12;

/// A job that is prepared, running or being cleaned up after.
struct Job {
    id: String,
    pipeline: Pipeline,
    options: Struct,
    plan: Arc<Plan>,
    record: watch::Sender<JobRecord>,
    log: Arc<JobLog>,
    metrics: JobMetrics,
    /// Fires when the job's lease ends or the server stops.
    owner: CancellationToken,
    /// Fires on request, or with `owner`.
    cancel: CancellationToken,
    /// Fires when a job that has been run is asked to drain.
    drain: CancellationToken,
    /// Taken when the job is run.
    preparation: Mutex<Option<Preparation>>,
    workers: Mutex<Weak<JobWorkers>>,
}

struct Preparation {
    client: Option<ClientContext>,
    staged: Option<Staged>,
    run: oneshot::Sender<RunRequest>,
}

/// What a Run call hands to the job's driver.
struct RunRequest {
    client: Option<ClientContext>,
    staged: Option<Staged>,
    /// Answered once the job is on record, or refused.
    accepted: oneshot::Sender<Result<()>>,
}

impl Job {
    /// Waits until the job is in one of `states` or has ended, and returns its state.
    async fn reach(&self, states: &[State]) -> Result<State> {
        let mut record = self.record.subscribe();
        let reached = |record: &JobRecord| states.contains(&record.state()) || record.has_ended();
        let record = record.wait_for(reached).await;
        Ok(record.map_err(|_| Error::Stopping)?.state())
    }
}

fn new_job_id() -> String {
    // The leading digits of a version 4 UUID are all random.
    uuid::Uuid::new_v4().simple().to_string()[..ID_DIGITS].to_owned()
}

fn is_job_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
