//! A worker host in a temporary directory, and the jobs to try on it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use beam_model_rs::{
    fn_execution::{InstructionRequest, beam_fn_control_client::BeamFnControlClient},
    pipeline::{
        ArtifactFilePayload, ArtifactInformation, ArtifactStagingToRolePayload, DockerPayload,
        Environment, ProcessPayload,
    },
    urns::{standard_artifacts::*, standard_environments::environments::*},
};
use flare_fnapi::*;
use prost::Message;
use tempfile::TempDir;
use tokio::sync::watch;
use zip::{ZipWriter, write::SimpleFileOptions};

pub const HARNESS_CLASS: &str = "org/apache/beam/fn/harness/FnHarness.class";
pub const JAMM_CLASS: &str = "org/github/jamm/MemoryMeter.class";

pub struct Bench {
    _dir: TempDir,
    pub root: PathBuf,
    pub server: FnApiServer,
    pub host: WorkerHost,
    pub client: Option<ClientContext>,
    pub options: prost_types::Struct,
    log: watch::Sender<Vec<String>>,
}

impl Bench {
    /// The client's PATH holds only the bench's own scripts.
    pub fn new() -> Self {
        let dir = TempDir::with_prefix("flare \"launch\" ").unwrap();
        let root = dir.path().canonicalize().unwrap();
        let server = FnApiServer::start().unwrap();
        let config = HostConfig {
            dir: root.join("host"),
            worker_memory: Some(1 << 30),
        };
        let path = root.join("bin").display().to_string();
        Self {
            host: WorkerHost::new(server.clone(), config).unwrap(),
            client: Some(ClientContext {
                working_dir: root.clone(),
                environment: [("PATH".into(), path), ("TOKEN".into(), "s3cret".into())].into(),
                java: None,
                python: None,
            }),
            options: Default::default(),
            log: watch::Sender::default(),
            _dir: dir,
            root,
            server,
        }
    }

    pub fn client(&mut self) -> &mut ClientContext {
        self.client.as_mut().unwrap()
    }

    pub fn option(&mut self, name: &str, value: impl Into<prost_types::Value>) {
        let urn = format!("beam:option:{name}:v1");
        self.options.fields.insert(urn, value.into());
    }

    pub fn list_option(&mut self, name: &str, value: &str) {
        self.option(name, vec![prost_types::Value::from(value)]);
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A program on the client's PATH.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let source = self.file("script-source", format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&source, fs::Permissions::from_mode(0o755)).unwrap();
        let path = self.root.join("bin").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A file written here may still be open in another test's fork, and so refuse to run.
        let copied = std::process::Command::new("cp")
            .args([&source, &path])
            .status();
        assert!(copied.unwrap().success());
        path
    }

    /// A `java` on the client's PATH, in a JDK of this version.
    pub fn jdk(&self, version: &str, body: &str) {
        self.file("release", format!("JAVA_VERSION=\"{version}\"\n"));
        self.script("java", body);
    }

    pub fn zip(&self, name: &str, entries: &[(&str, &str)]) -> PathBuf {
        let path = self.file(name, "");
        let mut zip = ZipWriter::new(File::create(&path).unwrap());
        for (name, content) in entries {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            std::io::Write::write_all(&mut zip, content.as_bytes()).unwrap();
        }
        zip.finish().unwrap();
        path
    }

    pub async fn prepare_all(
        &self,
        job_id: &str,
        environments: BTreeMap<String, Environment>,
    ) -> Result<WorkerPlan, LaunchError> {
        let log = self.log.clone();
        let job = JobContext {
            job_id: job_id.into(),
            options: self.options.clone(),
            side_inputs_change: false,
            client: self.client.clone(),
            log: Arc::new(move |line| log.send_modify(|lines| lines.push(line.text))),
        };
        self.host.prepare(job, environments).await
    }

    pub async fn prepare(&self, environment: Environment) -> Result<WorkerPlan, LaunchError> {
        self.prepare_all("job", [("env".into(), environment)].into())
            .await
    }

    pub async fn refusal(&self, environment: Environment) -> String {
        self.shorten(&self.prepare(environment).await.unwrap_err().to_string())
    }

