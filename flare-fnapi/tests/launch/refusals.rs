//! Jobs that are refused at submission.

use beam_model_rs::{
    pipeline::{Environment, ExternalPayload},
    urns::{
        standard_environments::environments::{DOCKER, EXTERNAL},
        standard_resource_hints::{CPU_COUNT, MIN_RAM_BYTES},
    },
};

use crate::bench::*;

#[tokio::test]
async fn another_python_or_beam_is_refused_naming_both_versions() {
    let mut bench = Bench::new();
    let job = image("apache/beam_python3.12_sdk:2.79.0", vec![]);
    let needs = "the job needs Python 3.12 with Beam 2.79.0, but";
    assert_eq!(
        bench.refusal(job.clone()).await,
        format!("{needs} `python3` is not on the client's PATH")
    );
    for (reported, found) in [
        ("3.11 2.79.0", "Python 3.11 with Beam 2.79.0"),
        ("3.12 2.60.0", "Python 3.12 with Beam 2.60.0"),
        ("3.12 none", "Python 3.12 with no apache-beam package"),
    ] {
        bench.script("python3", &format!("echo versions {reported}"));
        let expected = format!("{needs} ROOT/bin/python3 is {found}");
        assert_eq!(bench.refusal(job.clone()).await, expected);
    }

    bench.script("python3.12", "echo versions 3.12 2.79.0");
    bench.prepare(job.clone()).await.unwrap();
    // An interpreter that the client names is never swapped for another.
    bench.client().python = Some(bench.root.join("bin/python3"));
    bench.prepare(job).await.unwrap_err();
}

#[tokio::test]
async fn an_older_java_is_refused_naming_both_versions() {
    let bench = Bench::new();
    let merged = bench.zip("cache/1", &[(HARNESS_CLASS, ""), (JAMM_CLASS, "")]);
    let job = image(
        "apache/beam_java21_sdk:2.77.0",
        vec![staged("app.jar", &merged)],
    );
    let needs = "the job needs Java 21 or newer, but ROOT/bin/java is";

    bench.script("java", r#"echo 'openjdk version "1.8.0_402"' >&2"#);
    assert_eq!(bench.refusal(job.clone()).await, format!("{needs} Java 8"));
    bench.jdk("17.0.15", "exit 1");
    assert_eq!(bench.refusal(job.clone()).await, format!("{needs} Java 17"));
    // A client on Java 19 names the image for Java 21.
    for version in ["19", "21.0.1", "26-ea"] {
        bench.jdk(version, "exit 1");
        bench.prepare(job.clone()).await.unwrap();
    }
}

#[tokio::test]
async fn a_staged_name_cannot_leave_the_jobs_directory() {
    let bench = Bench::new();
    let source = bench.file("cache/1", "");
    for name in ["../x", "a/../../x", "/tmp/x", ".", ""] {
        let job = image("apache/beam_go_sdk:2.79.0", vec![staged(name, &source)]);
        let refusal = bench.refusal(job).await;
        assert!(
            refusal.ends_with("is not a plain relative path"),
            "{refusal}"
        );
    }
}

#[tokio::test]
async fn malformed_and_impossible_environments_are_refused() {
    let mut bench = Bench::new();
    bench.script("boot", "");
    let garbled = Environment {
        payload: vec![0xff].into(),
        ..environment(DOCKER, ())
    };
    for (job, expected) in [
        (
            environment("beam:env:embedded_python:v1", ()),
            "is not supported",
        ),
        (garbled, "malformed beam:env:docker:v1 payload"),
        (image("--privileged", vec![]), "is not an image name"),
        (
            image("example/custom", vec![]),
            "needs Docker to run example/custom",
        ),
        (
            image("apache/beam_go_sdk:2.79.0", vec![]),
            "no Go worker binary",
        ),
        (
            environment(EXTERNAL, ExternalPayload::default()),
            "is not HOST:PORT",
        ),
        (
            process("bin/absent"),
            "`bin/absent` is not an executable file",
        ),
        (
            hinted(process("boot"), CPU_COUNT, "many"),
            "not a whole number",
        ),
        (
            hinted(process("boot"), MIN_RAM_BYTES, 2_u64 << 30),
            "need 2.0 GiB of memory, but all workers together may use 1.0 GiB",
        ),
        (
            hinted(process("boot"), MIN_RAM_BYTES, u64::MAX),
            "raise --worker-memory",
        ),
    ] {
        let refusal = bench.refusal(job).await;
        assert!(refusal.contains(expected), "{refusal}");
    }
    bench.client().working_dir.push("gone");
    let refusal = bench.refusal(process("boot")).await;
    assert!(
        refusal.contains("working directory ROOT/gone does not exist"),
        "{refusal}"
    );
}
