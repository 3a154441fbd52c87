//! Generates the Rust code for Beam's protos and for FlareDB's admin service.

mod beam_protos;
mod urns;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::setup::root;

/// Regenerates the committed code or, with `check`, only compares it with a fresh copy.
pub fn run(check: bool) -> Result<()> {
    let beam = tempfile::tempdir()?;
    let (include, files) = beam_protos::unpack()?;
    let compiler = compile(&include, &files, beam.path())?;
    fs::write(
        beam.path().join("urns.rs"),
        urns::render(&compiler.descriptor_pool()),
    )?;
    install(beam.path(), "beam-model-rs/src/generated", check)?;

    let admin = tempfile::tempdir()?;
    let include = root().join("flare-runner/proto");
    compile(&include, &[include.join("admin.proto")], admin.path())?;
    install(admin.path(), "flare-runner/src/generated", check)
}

fn compile(include: &Path, files: &[PathBuf], out: &Path) -> Result<protox::Compiler> {
    let mut compiler = protox::Compiler::new([include])?;
    // Source info is what carries the protos' comments into the generated code.
    compiler
        .include_source_info(false)
        .include_imports(true)
        .open_files(files)?;
    tonic_prost_build::configure()
        .btree_map(".")
        .bytes(".")
        .emit_rerun_if_changed(false)
        .out_dir(out)
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(compiler)
}

fn install(fresh: &Path, destination: &str, check: bool) -> Result<()> {
    let shell = Shell::new()?;
    let files = &shell.read_dir(fresh)?;
    cmd!(shell, "rustfmt --edition 2024 {files...}")
        .quiet()
        .run()?;

    let committed = root().join(destination);
    if check {
        ensure!(
            contents(fresh)? == contents(&committed)?,
            "{destination} is out of date: run `cargo xtask codegen`"
        );
        return Ok(());
    }
    shell.remove_path(&committed)?;
    shell.create_dir(&committed)?;
    for file in files {
        shell.copy_file(file, &committed)?;
    }
    Ok(())
}

fn contents(dir: &Path) -> Result<BTreeMap<OsString, Vec<u8>>> {
    fs::read_dir(dir)?
        .map(|entry| {
            let entry = entry?;
            Ok((entry.file_name(), fs::read(entry.path())?))
        })
        .collect()
}
