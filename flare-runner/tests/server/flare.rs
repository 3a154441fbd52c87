//! A data directory of a test's own, with the commands and calls that reach its server.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use beam_model_rs::job_management::job_message::MessageImportance;
use beam_model_rs::job_management::job_messages_response::Response;
use beam_model_rs::job_management::job_service_client::JobServiceClient;
pub use beam_model_rs::job_management::job_state::Enum as State;
use beam_model_rs::job_management::*;
use beam_model_rs::pipeline::Pipeline;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use prost_types::Struct;
use serde_json::Value;
use tempfile::TempDir;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

pub struct Flare {
    pub scratch: TempDir,
}

/// A command that has printed its first line. Dropping it kills it.
pub struct Running {
    pub child: Child,
    pub line: String,
}

impl Flare {
    pub fn new() -> Self {
        Self {
            scratch: TempDir::new().unwrap(),
        }
    }

    pub fn data_dir(&self) -> PathBuf {
        self.scratch.path().join("data dir")
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flare"));
        command
            .args(args)
            .env("FLARE_DATA_DIR", self.data_dir())
            .env("FLARE_LOG", "warn")
            .current_dir(&self.scratch);
        command
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Checks that a command fails with one line that holds `expected`.
    #[track_caller]
    pub fn fails(&self, args: &[&str], expected: &str) {
        let output = self.command(args).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{args:?}: {output:?}");
        assert!(
            stderr.lines().count() == 1 && stderr.contains(expected),
            "{args:?}: {stderr}"
        );
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::new(&mut self.command(args))
    }

    /// Starts a background server on a free port.
    pub async fn up(&self, flags: &[&str]) -> Api {
        Api::connect(last_word(
            &self.ok(&[&["up", "--job-port=0"], flags].concat()),
        ))
        .await
    }

    pub fn is_up(&self) -> bool {
        self.command(&["status"]).output().unwrap().status.success()
    }

    /// One field of each listed job.
    pub fn jobs(&self, field: &str) -> Vec<String> {
        let jobs: Vec<Value> = serde_json::from_str(&self.ok(&["jobs", "--json"])).unwrap();
        jobs.iter()
            .map(|job| job[field].as_str().unwrap_or_default().to_owned())
            .collect()
    }
}

impl Drop for Flare {
    fn drop(&mut self) {
        let _ = self.command(&["down"]).output();
    }
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        Self { child, line }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&mut self, signal: Signal) -> std::process::ExitStatus {
        kill(self.pid(), signal).unwrap();
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Api {
    pub endpoint: String,
    pub channel: Channel,
}

/// One item of a message stream.
#[derive(Debug, PartialEq)]
pub enum Heard {
    State(State),
    Message(MessageImportance, String),
}

impl Api {
    pub async fn connect(endpoint: &str) -> Self {
        let address = Channel::from_shared(format!("http://{endpoint}")).unwrap();
        Self {
            endpoint: endpoint.to_owned(),
            channel: address.connect().await.unwrap(),
        }
    }

    pub fn client(&self) -> JobServiceClient<Channel> {
        JobServiceClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX)
    }

    pub async fn prepare(
        &self,
        pipeline: Pipeline,
        options: &[(&str, &str)],
    ) -> Result<String, Status> {
        let fields = options
            .iter()
            .map(|&(name, value)| (format!("beam:option:{name}:v1"), value.into()));
        let request = PrepareJobRequest {
            pipeline: Some(pipeline),
            pipeline_options: Some(Struct {
                fields: fields.collect(),
            }),
            job_name: "job".into(),
        };
        Ok(self
            .client()
            .prepare(request)
            .await?
            .into_inner()
            .preparation_id)
    }

    pub async fn run(&self, id: &str) -> Result<(), Status> {
        let request = RunJobRequest {
            preparation_id: id.into(),
            ..Default::default()
        };
        assert_eq!(self.client().run(request).await?.into_inner().job_id, id);
        Ok(())
    }

    pub async fn submit(&self, pipeline: Pipeline, options: &[(&str, &str)]) -> String {
        let id = self.prepare(pipeline, options).await.unwrap();
        self.run(&id).await.unwrap();
        id
    }

    pub async fn cancel(&self, id: &str) -> State {
        let response = self
            .client()
            .cancel(CancelJobRequest { job_id: id.into() })
            .await;
        response.unwrap().get_ref().state()
    }

    pub async fn drain(&self, id: &str) -> Result<State, Status> {
        let request = DrainJobRequest { job_id: id.into() };
        Ok(self.client().drain(request).await?.get_ref().state())
    }

    pub async fn state(&self, id: &str) -> Result<State, Status> {
        let response = self
            .client()
            .get_state(GetJobStateRequest { job_id: id.into() })
            .await?;
        Ok(response.get_ref().state())
    }

    pub async fn states(&self, id: &str) -> Streaming<JobStateEvent> {
        let request = GetJobStateRequest { job_id: id.into() };
        self.client()
            .get_state_stream(request)
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn end_of(&self, id: &str) -> State {
        *all_states(self.states(id).await).await.last().unwrap()
    }

    pub async fn messages(&self, id: &str) -> Streaming<JobMessagesResponse> {
        let request = JobMessagesRequest { job_id: id.into() };
        self.client()
            .get_message_stream(request)
            .await
            .unwrap()
            .into_inner()
    }

    /// Waits for a message that holds `text`, and returns it.
    pub async fn hear(&self, id: &str, text: &str) -> String {
        let mut messages = self.messages(id).await;
        loop {
            match next(&mut messages).await {
                Some(Heard::Message(_, said)) if said.contains(text) => return said,
                Some(_) => {}
                None => panic!(
                    "never heard {text:?} in {:?}",
                    all(self.messages(id).await).await
                ),
            }
        }
    }

    /// Waits until a [`stuck`](crate::pipelines::stuck) job's worker runs.
    pub async fn worker_of(&self, id: &str) -> Pid {
        Pid::from_raw(
            last_word(&self.hear(id, "my pid is").await)
                .parse()
                .unwrap(),
        )
    }
}

pub async fn next(messages: &mut Streaming<JobMessagesResponse>) -> Option<Heard> {
    Some(match messages.message().await.unwrap()?.response.unwrap() {
        Response::StateResponse(event) => Heard::State(event.state()),
        Response::MessageResponse(message) => {
            Heard::Message(message.importance(), message.message_text)
        }
    })
}

pub async fn all(mut messages: Streaming<JobMessagesResponse>) -> Vec<Heard> {
    let mut heard = Vec::new();
    while let Some(item) = next(&mut messages).await {
        heard.push(item);
    }
    heard
}

pub async fn all_states(mut events: Streaming<JobStateEvent>) -> Vec<State> {
    let mut states = Vec::new();
    while let Some(event) = events.message().await.unwrap() {
        states.push(event.state());
    }
    states
}

/// The cause of a failed job: its only error, right before its last state.
#[track_caller]
pub fn cause(heard: &[Heard]) -> &str {
    let is_error =
        |item: &&Heard| matches!(item, Heard::Message(MessageImportance::JobMessageError, _));
    match heard {
        [
            ..,
            last @ Heard::Message(_, cause),
            Heard::State(State::Failed),
        ] if heard.iter().filter(is_error).eq([last]) => cause,
        _ => panic!("not the end of a failed job: {heard:?}"),
    }
}

pub fn last_word(text: &str) -> &str {
    text.split_whitespace().last().unwrap()
}

pub fn is_alive(pid: Pid) -> bool {
    kill(pid, None).is_ok()
}

/// Waits for something that another process does without telling us.
#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