    pub async fn start(&self, environment: Environment) -> (JobWorkers, Arc<Pool>) {
        let plan = self.prepare(environment).await.unwrap();
        let workers = plan.start(|why| panic!("{why}")).await.unwrap();
        let pool = workers.pool("env").unwrap();
        (workers, pool)
    }

    /// Why the environment's first worker never connects.
    pub async fn failure(&self, environment: Environment) -> String {
        let error = match self.prepare(environment).await.unwrap().start(|_| ()).await {
            Ok(workers) => {
                let error = workers.pool("env").unwrap().worker(0).await.unwrap_err();
                workers.shutdown().await;
                error
            }
            Err(error) => error,
        };
        self.shorten(&error.to_string())
    }

    /// The lines that the first worker prints before it exits.
    pub async fn printed(&self, environment: Environment) -> Vec<String> {
        let failure = self.failure(environment).await;
        assert!(failure.contains("exited with status 0"), "{failure}");
        failure.lines().skip(1).map(String::from).collect()
    }

    /// Replaces what differs from run to run.
    fn shorten(&self, text: &str) -> String {
        let text = text.replace(self.root.to_str().unwrap(), "ROOT");
        let text = text.replace(&self.server.endpoint().url, "SERVER");
        let mut parts = text.split("ROOT/host/jobs/job-");
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, rest| text + "JOB" + rest.split_at(6).1)
    }

    pub fn log(&self) -> Vec<String> {
        self.log.borrow().clone()
    }

    /// Waits for the `index`th logged line with this prefix, and returns the rest of it.
    pub async fn logged(&self, prefix: &str, index: usize) -> String {
        let find = |lines: &Vec<String>| {
            let mut matches = lines.iter().filter_map(|line| line.strip_prefix(prefix));
            matches.nth(index).map(String::from)
        };
        let mut log = self.log.subscribe();
        find(&log.wait_for(|lines| find(lines).is_some()).await.unwrap()).unwrap()
    }

    pub fn job_dirs(&self) -> usize {
        fs::read_dir(self.root.join("host/jobs")).unwrap().count()
    }
}

/// Opens a control stream as the worker with this id.
pub async fn connect(url: &str, id: &str) -> tonic::Streaming<InstructionRequest> {
    let mut client = BeamFnControlClient::connect(format!("http://{url}"))
        .await
        .unwrap();
    let mut request = tonic::Request::new(futures::stream::pending());
    request
        .metadata_mut()
        .insert("worker_id", id.parse().unwrap());
    client.control(request).await.unwrap().into_inner()
}

/// Fails, rather than hanging the suite, when something never happens.
pub async fn eventually<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future)
        .await
        .unwrap()
}

pub fn environment(urn: &str, payload: impl Message) -> Environment {
    Environment {
        urn: urn.into(),
        payload: payload.encode_to_vec().into(),
        ..Default::default()
    }
}

pub fn image(name: &str, dependencies: Vec<ArtifactInformation>) -> Environment {
    let container_image = name.into();
    Environment {
        dependencies,
        ..environment(DOCKER, DockerPayload { container_image })
    }
}

pub fn process(command: &str) -> Environment {
    let payload = ProcessPayload {
        command: command.into(),
        env: [("EXTRA".into(), "from the job".into())].into(),
        ..Default::default()
    };
    environment(PROCESS, payload)
}

pub fn hinted(mut environment: Environment, urn: &str, value: impl ToString) -> Environment {
    environment
        .resource_hints
        .insert(urn.into(), value.to_string().into());
    environment
}

pub fn staged(name: &str, source: &Path) -> ArtifactInformation {
    let file = ArtifactFilePayload {
        path: source.display().to_string(),
        sha256: String::new(),
    };
    let staged_name = name.into();
    ArtifactInformation {
        type_urn: types::FILE.into(),
        type_payload: file.encode_to_vec().into(),
        role_urn: roles::STAGING_TO.into(),
        role_payload: ArtifactStagingToRolePayload { staged_name }
            .encode_to_vec()
            .into(),
    }
}
