//! The commands, as a user types them.

use std::fs;
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use beam_model_rs::urns::standard_p_transforms::primitives::FLATTEN;

use crate::flare::*;
use crate::pipelines::*;

#[test]
fn status_down_and_cancel_start_and_create_nothing() {
    let flare = Flare::new();
    flare.fails(&["status"], "no server is running");
    flare.fails(&["cancel", "job"], "no server is running");
    flare.fails(&["drain", "job"], "no server is running");
    assert!(flare.ok(&["down"]).contains("no server is running"));
    assert!(!flare.data_dir().exists());
}

#[tokio::test]
async fn up_status_down() {
    let flare = Flare::new();
    let endpoint = flare.up(&["--memory", "512 MiB"]).await.endpoint;
    assert!(endpoint.starts_with("127.0.0.1:"));
    assert_eq!(
        fs::metadata(flare.data_dir()).unwrap().permissions().mode() & 0o777,
        0o700
    );
    let status = flare.ok(&["status"]);
    assert!(
        status.contains(&endpoint) && status.contains("of 512.0 MiB"),
        "{status}"
    );

    assert_eq!(flare.up(&["--memory=0.5GiB"]).await.endpoint, endpoint);
    flare.fails(
        &["up", "--job-port=0"],
        &format!("is in use by the server at {endpoint}"),
    );
    flare.fails(&["serve", "--job-port=0"], "is in use");

    let elsewhere = Flare::new();
    assert!(
        elsewhere
            .ok(&["status", "--endpoint", &endpoint])
            .contains(&endpoint)
    );
    elsewhere.ok(&["down", "--endpoint", &endpoint]);
    assert!(!flare.is_up() && !elsewhere.data_dir().exists());
}

#[test]
fn what_stands_in_the_way_gets_one_line() {
    let flare = Flare::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for command in ["serve", "up"] {
        flare.fails(
            &[command, "--job-port", &port],
            &format!("port {port} is already in use"),
        );
    }
    fs::write(flare.scratch.path().join("file"), "").unwrap();
    for command in ["jobs", "attach"] {
        flare.fails(
            &[command, "--data-dir=file"],
            "cannot use the data directory",
        );
    }
    flare.fails(&["jobs", "--endpoint=8099"], "HOST:PORT");
}

#[tokio::test]
async fn a_job_is_found_by_id_prefix_or_latest_name() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let old = api.submit(runner_only(), &[("job_name", "nightly")]).await;
    api.end_of(&old).await;
    let new = api.submit(stuck(&flare), &[("job_name", "nightly")]).await;
    api.worker_of(&new).await;
    assert_eq!(flare.jobs("id"), [old.clone(), new.clone()]);
    assert_eq!(flare.jobs("state"), ["DONE", "RUNNING"]);

    for (reference, id) in [(&*old, &old), (&old[..8], &old), ("nightly", &new)] {
        assert!(flare.ok(&["status", reference]).contains(id));
    }
    for unknown in ["weekly", ""] {
        flare.fails(&["logs", unknown], "no job has the id or name");
    }
    flare.fails(&["cancel", &old], "it is DONE");

    assert!(flare.ok(&["logs", "nightly"]).contains("my pid is"));
    let mut following = flare.spawn(&["logs", "--follow", "nightly"]);
    assert!(
        following
            .line
            .contains("[runner] This job came from a stock Beam client")
    );
    assert!(following.child.try_wait().unwrap().is_none());
    assert!(flare.ok(&["cancel", "nightly"]).contains("CANCELLED"));
    following
        .child
        .stdout
        .take()
        .unwrap()
        .read_to_end(&mut Vec::new())
        .unwrap();
    assert!(following.child.wait().unwrap().success());
}

#[tokio::test]
async fn graphs_come_in_three_formats() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let id = api.submit(runner_only(), &[]).await;
    api.end_of(&id).await;
    assert!(flare.ok(&["graph", &id]).contains("2 elements"));
    assert!(
        flare
            .ok(&["graph", &id, "--format=dot"])
            .starts_with("digraph")
    );
    assert_eq!(flare.ok(&["graph", &id, "--output=job.svg"]), "");
    assert!(
        fs::read_to_string(flare.scratch.path().join("job.svg"))
            .unwrap()
            .contains("<svg")
    );
    flare.fails(
        &["graph", &id, "--output=nowhere/job.svg"],
        "cannot write nowhere/job.svg",
    );
}

#[tokio::test]
async fn control_characters_never_reach_the_terminal() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let name = "a\x1b[2J\r\x07\u{9b}\x7fz";
    let mut pipeline = with_worker(script(&flare, &format!("echo '{name}'")));
    add(&mut pipeline, name, spec(FLATTEN), &["Start"]);
    let id = api.submit(pipeline, &[("job_name", name)]).await;
    api.end_of(&id).await;

    for args in [
        &["jobs"][..],
        &["jobs", "--json"],
        &["logs", &id],
        &["graph", &id],
        &["status", &id],
    ] {
        let printed = flare.ok(args);
        assert!(printed.contains("[2J"), "{printed:?}");
        assert!(
            !printed.contains(|c: char| c.is_control() && c != '\n'),
            "{printed:?}"
        );
    }
    assert_eq!(flare.jobs("name"), [name]);
}
