//! Beam's Job API, called as the stock clients call it.

use beam_model_rs::job_management::*;
use beam_model_rs::pipeline::Environment;
use beam_model_rs::urns::standard_p_transforms::primitives::FLATTEN;
use serde_json::json;
use tonic::Code;

use crate::flare::*;
use crate::pipelines::*;

#[tokio::test]
async fn streams_opened_before_run_see_every_state() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let id = api
        .prepare(runner_only(), &[("job_name", "first")])
        .await
        .unwrap();
    let (mut states, mut messages) = (api.states(&id).await, api.messages(&id).await);
    assert_eq!(
        states.message().await.unwrap().unwrap().state(),
        State::Stopped
    );
    assert_eq!(
        next(&mut messages).await,
        Some(Heard::State(State::Stopped))
    );
    assert!(flare.jobs("id").is_empty());

    api.run(&id).await.unwrap();
    let expected = [State::Starting, State::Running, State::Done];
    assert_eq!(all_states(states).await, expected);
    assert_eq!(all(messages).await, expected.map(Heard::State));
    assert_eq!(all_states(api.states(&id).await).await, [State::Done]);
    assert_eq!(api.cancel(&id).await, State::Done);
    assert_eq!(api.drain(&id).await.unwrap(), State::Done);
    assert_eq!(api.run(&id).await.unwrap_err().code(), Code::NotFound);

    let listed = api
        .client()
        .get_jobs(GetJobsRequest {})
        .await
        .unwrap()
        .into_inner()
        .job_info;
    let [job] = &listed[..] else {
        panic!("{listed:?}")
    };
    assert_eq!(
        (&*job.job_id, &*job.job_name, job.state()),
        (&*id, "first", State::Done)
    );
    assert!(
        job.pipeline_options
            .as_ref()
            .unwrap()
            .fields
            .contains_key("beam:option:job_name:v1")
    );
}

#[tokio::test]
async fn a_pipeline_beyond_grpcs_default_limit_comes_back_intact() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let mut pipeline = runner_only();
    let annotations = &mut add(&mut pipeline, "Large", spec(FLATTEN), &["Both"]).annotations;
    annotations.insert("literals".into(), vec![7; 9 << 20].into());
    let job_id = api.submit(pipeline.clone(), &[]).await;
    assert_eq!(api.end_of(&job_id).await, State::Done);
    let stored = api
        .client()
        .get_pipeline(GetJobPipelineRequest { job_id })
        .await
        .unwrap();
    assert!(stored.into_inner().pipeline == Some(pipeline));
}

#[tokio::test]
async fn refusals_name_the_cause_and_leave_no_job() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let long_name = format!("Long{}", "é".repeat(50_000));
    for (name, urn, inputs, code) in [
        ("Dangling", FLATTEN, ["Nowhere"], Code::InvalidArgument),
        ("Exotic", "test:exotic:v1", ["Both"], Code::Unimplemented),
        (&long_name, "test:exotic:v1", ["Both"], Code::Unimplemented),
    ] {
        let mut pipeline = runner_only();
        add(&mut pipeline, name, spec(urn), &inputs);
        let refusal = api.prepare(pipeline, &[]).await.unwrap_err();
        assert_eq!(refusal.code(), code, "{refusal}");
        assert!(refusal.message().contains(&name[..4]), "{refusal}");
    }
    let empty = api.client().prepare(PrepareJobRequest::default()).await;
    assert_eq!(empty.unwrap_err().code(), Code::InvalidArgument);

    let environment = Environment {
        urn: "test:mainframe:v1".into(),
        ..Default::default()
    };
    let id = api.prepare(with_worker(environment), &[]).await.unwrap();
    let messages = api.messages(&id).await;
    let refusal = api.run(&id).await.unwrap_err();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    assert!(refusal.message().contains("test:mainframe:v1"), "{refusal}");
    assert!(refusal.message().starts_with("transform \""), "{refusal}");
    assert_eq!(cause(&all(messages).await), refusal.message());

    for unknown in [&id, "", "no such job", &long_name] {
        assert_eq!(api.state(unknown).await.unwrap_err().code(), Code::NotFound);
        assert_eq!(api.drain(unknown).await.unwrap_err().code(), Code::NotFound);
    }
    assert!(flare.jobs("id").is_empty());
}

