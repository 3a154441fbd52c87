//! Starting a bundle on a worker, steering it while it runs, and how it ends.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock, atomic::AtomicUsize},
};

use beam_model_rs::{
    fn_execution::{
        Elements, FinalizeBundleRequest, ProcessBundleDescriptor, ProcessBundleProgressRequest,
        ProcessBundleRequest, ProcessBundleResponse, ProcessBundleSplitRequest,
        ProcessBundleSplitResponse, instruction_request::Request, instruction_response::Response,
        process_bundle_request::CacheToken, process_bundle_split_request::DesiredSplit,
    },
    pipeline::{MonitoringInfo, ParDoPayload},
    urns::{
        fn_api_transforms::runner::{DATA_SINK, DATA_SOURCE},
        standard_p_transforms::primitives::PAR_DO,
    },
};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use prost::Message;
use tokio_util::sync::CancellationToken;

use super::{
    BundleInput, BundleOutput, Channel, StateHandler, Worker, WorkerError, control::Reply,
    input::Inlet, monitoring::Readings, state::BundleState,
};

/// What a bundle runs.
pub struct BundleSpec {
    /// Workers cache descriptors, so one id must always mean the same descriptor.
    pub descriptor: Arc<ProcessBundleDescriptor>,
    pub cache_tokens: Vec<CacheToken>,
    pub state: Arc<dyn StateHandler>,
}

/// A bundle in flight. It has succeeded once `response` is `Ok` and `output` has ended without an
/// error, which happen in either order.
///
/// All of a worker's bundles share one data stream, and a worker that cannot write stops reading.
/// So `output` must be read (or dropped) while `input` is fed and `response` is awaited, and its
/// reader must never wait for another bundle.
pub struct Bundle {
    pub input: BundleInput,
    pub output: BundleOutput,
    pub control: BundleControl,
    pub response: BoxFuture<'static, Result<ProcessBundleResponse, WorkerError>>,
}

/// What the parts of a bundle share with the worker's streams.
pub(super) struct RunningBundle {
    pub(super) id: String,
    /// The worker has responded, or is gone.
    pub(super) ended: CancellationToken,
    /// The bundle's output is worthless. Set before `ended`.
    pub(super) failed: CancellationToken,
    failure: OnceLock<WorkerError>,
    /// Output that came inside the response.
    pub(super) embedded: Mutex<Elements>,
    pub(super) chunks_sent: AtomicUsize,
    pub(super) state: BundleState,
}

impl RunningBundle {
    pub(super) fn fail(&self, error: WorkerError) {
        self.failure.get_or_init(|| error);
        self.failed.cancel();
    }

    /// Why `failed` is set.
    pub(super) fn failure(&self) -> WorkerError {
        let failure = self.failure.get().cloned();
        failure.unwrap_or(WorkerError::Disconnected)
    }

    /// Takes in the worker's response, and leaves in `reply` what the caller should see.
    pub(super) fn end(&self, reply: &mut Reply) {
        match reply {
            Ok(Some(Response::ProcessBundle(response))) => {
                *self.embedded.lock() = response.elements.take().unwrap_or_default();
            }
            Ok(_) => self.fail(WorkerError::UnexpectedResponse("bundle")),
            Err(error) => self.fail(error.clone()),
        }
        if let (Ok(_), Some(failure)) = (&reply, self.failure.get()) {
            *reply = Err(failure.clone());
        }
        self.ended.cancel();
    }
}

impl Worker {
    /// Asks the worker to process a bundle. Cancel-safe.
    ///
    /// Until a worker has opened its data stream, its bundles start one at a time.
    pub async fn start_bundle(self: &Arc<Self>, spec: BundleSpec) -> Result<Bundle, WorkerError> {
        let bundle = Arc::new(RunningBundle {
            id: self.next_request_id(),
            ended: self.closed.child_token(),
            failed: self.closed.child_token(),
            failure: OnceLock::new(),
            embedded: Mutex::default(),
            chunks_sent: AtomicUsize::new(0),
            state: BundleState::new(spec.state),
        });
        let (inlets, channels) = ports_of(&spec.descriptor);
        let output = BundleOutput::new(self.clone(), bundle.clone(), channels);
        let request = Request::ProcessBundle(ProcessBundleRequest {
            process_bundle_descriptor_id: spec.descriptor.id.clone(),
            cache_tokens: spec.cache_tokens,
            ..Default::default()
        });
        self.control.offer(spec.descriptor);

        let mut last_started = self.data.turn_to_start().await;
        let reply = self
            .instruct(bundle.id.clone(), request, Some(bundle.clone()))
            .await?;
        *last_started = Some(bundle.ended.clone());

        let control = BundleControl {
            worker: self.clone(),
            instruction_id: bundle.id.clone(),
            readings: Arc::default(),
        };
        let responder = control.clone();
        let response = async move {
            responder
                .response(responder.worker.reply(reply).await)
                .await
        };
        Ok(Bundle {
            input: BundleInput::new(self.clone(), bundle, inlets),
            output,
            control,
            response: response.boxed(),
        })
    }
}

