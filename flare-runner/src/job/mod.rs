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
use flare_fnapi::{ClientContext, JobWorkers, Worker};
use flare_graph::Plan;
use futures::FutureExt;
use itertools::Itertools;
use parking_lot::Mutex;
use prost_types::Struct;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::admin::JobRecord;
use crate::artifacts::Staged;
use crate::error::Result;
use crate::execution::JobMetrics;
use log::JobLog;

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
    /// The first worker of each pool, where it has connected. Asking for another would start it.
    fn first_workers(&self) -> Vec<Arc<Worker>> {
        let workers = self.workers.lock().upgrade();
        let pools = self
            .plan
            .environments
            .keys()
            .filter_map(|id| workers.as_ref()?.pool(id));
        let connected = pools.filter_map(|pool| pool.worker(0).now_or_never()?.ok());
        connected.unique_by(Arc::as_ptr).collect()
    }
}

fn new_job_id() -> String {
    // The leading digits of a version 4 UUID are all random.
    uuid::Uuid::new_v4().simple().to_string()[..ID_DIGITS].to_owned()
}

fn is_job_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
