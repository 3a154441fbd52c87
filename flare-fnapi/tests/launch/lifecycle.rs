//! Workers that die, hang, wait for memory, or would outlive their job or server.

use std::{env, fs, path::Path, process::Stdio, sync::Arc};

use beam_model_rs::urns::standard_resource_hints::MIN_RAM_BYTES;
use flare_fnapi::{HostConfig, LaunchError, WorkerHost};
use nix::{
    sys::{
        signal::{Signal, kill},
        stat::Mode,
    },
    unistd::{Pid, mkfifo},
};
use tokio::{process::Command, sync::mpsc};

use crate::bench::*;

/// Ignores SIGTERM, and has a child that holds the FIFO in `$FIFO` open for as long as it lives.
const STUBBORN: &str = r#"trap '' TERM; exec 3> "$FIFO"; /bin/sleep 600 & wait"#;

fn stubborn_bench(fifo: &Path) -> Bench {
    let mut bench = Bench::new();
    bench.script("boot", STUBBORN);
    let variables = &mut bench.client().environment;
    variables.insert("FIFO".into(), fifo.display().to_string());
    bench
}

/// Runs `end` once a stubborn worker is up, and waits until none of its processes is left.
async fn assert_all_end(fifo: &Path, end: impl Future<Output = ()>) {
    let mut held = eventually(tokio::fs::File::open(fifo)).await.unwrap();
    end.await;
    eventually(tokio::io::copy(&mut held, &mut tokio::io::sink()))
        .await
        .unwrap();
}

fn fifo() -> tempfile::TempPath {
    let make = |path: &Path| Ok(mkfifo(path, Mode::S_IRWXU)?);
    tempfile::Builder::new()
        .make(make)
        .unwrap()
        .into_temp_path()
}

#[tokio::test]
async fn a_worker_that_exits_is_named_with_its_status_and_last_output() {
    let bench = Bench::new();
    // The child keeps the output pipe open, which must not delay the report.
    bench.script("boot", "echo out; echo err >&2; /bin/sleep 600 & exit 3");
    assert_eq!(
        eventually(bench.failure(process("boot"))).await,
        "worker sdk-1 (ROOT/bin/boot) exited with status 3 before it connected. \
         Its last output:\nout\nerr"
    );
    assert_eq!(bench.log(), ["out", "err"]);
}

#[tokio::test]
async fn a_worker_that_never_connects_is_named() {
    let mut bench = Bench::new();
    bench.list_option("experiments", "worker_connect_timeout_seconds=1");
    bench.script("boot", "exec /bin/sleep 600");
    assert_eq!(
        eventually(bench.failure(process("boot"))).await,
        "worker sdk-1 (ROOT/bin/boot) did not connect within 1 s"
    );
}

#[tokio::test]
async fn a_lost_worker_is_described_and_replaced() {
    let bench = Bench::new();
    bench.script(
        "boot",
        r#"echo "${1#--id=}" > id; echo "pid $$"; exec /bin/sleep 600"#,
    );
    let (workers, pool) = bench.start(process("boot")).await;
    let come_up = async |index| {
        let pid = bench.logged("pid ", index).await;
        let id = fs::read_to_string(bench.root.join("id")).unwrap();
        (pid, connect(&workers.endpoint().url, id.trim()).await)
    };

    let (first, (pid, _control)) = tokio::join!(pool.worker(0), come_up(0));
    let first = first.unwrap();
    assert!(Arc::ptr_eq(&first, &pool.worker(0).await.unwrap()));
    kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGHUP).unwrap();
    eventually(first.disconnected()).await;
    let loss = pool.describe_loss(&first).await;
    assert!(loss.starts_with("worker sdk-1"), "{loss}");
    assert!(loss.ends_with(&format!(
        "was killed by SIGHUP. Its last output:\npid {pid}"
    )));
    assert!(workers.connected().is_empty());

    let (second, _control) = tokio::join!(pool.worker(0), come_up(1));
    let second = second.unwrap();
    assert_eq!(second.name(), "sdk-2");
    assert_eq!(format!("{:?}", workers.connected()), r#"[Worker("sdk-2")]"#);
    workers.shutdown().await;
    assert!(!second.is_connected());
    assert!(matches!(pool.worker(0).await, Err(LaunchError::Stopped)));
}

#[tokio::test]
async fn nothing_outlives_its_job() {
    let fifo = fifo();
    let bench = stubborn_bench(&fifo);
    let (workers, _pool) = bench.start(process("boot")).await;
    assert_eq!(bench.job_dirs(), 1);
    assert_all_end(&fifo, workers.shutdown()).await;
    assert_eq!(bench.job_dirs(), 0);

    let (workers, _pool) = bench.start(process("boot")).await;
    assert_all_end(&fifo, async { drop(workers) }).await;
}

/// Runs itself again as the server.
#[tokio::test]
async fn nothing_outlives_a_killed_server() {
    if let Some(fifo) = env::var_os("SERVE_WITH_FIFO") {
        let bench = stubborn_bench(fifo.as_ref());
        let _workers = bench.start(process("boot")).await;
        return eventually(std::future::pending()).await;
    }
    let (fifo, scratch) = (fifo(), tempfile::tempdir().unwrap());
    let mut server = Command::new(env::current_exe().unwrap())
        .arg("nothing_outlives_a_killed_server")
        .env("SERVE_WITH_FIFO", &fifo)
        .env("TMPDIR", scratch.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    assert_all_end(&fifo, async { server.kill().await.unwrap() }).await;
}

#[tokio::test]
async fn a_new_host_clears_old_job_directories() {
    let bench = Bench::new();
    bench.file("host/jobs/job-old/0/options.json", "{}");
    let config = HostConfig {
        dir: bench.root.join("host"),
        worker_memory: None,
    };
    WorkerHost::new(bench.server.clone(), config).unwrap();
    assert_eq!(bench.job_dirs(), 0);
}

#[tokio::test]
async fn a_job_that_does_not_fit_waits_and_says_why() {
    let bench = Bench::new();
    bench.script("boot", "exec /bin/sleep 600");
    let large = hinted(process("boot"), MIN_RAM_BYTES, 600 << 20);
    let prepare = |job_id| bench.prepare_all(job_id, [("env".into(), large.clone())].into());
    let first = prepare("first").await.unwrap().start(|why| panic!("{why}"));
    let first = first.await.unwrap();

    let (tell, mut told) = mpsc::channel(1);
    let second = prepare("second").await.unwrap();
    let second = tokio::spawn(second.start(move |why| tell.try_send(why).unwrap()));
    let why = told.recv().await.unwrap();
    assert!(why.contains("needs 600.0 MiB of the 1.0 GiB") && why.contains("(running: first)"));
    assert_eq!(bench.job_dirs(), 1);

    first.shutdown().await;
    eventually(second).await.unwrap().unwrap().shutdown().await;
}
