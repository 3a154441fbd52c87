//! The commands that talk to a server, and what they print.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use beam_model_rs::job_management::{CancelJobRequest, DrainJobRequest, GetJobStateRequest};
use bytesize::ByteSize;
use comfy_table::{Table, presets};
use serde_json::json;

use super::background::launch;
use super::client::{Client, find_server, server_status};
use super::serve::DirectoryInUse;
use super::terminal::{one_line, print};
use super::{GraphFormat, JobArgs, Target, stdin_closed};
use crate::admin::graph_request::Format;
use crate::admin::*;
use crate::data_dir::DataDir;
use crate::job::record::{State, from_millis, millis, rfc3339};
use crate::server::Settings;

pub fn up(dir: &DataDir, settings: Settings) -> Result<()> {
    let flags = settings
        .flags()
        .into_iter()
        .chain(["--mode=background".to_owned()]);
    let error = match launch(dir, flags) {
        Ok(server) => return print(&format!("FlareDB is up on {}", server.endpoint)),
        Err(error) if error.is::<DirectoryInUse>() => error,
        Err(error) => return Err(error),
    };
    match find_server(dir)? {
        Some(server) if !server.embedded && server.settings == settings => {
            print(&format!("FlareDB is already up on {}", server.endpoint))
        }
        Some(server) if !server.embedded => Err(DirectoryInUse(format!(
            "{error}, which has other flags: to change them, run `flare down` first"
        ))
        .into()),
        _ => Err(error),
    }
}

pub async fn down(dir: &DataDir, target: &Target) -> Result<()> {
    let Some(mut client) = Client::running(dir, target).await? else {
        dir.wait_for_stop()?;
        return print(&format!("Nothing to stop: {}", not_running(dir)));
    };
    let server = client
        .admin
        .shutdown(ShutdownRequest::default())
        .await?
        .into_inner();
    let dir = DataDir::new(Path::new(&server.data_dir))?;
    // Off this thread, which must stay free to close the connection that the server waits for.
    drop(client);
    tokio::task::spawn_blocking(move || dir.wait_for_stop()).await??;
    print(&format!("Stopped the server on {}", server.endpoint))
}

pub async fn status(dir: &DataDir, target: &Target) -> Result<()> {
    let server = server_status(dir, target)
        .await?
        .with_context(|| not_running(dir))?;
    let kind = if server.embedded { ", embedded" } else { "" };
    let (used, limit) = (
        ByteSize(server.memory_used_bytes),
        ByteSize(server.memory_limit_bytes),
    );
    let (stored, unsettled) = (ByteSize(server.store_bytes), server.pending_settles);
    print_table([
        ["Endpoint".into(), server.endpoint],
        [
            "Server".into(),
            format!("FlareDB {}, pid {}{kind}", server.version, server.pid),
        ],
        ["Up for".into(), elapsed(server.started, None)],
        ["Data directory".into(), server.data_dir],
        ["Running jobs".into(), server.running_jobs.to_string()],
        ["Memory".into(), format!("{used} of {limit}")],
        [
            "Store on disk".into(),
            format!("{stored}, {unsettled} PCollections waiting to settle"),
        ],
    ])
}

pub async fn job_status(dir: &DataDir, args: &JobArgs) -> Result<()> {
    let mut client = running(dir, &args.target).await?;
    let job = client.find_job(&args.job).await?;
    print_jobs(std::slice::from_ref(&job))?;
    if let Some(error) = &job.error {
        print(&format!("\n{error}"))?;
    }
    let workers = client
        .admin
        .get_workers(WorkersRequest { job_id: job.id })
        .await?;
    for worker in workers.into_inner().workers {
        print(&format!("\nWorker {}\n{}", worker.name, worker.report))?;
    }
    Ok(())
}

pub async fn jobs(dir: &DataDir, target: &Target, as_json: bool) -> Result<()> {
    let mut client = Client::running_or_embedded(dir, target).await?;
    let jobs = client
        .admin
        .list_jobs(ListJobsRequest {})
        .await?
        .into_inner()
        .jobs;
    if !as_json {
        return print_jobs(&jobs);
    }
    let describe = |job: &JobRecord| {
        json!({
            "id": job.id,
            "name": job.name,
            "state": job.state().as_str_name(),
            "submitted": job.submitted().map(rfc3339),
            "finished": job.finished().map(rfc3339),
            "error": job.error,
        })
    };
    print(&format!(
        "{:#}",
        jobs.iter().map(describe).collect::<serde_json::Value>()
    ))
}

