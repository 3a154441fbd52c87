//! Runs a planned job: the scheduler says what is ready, and each bundle commits to the store.

mod collections;
mod context;
mod driver;
mod error;
mod keys;
mod lineage;
mod metrics;
mod nodes;
mod paged_values;
mod runner;
mod script;
mod side_input;
mod sort;
mod trimming;
mod user_state;
mod windowing;
mod worker;

use std::sync::Arc;

use flare_fnapi::JobWorkers;
use flare_graph::Plan;
use flare_store::Store;
use tokio_util::sync::CancellationToken;

pub use error::ExecutionError;
pub use lineage::has_refreshing_global_side_input;
pub use metrics::JobMetrics;

pub struct Execution {
    pub job_id: String,
    pub plan: Arc<Plan>,
    pub store: Store,
    pub metrics: JobMetrics,
    /// Tells the user of trouble that the job got past.
    pub report: Arc<dyn Fn(String) + Send + Sync>,
    /// Asks the job to stop reading its sources, and to finish what it has read.
    pub drain: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Everything the job did is durable.
    Done,
    /// The same, after a drain.
    Drained,
    Cancelled,
}

impl Execution {
    pub async fn run(
        self,
        workers: &JobWorkers,
        cancel: CancellationToken,
    ) -> Result<Outcome, ExecutionError> {
        driver::drive(self, workers, cancel).await
    }
}
