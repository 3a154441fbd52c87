//! Takes the `.proto` files out of Beam's published model jars.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};
use zip::ZipArchive;

use crate::setup::{beam_version, root};

const MODELS: [&str; 3] = ["pipeline", "job-management", "fn-execution"];

/// Returns the directory that the protos' imports are relative to, and the protos in it.
pub fn unpack() -> Result<(PathBuf, Vec<PathBuf>)> {
    let version = beam_version("java")?;
    let dir = root().join("target/beam-model").join(&version);
    let shell = Shell::new()?;
    shell.change_dir(shell.create_dir(&dir)?);

    let mut protos = Vec::new();
    for model in MODELS {
        let jar = dir.join(format!("beam-model-{model}-{version}.jar"));
        if !jar.exists() {
            let artifact = format!("-Dartifact=org.apache.beam:beam-model-{model}:{version}");
            cmd!(
                shell,
                "mvn -q -B dependency:copy {artifact} -DoutputDirectory={dir}"
            )
            .run()
            .context("fetching Beam's protos needs Maven")?;
        }
        let mut archive = ZipArchive::new(File::open(&jar)?)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let name = entry.enclosed_name().unwrap_or_default();
            if name.starts_with("org/apache/beam") && entry.name().ends_with(".proto") {
                let path = dir.join(name);
                fs::create_dir_all(path.parent().unwrap_or(&dir))?;
                io::copy(&mut entry, &mut File::create(&path)?)?;
                protos.push(path);
            }
        }
    }
    protos.sort();
    Ok((dir, protos))
}
