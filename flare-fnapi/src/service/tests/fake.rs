//! A worker that a test plays by hand, over the generated clients.

use std::sync::Arc;

use beam_model_rs::{
    fn_execution::{
        Elements, InstructionRequest, InstructionResponse, ProcessBundleDescriptor,
        ProcessBundleResponse, ProvisionInfo, StateGetResponse, StateKey,
        beam_fn_control_client::BeamFnControlClient, beam_fn_data_client::BeamFnDataClient,
        elements::Data, instruction_request, instruction_response, state_request, state_response,
    },
    pipeline::{FunctionSpec, PTransform},
    urns::fn_api_transforms::runner::{DATA_SINK, DATA_SOURCE},
};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::{Request, Streaming, transport::Channel};

use crate::service::{self, *};

/// Both directions of a stream, from the worker's side.
pub struct Line<Out, In> {
    pub tx: mpsc::Sender<Out>,
    pub rx: Streaming<In>,
}

impl<Out, In> Line<Out, In> {
    pub async fn send(&self, message: Out) {
        self.tx.send(message).await.unwrap();
    }

    pub async fn next(&mut self) -> Option<In> {
        self.rx.message().await.unwrap()
    }
}

/// Opens a two-way stream with a generated client's method.
macro_rules! open {
    ($caller:expr, $client:ident :: $method:ident) => {{
        let (tx, queue) = tokio::sync::mpsc::channel(1);
        let request = $caller.request(tokio_stream::wrappers::ReceiverStream::new(queue));
        let mut client =
            $client::new($caller.channel.clone()).max_decoding_message_size(usize::MAX);
        let response = client.$method(request).await;
        response.map(|response| Line {
            tx,
            rx: response.into_inner(),
        })
    }};
}
pub(super) use open;

/// A registered worker's connection. All of its streams share it, as Python's do.
pub struct Caller {
    pub server: FnApiServer,
    pub channel: Channel,
    pub id: String,
    pub log: Arc<Mutex<Vec<LogLine>>>,
}

impl Caller {
    pub async fn register(provision: ProvisionInfo, agent: &str) -> (Self, PendingWorker) {
        let server = FnApiServer::start().unwrap();
        let log = Arc::new(Mutex::new(Vec::new()));
        let lines = log.clone();
        let pending = server.expect_worker(WorkerRegistration {
            name: "fake-1".into(),
            provision,
            log: Arc::new(move |line| lines.lock().push(line)),
        });
        let endpoint = Channel::from_shared(format!("http://{}", server.endpoint().url)).unwrap();
        let channel = endpoint.user_agent(agent).unwrap().connect().await.unwrap();
        let id = pending.id().to_owned();
        (
            Self {
                server,
                channel,
                id,
                log,
            },
            pending,
        )
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request
            .metadata_mut()
            .insert("worker_id", self.id.parse().unwrap());
        request
    }
}

pub struct Fake {
    pub caller: Caller,
    pub worker: Arc<Worker>,
    pub control: Line<InstructionResponse, InstructionRequest>,
}

impl Fake {
    pub async fn connect(agent: &str) -> Self {
        let (caller, pending) = Caller::register(ProvisionInfo::default(), agent).await;
        let control = open!(caller, BeamFnControlClient::control).unwrap();
        let worker = pending.connected().await;
        Self {
            caller,
            worker,
            control,
        }
    }

    pub async fn with_data() -> (Self, Line<Elements, Elements>) {
        let fake = Self::connect("fake").await;
        let data = fake.open_data().await;
        (fake, data)
    }

    pub async fn open_data(&self) -> Line<Elements, Elements> {
        open!(self.caller, BeamFnDataClient::data).unwrap()
    }

    /// Starts a bundle of [`spec`], and returns it with its instruction id.
    pub async fn start(&mut self) -> (Bundle, String) {
        let bundle = self.worker.start_bundle(spec()).await.unwrap();
        (bundle, self.instruction().await.0)
    }

    pub async fn instruction(&mut self) -> (String, instruction_request::Request) {
        let instruction = self.control.next().await.unwrap();
        (instruction.instruction_id, instruction.request.unwrap())
    }

    pub async fn respond(&self, id: &str, response: instruction_response::Response) {
        let (instruction_id, error, response) = (id.into(), String::new(), Some(response));
        self.control
            .send(InstructionResponse {
                instruction_id,
                error,
                response,
            })
            .await;
    }

    pub async fn succeed(&self, id: &str, response: ProcessBundleResponse) {
        self.respond(id, instruction_response::Response::ProcessBundle(response))
            .await;
    }

    pub async fn fail(&self, id: &str, error: &str) {
        let (instruction_id, error) = (id.into(), error.into());
        self.control
            .send(InstructionResponse {
                instruction_id,
                error,
                response: None,
            })
            .await;
    }
}

/// The descriptor `stage`, with the source `in`, the sinks `out` and `tagged`, and one bag of state.
pub fn spec() -> BundleSpec {
    let port = |(id, urn): (&str, &str)| {
        let spec = Some(FunctionSpec {
            urn: urn.into(),
            ..Default::default()
        });
        (
            id.to_owned(),
            PTransform {
                spec,
                ..Default::default()
            },
        )
    };
    let ports = [
        ("in", DATA_SOURCE),
        ("out", DATA_SINK),
        ("tagged", DATA_SINK),
    ];
    BundleSpec {
        descriptor: Arc::new(ProcessBundleDescriptor {
            id: "stage".into(),
            transforms: ports.map(port).into(),
            ..Default::default()
        }),
        cache_tokens: Vec::new(),
        state: Arc::new(Bag::default()),
    }
}

#[derive(Default)]
struct Bag(Mutex<Vec<u8>>);

impl StateHandler for Bag {
    fn handle(
        &self,
        _: &StateKey,
        request: state_request::Request,
    ) -> Result<state_response::Response, String> {
        let mut bag = self.0.lock();
        match request {
            state_request::Request::Append(append) => bag.extend(append.data),
            state_request::Request::Get(_) => {}
            state_request::Request::Clear(_) => return Err("cannot clear".into()),
        }
        let data = bag.clone().into();
        Ok(state_response::Response::Get(StateGetResponse {
            data,
            ..Default::default()
        }))
    }
}

/// One message of `(transform id, data, is_last)` chunks.
pub fn elements(id: &str, chunks: &[(&str, &[u8], bool)]) -> Elements {
    let chunk = |&(transform_id, data, is_last): &(&str, &[u8], bool)| Data {
        instruction_id: id.into(),
        transform_id: transform_id.into(),
        data: Bytes::copy_from_slice(data),
        is_last,
    };
    Elements {
        data: chunks.iter().map(chunk).collect(),
        timers: Vec::new(),
    }
}

/// The whole output of a bundle that writes `data` to `out`.
pub fn whole_output(id: &str, data: &[u8]) -> Elements {
    elements(id, &[("out", data, true), ("tagged", b"", true)])
}

pub async fn drain(
    output: &mut BundleOutput,
) -> Result<Vec<(service::Channel, Bytes)>, WorkerError> {
    let mut chunks = Vec::new();
    while let Some(chunk) = output.next().await {
        chunks.push(chunk?);
    }
    Ok(chunks)
}
