//! Draining a job, whatever state it is in.

use tonic::Code;

use crate::flare::*;
use crate::pipelines::*;

#[tokio::test]
async fn a_job_that_has_not_been_run_or_has_ended_is_left_as_it_is() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let id = api.prepare(runner_only(), &[]).await.unwrap();
    let refusal = api.drain(&id).await.unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    api.run(&id).await.unwrap();
    assert_eq!(api.end_of(&id).await, State::Done);
    flare.fails(&["drain", &id], "could not be drained: it is DONE");
}

#[tokio::test]
async fn a_draining_job_can_be_cancelled_and_a_starting_one_drains_once_it_starts() {
    let flare = Flare::new();
    let api = flare.up(&["--worker-memory=1GiB"]).await;
    let mut environment = script(&flare, "echo my pid is $$; exec sleep 600");
    let hint = beam_model_rs::urns::standard_resource_hints::MIN_RAM_BYTES;
    let hints = &mut environment.resource_hints;
    hints.insert(hint.into(), (1 << 30).to_string().into());
    let running = api.submit(with_worker(environment.clone()), &[]).await;
    api.worker_of(&running).await;
    let waiting = api.submit(with_worker(environment), &[]).await;
    api.hear(&waiting, "Waiting for worker memory").await;

    for (id, before) in [(&waiting, State::Starting), (&running, State::Running)] {
        assert_eq!(api.state(id).await.unwrap(), before);
        for _ in 0..2 {
            assert_eq!(api.drain(id).await.unwrap(), State::Draining);
        }
    }
    assert_eq!(flare.jobs("state"), ["DRAINING"; 2]);
    flare.ok(&["cancel", &running]);
    flare.fails(&["drain", &running], "it is CANCELLED");

    api.worker_of(&waiting).await;
    assert_eq!(api.state(&waiting).await.unwrap(), State::Draining);
    flare.ok(&["down"]);
    assert_eq!(flare.jobs("state"), ["CANCELLED", "FAILED"]);
}
