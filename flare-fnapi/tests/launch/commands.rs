//! The command line, directory and variables of each kind of worker.

use std::fs;

use beam_model_rs::{
    pipeline::AnyOfEnvironmentPayload,
    urns::{
        standard_artifacts::roles::GO_WORKER_BINARY, standard_environments::environments::ANYOF,
        standard_resource_hints::MAX_ACTIVE_BUNDLES_PER_WORKER,
    },
};

use crate::bench::*;

const JAVA: &str = "apache/beam_java17_sdk:2.77.0";
const PRINT_ARGUMENTS: &str = r#"printf '%s\n' "$@""#;
const PRINT_CLASSPATH: &str = r#"for a; do case $a in @*) /bin/cat "${a#@}";; esac; done"#;
const BOOT_FLAGS: &str = "--id=sdk-1 --logging_endpoint=SERVER --artifact_endpoint=SERVER \
                          --provision_endpoint=SERVER --control_endpoint=SERVER";

fn jar_names(classpath: &str) -> Vec<&str> {
    let jars = classpath.trim_end_matches('"').split(':');
    jars.map(|jar| jar.rsplit('/').next().unwrap()).collect()
}

#[tokio::test]
async fn java_gets_its_flags_and_the_staged_jars_in_order() {
    let mut bench = Bench::new();
    bench.list_option("jdk_add_open_modules", "java.base/java.nio=ALL-UNNAMED");
    let variables = r#"echo "$HARNESS_ID $CONTROL_API_SERVICE_DESCRIPTOR""#;
    bench.jdk(
        "21.0.2",
        &[variables, PRINT_ARGUMENTS, PRINT_CLASSPATH].join("\n"),
    );
    let merged = bench.zip("cache/1", &[(HARNESS_CLASS, ""), (JAMM_CLASS, "")]);
    let other = bench.zip("cache/2", &[]);
    let jars = vec![
        staged("z.jar", &other),
        staged("lib/app.jar", &merged),
        staged("z.jar", &other),
    ];

    let printed = bench.printed(image(JAVA, jars)).await;
    for expected in [
        "java-1 url: \"SERVER\"",
        "-Xmx768m",
        "-javaagent:JOB/0/jamm-agent.jar",
        "--add-opens=java.base/java.nio=ALL-UNNAMED",
        "org.apache.beam.fn.harness.FnHarness",
    ] {
        assert!(
            printed.iter().any(|line| line == expected),
            "{expected} in {printed:#?}"
        );
    }
    let classpath = printed.last().unwrap();
    assert_eq!(jar_names(classpath), ["z.jar", "app.jar"]);
    assert!(classpath.contains(r#"flare \"launch\" "#), "{classpath}");
}

#[tokio::test]
async fn java_is_given_a_collector_unless_the_clients_variables_choose_one() {
    let mut bench = Bench::new();
    bench.jdk("17", PRINT_ARGUMENTS);
    let merged = bench.zip("cache/1", &[(HARNESS_CLASS, ""), (JAMM_CLASS, "")]);
    let job = image(JAVA, vec![staged("app.jar", &merged)]);
    for (flags, parallel) in [("-Da=b", true), ("-Da=b -XX:+UseG1GC", false)] {
        let variables = &mut bench.client().environment;
        variables.insert("JAVA_TOOL_OPTIONS".into(), flags.into());
        let printed = bench.printed(job.clone()).await;
        assert_eq!(printed.contains(&"-XX:+UseParallelGC".into()), parallel);
    }
}

#[tokio::test]
async fn a_missing_harness_is_fetched_once_at_the_jobs_version() {
    let bench = Bench::new();
    bench.jdk("17.0.1", PRINT_CLASSPATH);
    let jamm = bench.zip("cache/1", &[(JAMM_CLASS, "")]);
    let job = image(JAVA, vec![staged("app.jar", &jamm)]);
    let needs = "Java workers need org.apache.beam:beam-sdks-java-harness:2.77.0";

    let refusal = bench.refusal(job.clone()).await;
    assert!(refusal.starts_with(needs) && refusal.ends_with("`mvn` is not on the client's PATH"));
    bench.script("mvn", "echo no network; exit 1");
    let failure = bench.failure(job.clone()).await;
    assert!(
        failure.starts_with(needs) && failure.ends_with("no network"),
        "{failure}"
    );

    let mvn = bench.script("mvn", ": > beam-sdks-java-harness-2.77.0.jar");
    let fetched = bench.printed(job.clone()).await;
    assert_eq!(
        jar_names(&fetched[0]),
        ["app.jar", "beam-sdks-java-harness-2.77.0.jar"]
    );
    fs::remove_file(mvn).unwrap();
    assert_eq!(
        jar_names(&bench.printed(job).await[0]),
        jar_names(&fetched[0])
    );
}

#[tokio::test]
async fn go_runs_the_staged_binary_with_whole_numbers_in_its_options() {
    let mut bench = Bench::new();
    bench.option("parallelism", -1.0);
    let body = r#"echo "$*"; /usr/bin/sed s/beam:option://g "$PIPELINE_OPTIONS_FILE""#;
    let mut binary = staged("", &bench.script("cached", body));
    binary.role_urn = GO_WORKER_BINARY.into();
    assert_eq!(
        bench
            .printed(image("apache/beam_go_sdk:2.79.0", vec![binary]))
            .await,
        [
            "--worker=true --id=go-1 --logging_endpoint=SERVER --control_endpoint=SERVER \
             --semi_persist_dir=JOB/0",
            r#"{"parallelism:v1":-1}"#,
        ]
    );
}

#[tokio::test]
async fn a_boot_program_runs_in_the_clients_directory_with_only_its_variables() {
    let bench = Bench::new();
    bench.script(
        "boot",
        r#"echo "$*"; pwd; echo "$TOKEN, $EXTRA, ${CARGO-none}""#,
    );
    assert!(
        bench
            .prepare(process("bin/boot"))
            .await
            .unwrap()
            .notices()
            .is_empty()
    );
    assert_eq!(
        bench.printed(process("bin/boot")).await,
        [
            &format!("{BOOT_FLAGS} --semi_persist_dir=JOB/0/sdk-1"),
            "ROOT",
            "s3cret, from the job, none"
        ]
    );
    assert!(!format!("{:?}", bench.client).contains("s3cret"));
}

#[tokio::test]
async fn a_stock_clients_workers_run_as_the_server_does_and_the_job_says_so() {
    let mut bench = Bench::new();
    bench.client = None;
    let boot = bench.script("boot", r#"pwd; echo "$CARGO_PKG_NAME""#);
    let job = process(boot.to_str().unwrap());
    let here = std::env::current_dir().unwrap().display().to_string();
    let notices = bench.prepare(job.clone()).await.unwrap().notices();
    assert!(notices[0].contains(&format!("the server's working directory ({here})")));
    assert_eq!(bench.printed(job).await, [&here, "flare-fnapi"]);
}

#[tokio::test]
async fn a_custom_image_runs_in_a_named_container_that_is_removed() {
    let bench = Bench::new();
    let calls = bench.root.join("calls");
    let record = format!("echo \"$*\" >> '{}'", calls.display());
    bench.script(
        "docker",
        &format!("{record}; echo \"$*\"; [ $1 = rm ] || exec /bin/sleep 600"),
    );
    let (workers, _) = bench.start(image("example/custom:1", vec![])).await;
    let run = eventually(bench.logged("run --rm --network=host --name ", 0)).await;
    workers.shutdown().await;

    let (container, rest) = run.split_once(' ').unwrap();
    let flags = BOOT_FLAGS.replace("SERVER", &bench.server.endpoint().url);
    assert_eq!(rest, format!("example/custom:1 {flags}"));
    let calls = fs::read_to_string(calls).unwrap();
    assert_eq!(
        calls.lines().nth(1).unwrap(),
        format!("rm --force {container}")
    );
}

#[tokio::test]
async fn anyof_takes_the_first_alternative_that_can_run() {
    let bench = Bench::new();
    let environments = vec![
        image("example/custom", vec![]),
        process("boot"),
        process("other"),
    ];
    let job = environment(ANYOF, AnyOfEnvironmentPayload { environments });
    let refusal = bench.refusal(job.clone()).await;
    assert!(
        ["`docker`", "`boot`", "`other`"]
            .iter()
            .all(|name| refusal.contains(name))
    );
    bench.script("boot", "echo first");
    bench.script("other", "echo second");
    assert_eq!(bench.printed(job).await, ["first"]);
}

#[tokio::test]
async fn environments_share_a_pool_unless_their_hints_differ() {
    let bench = Bench::new();
    bench.script("boot", "");
    let serial = hinted(process("boot"), MAX_ACTIVE_BUNDLES_PER_WORKER, 1);
    let environments = [
        ("a", process("boot")),
        ("b", process("boot")),
        ("c", serial),
    ];
    let environments = environments.map(|(id, environment)| (id.to_owned(), environment));
    let plan = bench.prepare_all("job", environments.into()).await.unwrap();
    let workers = plan.start(|_| ()).await.unwrap();
    let [a, b, c] = ["a", "b", "c"].map(|id| workers.pool(id).unwrap());
    assert!(std::sync::Arc::ptr_eq(&a, &b) && !std::sync::Arc::ptr_eq(&a, &c));
    assert_eq!(c.slots(), 1);
    workers.shutdown().await;
}