pub async fn logs(dir: &DataDir, args: &JobArgs, follow: bool) -> Result<()> {
    let mut client = Client::running_or_embedded(dir, &args.target).await?;
    let job_id = client.find_job(&args.job).await?.id;
    let mut entries = client
        .admin
        .get_logs(LogsRequest { job_id, follow })
        .await?
        .into_inner();
    while let Some(entry) = entries.message().await? {
        let (time, level) = (rfc3339(entry.time), entry.level().as_str_name());
        let source = entry.worker.as_deref().unwrap_or("runner");
        print(&format!("{time} {level:<7} [{source}] {}", entry.text))?;
    }
    Ok(())
}

pub async fn graph(
    dir: &DataDir,
    args: &JobArgs,
    format: Option<GraphFormat>,
    output: Option<PathBuf>,
) -> Result<()> {
    let extension = output.as_deref().and_then(Path::extension);
    let extension = extension.unwrap_or_default().to_string_lossy();
    let format = match (format, extension.to_lowercase().as_str()) {
        (Some(GraphFormat::Dot), _) | (None, "dot") => Format::Dot,
        (Some(GraphFormat::Svg), _) | (None, "svg") => Format::Svg,
        (None, "png" | "jpg" | "jpeg" | "pdf") => {
            bail!("cannot draw a .{extension} file: for a picture, use .svg")
        }
        _ => Format::Text,
    };
    let mut client = Client::running_or_embedded(dir, &args.target).await?;
    let job_id = client.find_job(&args.job).await?.id;
    let request = GraphRequest {
        job_id,
        format: format.into(),
    };
    let drawing = client.admin.get_graph(request).await?.into_inner().drawing;
    match output {
        Some(path) => std::fs::write(&path, drawing)
            .with_context(|| format!("cannot write {}", path.display())),
        None => print(&drawing),
    }
}

pub async fn cancel(dir: &DataDir, args: &JobArgs) -> Result<()> {
    let mut client = running(dir, &args.target).await?;
    let job_id = client.find_job(&args.job).await?.id;
    let request = CancelJobRequest {
        job_id: job_id.clone(),
    };
    client.jobs.cancel(request).await?;
    await_end(client, job_id, State::Cancelled).await
}

pub async fn drain(dir: &DataDir, args: &JobArgs) -> Result<()> {
    let mut client = running(dir, &args.target).await?;
    let job_id = client.find_job(&args.job).await?.id;
    let request = DrainJobRequest {
        job_id: job_id.clone(),
    };
    client.jobs.drain(request).await?;
    await_end(client, job_id, State::Drained).await
}

async fn await_end(mut client: Client, job_id: String, wanted: State) -> Result<()> {
    let request = GetJobStateRequest {
        job_id: job_id.clone(),
    };
    let mut states = client.jobs.get_state_stream(request).await?.into_inner();
    let mut state = State::Unspecified;
    while let Some(event) = states.message().await? {
        state = event.state();
    }
    let (state, wanted) = (state.as_str_name(), wanted.as_str_name());
    if state != wanted {
        let wanted = wanted.to_lowercase();
        bail!("job {job_id} could not be {wanted}: it is {state}");
    }
    print(&format!("Job {job_id} is {state}"))
}

pub async fn attach(dir: &DataDir) -> Result<()> {
    let client = Client::running_or_embedded(dir, &Target { endpoint: None }).await?;
    print(&json!({ "endpoint": client.endpoint, "lease": client.lease_id }).to_string())?;
    stdin_closed().await;
    Ok(())
}

async fn running(dir: &DataDir, target: &Target) -> Result<Client> {
    Client::running(dir, target)
        .await?
        .with_context(|| not_running(dir))
}

fn not_running(dir: &DataDir) -> String {
    format!("no server is running on {}", dir.path().display())
}

fn print_jobs(jobs: &[JobRecord]) -> Result<()> {
    let header = ["ID", "NAME", "STATE", "SUBMITTED", "TIME"].map(String::from);
    let rows = jobs.iter().map(|job| {
        let submitted = job.submitted().unwrap_or_default();
        [
            job.id.clone(),
            job.name.clone(),
            job.state().as_str_name().to_owned(),
            humantime::format_rfc3339_seconds(from_millis(submitted)).to_string(),
            elapsed(submitted, job.finished()),
        ]
    });
    print_table([header].into_iter().chain(rows))
}

fn print_table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print(&table.trim_fmt())
}

/// The time from `start` to `end`, or to now.
fn elapsed(start: u64, end: Option<u64>) -> String {
    let end = end.unwrap_or_else(|| millis(SystemTime::now()));
    let time = Duration::from_millis(end.saturating_sub(start));
    match time.as_secs() {
        ..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}
