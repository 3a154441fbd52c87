//! Finds and builds what the tasks need.

use std::path::Path;

use anyhow::Context;

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask sits inside the workspace")
}

/// The pinned Beam version for `sdk`: `java`, `python` or `go`.
pub fn beam_version(sdk: &str) -> anyhow::Result<String> {
    let manifest: toml::Table = std::fs::read_to_string(root().join("Cargo.toml"))?.parse()?;
    let version = manifest["workspace"]["metadata"]["beam"][sdk].as_str();
    Ok(version.context("a Beam version must be a string")?.to_owned())
}
