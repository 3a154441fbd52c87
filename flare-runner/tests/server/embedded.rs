//! The embedded server: shared by the programs that need it, and gone soon after them.

use std::os::unix::process::CommandExt;

use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};
use tonic::Code;

use crate::flare::*;
use crate::pipelines::*;

/// What a runner keeps while its job runs.
struct Program {
    attach: Running,
    endpoint: String,
    lease: Value,
}

impl Program {
    /// In a process group of its own, like a shell's foreground job.
    fn attach(flare: &Flare) -> Self {
        let attach = Running::new(flare.command(&["attach"]).process_group(0));
        let answer: Value = serde_json::from_str(&attach.line).unwrap();
        let endpoint = answer["endpoint"].as_str().unwrap().to_owned();
        Self {
            attach,
            endpoint,
            lease: answer["lease"].clone(),
        }
    }

    fn option(&self) -> String {
        let environment = json!({"PATH": std::env::var("PATH").unwrap()});
        json!({"working_dir": "/", "environment": environment, "lease": self.lease}).to_string()
    }

    fn leave(mut self) {
        drop(self.attach.child.stdin.take());
        assert!(self.attach.child.wait().unwrap().success());
    }
}

#[test]
fn programs_that_start_together_share_one_server_until_the_last_leaves() {
    let flare = Flare::new();
    let mut programs: Vec<_> = std::thread::scope(|scope| {
        let starting: Vec<_> = (0..8)
            .map(|_| scope.spawn(|| Program::attach(&flare)))
            .collect();
        starting
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let last = programs.pop().unwrap();
    for program in programs {
        assert_eq!(program.endpoint, last.endpoint);
        assert!(program.lease.is_string() && program.lease != last.lease);
        program.leave();
    }
    flare.fails(&["up", "--job-port=0"], "in use by the embedded server");
    let status = flare.ok(&["status"]);
    assert!(
        status.contains(&last.endpoint) && status.contains("embedded"),
        "{status}"
    );
    last.leave();
    eventually("the server has left", || !flare.is_up());
}

#[test]
fn a_program_that_arrives_while_a_server_stops_gets_another() {
    let flare = Flare::new();
    for _ in 0..10 {
        let program = std::thread::scope(|scope| {
            scope.spawn(|| flare.command(&["down"]).output().unwrap());
            Program::attach(&flare)
        });
        assert!(program.lease.is_string());
    }
}

#[tokio::test]
async fn a_job_is_cancelled_when_its_own_program_is_gone() {
    let flare = Flare::new();
    // The first one started the server, which must not share its Ctrl-C.
    let programs =
        [Signal::SIGINT, Signal::SIGKILL].map(|signal| (Program::attach(&flare), signal));
    let bystander = Program::attach(&flare);
    let api = Api::connect(&bystander.endpoint).await;
    let unaffected = api
        .submit(stuck(&flare), &[("flare_client", &bystander.option())])
        .await;

    for (program, signal) in programs {
        let options = [("flare_client", &*program.option())];
        let id = api.submit(stuck(&flare), &options).await;
        let worker = api.worker_of(&id).await;
        let prepared = api
            .states(&api.prepare(runner_only(), &options).await.unwrap())
            .await;

        killpg(program.attach.pid(), signal).unwrap();
        assert_eq!(api.end_of(&id).await, State::Cancelled);
        assert_eq!(
            all_states(prepared).await,
            [State::Stopped, State::Cancelled]
        );
        eventually("the worker is gone", || !is_alive(worker));
        api.hear(&id, "the program that submitted it has ended")
            .await;
        let too_late = api.prepare(runner_only(), &options).await.unwrap_err();
        assert_eq!(too_late.code(), Code::FailedPrecondition);
    }
    assert_eq!(api.state(&unaffected).await.unwrap(), State::Running);

    bystander.leave();
    eventually("the server has left", || !flare.is_up());
    assert_eq!(flare.jobs("state"), ["CANCELLED"; 3]);
}

#[tokio::test]
async fn up_replaces_an_idle_embedded_server_and_its_jobs_outlive_their_program() {
    let flare = Flare::new();
    flare.ok(&["jobs"]);
    let api = flare.up(&[]).await;
    let program = Program::attach(&flare);
    assert_eq!(
        (&program.endpoint, &program.lease),
        (&api.endpoint, &Value::Null)
    );

    let id = api
        .submit(stuck(&flare), &[("flare_client", &program.option())])
        .await;
    program.leave();
    api.worker_of(&id).await;
    assert_eq!(flare.jobs("state"), ["RUNNING"]);
}

#[tokio::test]
async fn an_embedded_server_keeps_the_retention_that_the_user_chose() {
    let flare = Flare::new();
    flare.up(&["--retention-size=100GB"]).await;
    flare.ok(&["down"]);
    let _program = Program::attach(&flare);
    let announced = std::fs::read(flare.data_dir().join("server.json")).unwrap();
    let announced: Value = serde_json::from_slice(&announced).unwrap();
    assert_eq!(announced["embedded"], true);
    assert_eq!(
        announced["settings"]["retention"]["bytes"],
        100_000_000_000_u64
    );
}
