//! Stopping a server, kindly or not, and what the next one knows.

use beam_model_rs::job_management::{GetJobMetricsRequest, GetJobPipelineRequest};
use nix::sys::signal::Signal;

use crate::flare::*;
use crate::pipelines::*;

async fn serve(flare: &Flare) -> (Running, Api) {
    let server = flare.spawn(&["serve", "--job-port=0"]);
    let api = Api::connect(last_word(&server.line)).await;
    (server, api)
}

#[tokio::test]
async fn a_stopping_server_fails_its_jobs_tells_their_clients_and_takes_its_workers() {
    let flare = Flare::new();
    for signal in [Some(Signal::SIGINT), Some(Signal::SIGTERM), None] {
        let (mut server, api) = serve(&flare).await;
        let id = api.submit(stuck(&flare), &[]).await;
        let worker = api.worker_of(&id).await;
        let messages = api.messages(&id).await;
        let status = match signal {
            Some(signal) => server.signal(signal),
            None => {
                flare.ok(&["down"]);
                server.child.wait().unwrap()
            }
        };
        assert!(status.success() && !is_alive(worker));
        assert!(cause(&all(messages).await).contains("server stopped"));
    }
    assert_eq!(flare.jobs("state"), ["FAILED"; 3]);
}

#[tokio::test]
async fn jobs_are_still_known_after_a_crash() {
    let flare = Flare::new();
    let (mut server, api) = serve(&flare).await;
    let failed = api
        .submit(with_worker(script(&flare, "echo out of luck")), &[])
        .await;
    api.end_of(&failed).await;
    let unfinished = api.submit(stuck(&flare), &[]).await;
    api.worker_of(&unfinished).await;
    let done = api.submit(runner_only(), &[("job_name", "kept")]).await;
    assert_eq!(api.end_of(&done).await, State::Done);
    let metrics = async |api: &Api| {
        let request = GetJobMetricsRequest {
            job_id: done.clone(),
        };
        api.client()
            .get_job_metrics(request)
            .await
            .unwrap()
            .into_inner()
    };
    let before = (
        flare.ok(&["graph", "kept"]),
        flare.ok(&["logs", &failed]),
        metrics(&api).await,
    );
    server.signal(Signal::SIGKILL);
    assert!(!flare.is_up());

    assert_eq!(flare.jobs("state"), ["FAILED", "FAILED", "DONE"]);
    let (_server, api) = serve(&flare).await;
    let after = (
        flare.ok(&["graph", "kept"]),
        flare.ok(&["logs", &failed]),
        metrics(&api).await,
    );
    assert_eq!(before, after);
    assert!(cause(&all(api.messages(&failed).await).await).contains("out of luck"));
    assert!(cause(&all(api.messages(&unfinished).await).await).contains("server stopped"));
    let stored = api
        .client()
        .get_pipeline(GetJobPipelineRequest { job_id: done })
        .await;
    assert_eq!(stored.unwrap().into_inner().pipeline, Some(runner_only()));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn many_jobs_leave_no_file_open() {
    let flare = Flare::new();
    let (server, api) = serve(&flare).await;
    let open_files = || {
        std::fs::read_dir(format!("/proc/{}/fd", server.pid()))
            .unwrap()
            .count()
    };
    let before = open_files();
    for _ in 0..30 {
        for pipeline in [runner_only(), with_worker(script(&flare, "echo bye"))] {
            api.end_of(&api.submit(pipeline, &[]).await).await;
        }
    }
    eventually("the jobs' files are closed", || open_files() < before + 15);
}
