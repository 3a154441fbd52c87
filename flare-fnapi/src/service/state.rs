//! The state service: each request goes to the handler of the bundle that made it.

use std::sync::Arc;

use beam_model_rs::fn_execution::{
    StateKey, StateRequest, StateResponse, beam_fn_state_server::BeamFnState, state_key::Type,
    state_request, state_response,
};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};

use super::{Worker, server::Registry, worker::Outbound};

/// For each stream. Further requests wait in the connection.
const REQUESTS_IN_FLIGHT: usize = 64;

/// Serves a bundle's side inputs, paged iterables and user state.
pub trait StateHandler: Send + Sync + 'static {
    /// One bundle's requests come one at a time, in the order the worker sent them. An error is
    /// raised in the user's code.
    ///
    /// Requests for user state are handled on an async thread, so they may read a page but must
    /// wait for nothing else. All others may block.
    fn handle(
        &self,
        key: &StateKey,
        request: state_request::Request,
    ) -> Result<state_response::Response, String>;
}

/// A bundle's handler, and the line of requests that wait for it.
pub(super) struct BundleState {
    handler: Arc<dyn StateHandler>,
    /// Closes when the latest request has been handled.
    latest: Mutex<Option<oneshot::Receiver<()>>>,
}

impl BundleState {
    pub(super) fn new(handler: Arc<dyn StateHandler>) -> Self {
        let latest = Mutex::default();
        Self { handler, latest }
    }
}

/// Takes the request's place in its bundle's line at once; the future does the work.
fn answer(worker: &Worker, request: StateRequest) -> impl Future<Output = StateResponse> + use<> {
    let bundle = worker.control.running_bundle(&request.instruction_id);
    let (handled, latest) = oneshot::channel();
    let turn = bundle.map(|bundle| {
        let previous = bundle.state.latest.lock().replace(latest);
        (bundle.state.handler.clone(), previous)
    });
    let outcome = async move {
        let (handler, previous) =
            turn.ok_or_else(|| format!("bundle {:?} is not running", request.instruction_id))?;
        if let Some(previous) = previous {
            let _ = previous.await;
        }
        let (key, operation) = (request.state_key.zip(request.request))
            .ok_or("a state request needs a key and an operation")?;
        // Workers wait for each read of user state, which takes less time than a change of threads.
        // This way the requests that have queued up are also answered in a single write.
        if is_user_state(&key) {
            return handler.handle(&key, operation);
        }
        tokio::task::spawn_blocking(move || {
            let _handled = handled;
            handler.handle(&key, operation)
        })
        .await
        .map_err(|error| format!("the state request was not handled: {error}"))?
    };
    async move {
        let (response, error) = match outcome.await {
            Ok(response) => (Some(response), String::new()),
            Err(error) => (None, error),
        };
        let id = request.id;
        StateResponse {
            id,
            error,
            response,
        }
    }
}

fn is_user_state(key: &StateKey) -> bool {
    matches!(
        key.r#type,
        Some(
            Type::BagUserState(_)
                | Type::MultimapUserState(_)
                | Type::MultimapKeysUserState(_)
                | Type::MultimapEntriesUserState(_)
                | Type::OrderedListUserState(_)
        )
    )
}

#[tonic::async_trait]
impl BeamFnState for Registry {
    type StateStream = Outbound<StateResponse>;

    async fn state(
        &self,
        request: Request<Streaming<StateRequest>>,
    ) -> Result<Response<Self::StateStream>, Status> {
        let worker = self.caller(&request)?;
        let caller = worker.clone();
        let responses = tokio_stream::StreamExt::map_while(request.into_inner(), Result::ok)
            .map(move |request| answer(&caller, request))
            .buffer_unordered(REQUESTS_IN_FLIGHT);
        Ok(worker.respond(responses))
    }
}