#[tokio::test]
async fn a_late_subscriber_gets_the_messages_and_then_the_cause() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let id = api
        .submit(with_worker(script(&flare, "echo last words; exit 7")), &[])
        .await;
    assert_eq!(api.end_of(&id).await, State::Failed);

    let heard = all(api.messages(&id).await).await;
    assert!(
        cause(&heard).contains("status 7") && cause(&heard).contains("last words"),
        "{heard:?}"
    );
    assert!(
        matches!(&heard[1], Heard::Message(_, text) if text.ends_with("] last words")),
        "{heard:?}"
    );
}

#[tokio::test]
async fn a_chatty_worker_floods_no_client_and_waits_for_none() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let id = api
        .prepare(with_worker(script(&flare, "seq -f 'line %g' 60000")), &[])
        .await
        .unwrap();
    let unread = Api::connect(&api.endpoint).await.messages(&id).await;
    api.run(&id).await.unwrap();
    assert_eq!(api.end_of(&id).await, State::Failed);

    let heard = all(unread).await;
    assert!((10_000..40_000).contains(&heard.len()), "{}", heard.len());
    assert!(cause(&heard).contains("before it connected"));
    assert!(flare.ok(&["logs", &id]).contains("] line 12345\n"));

    // As `flare logs JOB | head -1` does.
    let mut head = flare.spawn(&["logs", &id]);
    drop(head.child.stdout.take());
    assert!(head.child.wait().unwrap().success());
}

#[tokio::test]
async fn jobs_run_side_by_side_and_cancel_in_any_state() {
    let flare = Flare::new();
    let api = flare.up(&["--worker-memory=1GiB"]).await;
    let greedy = || {
        let mut environment = script(&flare, "echo my pid is $$; exec sleep 600");
        let hint = beam_model_rs::urns::standard_resource_hints::MIN_RAM_BYTES;
        environment
            .resource_hints
            .insert(hint.into(), (1 << 30).to_string().into());
        with_worker(environment)
    };
    let running = api.submit(greedy(), &[]).await;
    let worker = api.worker_of(&running).await;
    let waiting = api.submit(greedy(), &[]).await;
    api.hear(&waiting, "Waiting for worker memory").await;
    let quick = api.submit(runner_only(), &[]).await;
    assert_eq!(api.end_of(&quick).await, State::Done);

    let prepared = api.prepare(runner_only(), &[]).await.unwrap();
    assert_eq!(api.cancel(&prepared).await, State::Cancelled);
    assert_eq!(api.run(&prepared).await.unwrap_err().code(), Code::NotFound);

    for (id, state) in [(&waiting, State::Starting), (&running, State::Running)] {
        assert_eq!(api.state(id).await.unwrap(), state);
        assert!(matches!(
            api.cancel(id).await,
            State::Cancelling | State::Cancelled
        ));
        assert_eq!(api.end_of(id).await, State::Cancelled);
    }
    eventually("the worker is gone", || !is_alive(worker));
}

#[tokio::test]
async fn the_clients_variables_reach_its_worker_and_nothing_else() {
    let flare = Flare::new();
    let api = flare.up(&[]).await;
    let secret = "correct horse battery";
    let client = json!({"working_dir": flare.scratch.path(), "environment": {"SECRET": secret}});
    let pipeline = with_worker(script(&flare, "echo it has ${#SECRET} letters"));
    let id = api
        .submit(pipeline, &[("flare_client", &client.to_string())])
        .await;
    api.hear(&id, "it has 21 letters").await;

    let malformed = json!({"working_dir": "/", "environment": secret}).to_string();
    let refusal = api
        .prepare(runner_only(), &[("flare_client", &malformed)])
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);
    let listed = api.client().get_jobs(GetJobsRequest {}).await.unwrap();
    assert!(!format!("{refusal:?} {listed:?}").contains(secret));

    flare.ok(&["down"]);
    let grep = std::process::Command::new("grep")
        .args(["-r", secret])
        .arg(flare.data_dir())
        .status();
    assert_eq!(grep.unwrap().code(), Some(1));
}
