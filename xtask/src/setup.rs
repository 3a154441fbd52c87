//! Finds and builds what the tasks need.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::toolchain::{self, JAVA, NATIVE, PYTHON};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask sits inside the workspace")
}

/// A shell in the root of the checkout.
pub fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    Ok(shell)
}

/// The pinned Beam version for `sdk`: `java`, `python` or `go`.
pub fn beam_version(sdk: &str) -> Result<String> {
    let manifest: toml::Table = std::fs::read_to_string(root().join("Cargo.toml"))?.parse()?;
    let version = manifest["workspace"]["metadata"]["beam"][sdk].as_str();
    Ok(version
        .context("a Beam version must be a string")?
        .to_owned())
}

/// The `flare` binary: `FLARE_BIN`, or else a release build.
pub fn flare_binary() -> Result<PathBuf> {
    build_flare("release", &["--release", "--package", "flare-runner"])
}

/// The `flare` binary: `FLARE_BIN`, or else a debug build.
///
/// It is built with the same features as `cargo test --workspace`, so that the two share one
/// build of the dependencies.
pub fn debug_flare_binary() -> Result<PathBuf> {
    build_flare("debug", &["--workspace", "--all-targets"])
}

fn build_flare(profile_dir: &str, flags: &[&str]) -> Result<PathBuf> {
    if let Some(binary) = env::var_os("FLARE_BIN") {
        let binary = which::which(&binary)
            .with_context(|| format!("FLARE_BIN is {binary:?}, which is not a program"))?;
        return Ok(std::path::absolute(binary)?);
    }
    toolchain::require(&[NATIVE])?;
    let shell = shell()?;
    cmd!(shell, "cargo build --locked {flags...}").run()?;

    let metadata = cmd!(shell, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let target = metadata["target_directory"]
        .as_str()
        .context("Cargo named no target directory")?;
    Ok(Path::new(target).join(profile_dir).join("flare"))
}

/// The interpreter of a virtual environment with Beam, the test tools and `flaredb`.
pub fn python() -> Result<PathBuf> {
    const TOOLS: &str = "tests/python/requirements.txt";
    const PACKAGE: &str = "runner-sdk/python";

    toolchain::require(&[PYTHON])?;
    let shell = shell()?;
    let venv = root().join("target/venv");
    let python = venv.join("bin/python");
    let beam = format!("apache-beam=={}", beam_version("python")?);

    // The package is installed as editable, so its sources are no input, but its location is.
    let inputs = [
        cmd!(shell, "python3 -VV").read()?,
        root().display().to_string(),
        beam.clone(),
        shell.read_file(TOOLS)?,
        shell.read_file(format!("{PACKAGE}/pyproject.toml"))?,
    ]
    .join("\n");
    let stamp = venv.join("inputs.txt");
    if !python.exists() || shell.read_file(&stamp).ok().as_ref() != Some(&inputs) {
        cmd!(shell, "python3 -m venv --clear {venv}").run()?;
        cmd!(
            shell,
            "{python} -m pip install --quiet --disable-pip-version-check
                {beam} --requirement {TOOLS} --editable {PACKAGE}"
        )
        .run()?;
        shell.write_file(stamp, inputs)?;
    }
    Ok(python)
}

/// Builds a Maven module, such as `examples/java`, and returns the classpath that runs it.
pub fn java_classpath(module: &str) -> Result<String> {
    java_classpath_with(module, &[])
}

/// The same, with more arguments for Maven, such as a profile.
pub fn java_classpath_with(module: &str, flags: &[&str]) -> Result<String> {
    toolchain::require(&[JAVA])?;
    let shell = shell()?;
    cmd!(
        shell,
        "mvn --batch-mode --quiet package -DskipTests --also-make --projects {module} {flags...}"
    )
    .run()?;
    let target = root().join(module).join("target");
    let dependencies = shell.read_file(target.join("classpath.txt"))?;
    let classes = target.join("classes");
    Ok(format!("{}:{}", classes.display(), dependencies.trim()))
}
