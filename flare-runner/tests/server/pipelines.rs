//! Pipelines that need no SDK: runner nodes alone, or a shell script in place of a worker.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use beam_model_rs::pipeline::*;
use beam_model_rs::urns::standard_coders::{BYTES, GLOBAL_WINDOW};
use beam_model_rs::urns::standard_environments::environments::PROCESS;
use beam_model_rs::urns::standard_p_transforms::primitives::{FLATTEN, IMPULSE, PAR_DO};
use prost::Message;

use crate::flare::Flare;

/// Two impulses into a Flatten.
pub fn runner_only() -> Pipeline {
    let mut pipeline = base();
    add(&mut pipeline, "Left", spec(IMPULSE), &[]);
    add(&mut pipeline, "Right", spec(IMPULSE), &[]);
    add(&mut pipeline, "Both", spec(FLATTEN), &["Left", "Right"]);
    pipeline
}

/// A job that runs until it is stopped, because its worker never connects.
pub fn stuck(flare: &Flare) -> Pipeline {
    with_worker(script(flare, "echo my pid is $$; exec sleep 600"))
}

/// An environment whose worker is this shell script.
pub fn script(flare: &Flare, body: &str) -> Environment {
    // The text is passed in a variable: a file being written cannot be run while other tests fork.
    let shell = flare.scratch.path().join("worker.sh");
    if !shell.exists() {
        let write = "printf '#!/bin/sh\\neval \"$SCRIPT\"\\n' > \"$0\"";
        std::process::Command::new("sh")
            .args(["-c", write])
            .arg(&shell)
            .status()
            .unwrap();
        fs::set_permissions(&shell, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let payload = ProcessPayload {
        command: shell.to_str().unwrap().into(),
        env: [("SCRIPT".into(), body.into())].into(),
        ..Default::default()
    };
    Environment {
        urn: PROCESS.into(),
        payload: payload.encode_to_vec().into(),
        ..Default::default()
    }
}

/// An impulse into a ParDo that runs in `environment`.
pub fn with_worker(environment: Environment) -> Pipeline {
    let mut pipeline = base();
    add(&mut pipeline, "Start", spec(IMPULSE), &[]);
    let payload = ParDoPayload {
        do_fn: Some(spec("test:do_fn")),
        ..Default::default()
    };
    let par_do = FunctionSpec {
        payload: payload.encode_to_vec().into(),
        ..spec(PAR_DO)
    };
    add(&mut pipeline, "Work", par_do, &["Start"]).environment_id = "worker".into();
    let components = pipeline.components.as_mut().unwrap();
    components.environments.insert("worker".into(), environment);
    pipeline
}

/// Adds a transform with one output, which has the transform's name for its id.
pub fn add<'a>(
    pipeline: &'a mut Pipeline,
    name: &str,
    spec: FunctionSpec,
    inputs: &[&str],
) -> &'a mut PTransform {
    pipeline.root_transform_ids.push(name.into());
    let components = pipeline.components.as_mut().unwrap();
    let output = PCollection {
        unique_name: format!("{name}.out"),
        coder_id: "bytes".into(),
        is_bounded: is_bounded::Enum::Bounded.into(),
        windowing_strategy_id: "global".into(),
        ..Default::default()
    };
    components.pcollections.insert(name.into(), output);
    components
        .transforms
        .entry(name.into())
        .or_insert(PTransform {
            unique_name: name.into(),
            spec: Some(spec),
            inputs: inputs
                .iter()
                .map(|&input| (input.into(), input.into()))
                .collect(),
            outputs: [("out".into(), name.into())].into(),
            ..Default::default()
        })
}

pub fn spec(urn: &str) -> FunctionSpec {
    FunctionSpec {
        urn: urn.into(),
        ..Default::default()
    }
}

fn base() -> Pipeline {
    let coder = |urn| Coder {
        spec: Some(spec(urn)),
        ..Default::default()
    };
    let global = WindowingStrategy {
        window_fn: Some(spec("beam:window_fn:global_windows:v1")),
        merge_status: merge_status::Enum::NonMerging.into(),
        window_coder_id: "window".into(),
        output_time: output_time::Enum::EndOfWindow.into(),
        ..Default::default()
    };
    let components = Components {
        coders: [
            ("bytes".into(), coder(BYTES)),
            ("window".into(), coder(GLOBAL_WINDOW)),
        ]
        .into(),
        windowing_strategies: [("global".into(), global)].into(),
        ..Default::default()
    };
    Pipeline {
        components: Some(components),
        ..Default::default()
    }
}