/// Every way into and out of a bundle. A timer family is both.
fn ports_of(descriptor: &ProcessBundleDescriptor) -> (BTreeSet<Inlet>, BTreeSet<Channel>) {
    let (mut inlets, mut channels) = (BTreeSet::new(), BTreeSet::new());
    for (id, transform) in &descriptor.transforms {
        let Some(spec) = &transform.spec else {
            continue;
        };
        match spec.urn.as_str() {
            DATA_SOURCE => _ = inlets.insert(Inlet::source(id)),
            DATA_SINK => _ = channels.insert(Channel::Sink(id.clone())),
            PAR_DO => {
                // The worker itself reports a payload that does not parse.
                let par_do = ParDoPayload::decode(spec.payload.clone()).unwrap_or_default();
                for family_id in par_do.timer_family_specs.into_keys() {
                    inlets.insert(Inlet::timers(id, &family_id));
                    let transform_id = id.clone();
                    channels.insert(Channel::Timers {
                        transform_id,
                        family_id,
                    });
                }
            }
            _ => {}
        }
    }
    (inlets, channels)
}

/// Requests about one bundle.
#[derive(Clone)]
pub struct BundleControl {
    worker: Arc<Worker>,
    instruction_id: String,
    /// Locked while a progress request is open, whose answer may come after the bundle's response.
    readings: Arc<tokio::sync::Mutex<Readings>>,
}

impl BundleControl {
    /// The latest known value of each of the bundle's metrics; none before the worker begins it.
    pub async fn progress(&self) -> Result<Vec<MonitoringInfo>, WorkerError> {
        let mut readings = self.readings.clone().lock_owned().await;
        let worker = self.worker.clone();
        let instruction_id = self.instruction_id.clone();
        let request = ProcessBundleProgressRequest { instruction_id };
        // A task of its own, so that what the worker reports is kept even if the caller gives up.
        let asking = tokio::spawn(async move {
            let response = worker.call(Request::ProcessBundleProgress(request)).await?;
            let Some(Response::ProcessBundleProgress(response)) = response else {
                return Err(WorkerError::UnexpectedResponse("progress"));
            };
            let (infos, payloads) = (response.monitoring_infos, response.monitoring_data);
            Ok(readings.update(worker.full_infos(infos, payloads).await?))
        });
        asking.await.unwrap_or(Err(WorkerError::Disconnected))
    }

    /// Asks the worker to keep `fraction` of the work that remains and give up the rest. A worker
    /// that declines answers with an empty response.
    pub async fn split(
        &self,
        source_id: &str,
        fraction: f64,
        estimated_input_elements: i64,
    ) -> Result<ProcessBundleSplitResponse, WorkerError> {
        let desired = DesiredSplit {
            fraction_of_remainder: fraction,
            estimated_input_elements,
            allowed_split_points: Vec::new(),
        };
        let request = Request::ProcessBundleSplit(ProcessBundleSplitRequest {
            instruction_id: self.instruction_id.clone(),
            desired_splits: BTreeMap::from([(source_id.to_owned(), desired)]),
        });
        match self.worker.call(request).await? {
            Some(Response::ProcessBundleSplit(response)) => Ok(response),
            // Python sends no body when none of its sources could split.
            None => Ok(ProcessBundleSplitResponse::default()),
            Some(_) => Err(WorkerError::UnexpectedResponse("split")),
        }
    }

    /// Runs the bundle's finalization callbacks. Call it once the bundle is durable.
    pub async fn finalize(&self) -> Result<(), WorkerError> {
        let instruction_id = self.instruction_id.clone();
        let request = Request::FinalizeBundle(FinalizeBundleRequest { instruction_id });
        self.worker.call(request).await.map(drop)
    }

    async fn response(&self, reply: Reply) -> Result<ProcessBundleResponse, WorkerError> {
        let Some(Response::ProcessBundle(mut response)) = reply? else {
            return Err(WorkerError::UnexpectedResponse("bundle"));
        };
        let infos = std::mem::take(&mut response.monitoring_infos);
        let payloads = std::mem::take(&mut response.monitoring_data);
        let infos = self.worker.full_infos(infos, payloads).await?;
        response.monitoring_infos = self.readings.lock().await.update(infos);
        Ok(response)
    }
}
