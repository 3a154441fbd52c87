//! Takes one bundle through a worker: input, output, state requests and splits, all at once.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use beam_model_rs::fn_execution::ProcessBundleResponse;
use beam_model_rs::fn_execution::process_bundle_request::{CacheToken, cache_token};
use flare_fnapi::{BundleControl, BundleSpec, Worker, WorkerError};
use tokio_util::sync::CancellationToken;

use super::WorkerNode;
use super::data::{self, Input, Output};
use super::splitter::Splitter;
use super::state::StageState;
use crate::execution::context::{Bundle, Context, Span};
use crate::execution::error::BundleError;
use crate::execution::side_input::Snapshot;
use crate::execution::user_state::BundleState;

/// A bundle's view of user state, and the name under which the worker may cache it.
pub type UserState = (Arc<BundleState>, u64);

/// A bundle that its worker has finished, ready to commit.
#[derive(Default)]
pub struct Processed {
    /// What is left of the input after splits.
    pub input: Vec<Span>,
    pub output: Output,
    pub response: ProcessBundleResponse,
    /// None if there was nothing for a worker to do.
    pub control: Option<BundleControl>,
}

impl WorkerNode {
    pub(super) async fn process(
        self: &Arc<Self>,
        context: &Arc<Context>,
        bundle: &Bundle,
        worker: &Arc<Worker>,
        input: Input,
        user_state: Option<UserState>,
    ) -> Result<Processed, BundleError> {
        match self
            .exchange(context, bundle, worker, input, user_state)
            .await
        {
            Err(BundleError::Worker(WorkerError::Disconnected)) => Err(BundleError::WorkerLost(
                self.pool.workers.describe_loss(worker).await,
            )),
            processed => processed,
        }
    }

    async fn exchange(
        self: &Arc<Self>,
        context: &Arc<Context>,
        bundle: &Bundle,
        worker: &Arc<Worker>,
        input: Input,
        user_state: Option<UserState>,
    ) -> Result<Processed, BundleError> {
        let (user_state, state_token) = user_state.unzip();
        let draining = self
            .drain_descriptor
            .as_ref()
            .filter(|_| context.job.drain.is_cancelled());
        let sides = self.stage.side_inputs.iter();
        let snapshots: Vec<_> = sides
            .map(|side| Some(context.side_inputs.view(side.edge)?.lock().snapshot()))
            .collect();
        let spec = BundleSpec {
            descriptor: draining.unwrap_or(&self.descriptor).clone(),
            cache_tokens: self.cache_tokens(&snapshots, state_token),
            state: Arc::new(StageState {
                context: context.clone(),
                node: self.clone(),
                user_state,
                snapshots,
            }),
        };
        let running = worker.start_bundle(spec).await?;
        let element_limit = AtomicU64::new(u64::MAX);
        let answered = CancellationToken::new();
        let may_split = self.may_split && draining.is_none();
        let splitter = Splitter::new(
            context,
            self,
            bundle,
            &running.control,
            &element_limit,
            may_split,
        );

        let feed = data::feed(&self.stage, input, running.input, &element_limit);
        let respond = async {
            let response = running.response.await;
            answered.cancel();
            Ok(response)
        };
        // A worker's failure also shows on its data streams, but only the response explains it.
        let (fed, output, response, input) = tokio::try_join!(
            async { defer_worker_error(feed.await) },
            async { defer_worker_error(data::drain(context, &self.stage, running.output).await) },
            respond,
            async { defer_worker_error(splitter.watch(&answered).await) },
        )?;
        let response = response?;
        fed?;
        Ok(Processed {
            input: input?,
            output: output?,
            response,
            control: Some(running.control),
        })
    }

    fn cache_tokens(
        &self,
        snapshots: &[Option<Arc<Snapshot>>],
        user_state: Option<u64>,
    ) -> Vec<CacheToken> {
        let sides = self.stage.side_inputs.iter().zip(snapshots);
        let side_inputs = sides.map(|(side, snapshot)| {
            let version = snapshot.as_ref().map_or(0, |snapshot| snapshot.version);
            CacheToken {
                token: format!("side input {} at {version}", side.edge.0).into(),
                r#type: Some(cache_token::Type::SideInput(cache_token::SideInput {
                    transform_id: side.transform_id.clone(),
                    side_input_id: side.side_input_id.clone(),
                })),
            }
        });
        let user_state = user_state.map(|token| CacheToken {
            token: format!("state since {token}").into(),
            r#type: Some(cache_token::Type::UserState(cache_token::UserState {})),
        });
        side_inputs.chain(user_state).collect()
    }
}

fn defer_worker_error<T>(
    result: Result<T, BundleError>,
) -> Result<Result<T, WorkerError>, BundleError> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(BundleError::Worker(error)) => Ok(Err(error)),
        Err(fatal) => Err(fatal),
    }
}
