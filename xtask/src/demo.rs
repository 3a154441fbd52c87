//! Runs the Java WordCount example on an embedded server and shows what came of it.

use std::cmp::Reverse;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::setup::{self, root};
use crate::toolchain::{self, JAVA, NATIVE};

const DOCS: &str = "README.md,docs/*.md";
const TOP_WORDS: usize = 10;

pub fn run(input: Option<PathBuf>) -> Result<()> {
    if let Some(file) = &input {
        ensure!(file.is_file(), "{} is not a file", file.display());
    }
    toolchain::require(&[NATIVE, JAVA])?;
    let flare = setup::flare_binary()?;
    let classpath = setup::java_classpath("examples/java")?;

    let shell = setup::shell()?;
    let dir = root().join("target/demo");
    shell.set_var("FLARE_BIN", &flare);
    shell.set_var("FLARE_DATA_DIR", dir.join("data"));
    let patterns = match &input {
        Some(file) => link_input(&shell, file)?,
        None => DOCS,
    };
    let output = dir.join("output");
    shell.remove_path(&output)?;
    shell.create_dir(&output)?;

    let described = input.unwrap_or_else(|| DOCS.into());
    println!("Counting the words in {}", described.display());
    let job = cmd!(
        shell,
        "java -cp {classpath} com.flaredb.examples.WordCount
            --runner=FlareRunner --jobName=wordcount --input={patterns} --output={output}/counts"
    )
    .ignore_status()
    .output()?;
    ensure!(
        job.status.success(),
        "WordCount failed:\n{}",
        String::from_utf8_lossy(&job.stderr)
    );

    let drawing = dir.join("wordcount.svg");
    cmd!(
        shell,
        "{flare} graph wordcount --format svg --output {drawing}"
    )
    .quiet()
    .ignore_stdout()
    .run()?;

    let counts = read_counts(&shell, &output)?;
    let total: u64 = counts.iter().map(|(count, _)| count.0).sum();
    println!("\n{total} words, {} of them distinct:", counts.len());
    for (Reverse(count), word) in counts.iter().take(TOP_WORDS) {
        println!("{count:>10}  {word}");
    }
    println!("\nThe executable graph is drawn in {}", drawing.display());
    Ok(())
}

/// Gives `file` a plain name, since WordCount would read commas and `*` in its own as patterns.
fn link_input(shell: &Shell, file: &Path) -> Result<&'static str> {
    const LINK: &str = "target/demo/input/text";
    shell.remove_path("target/demo/input")?;
    shell.create_dir("target/demo/input")?;
    symlink(path::absolute(file)?, root().join(LINK))?;
    Ok(LINK)
}

/// The `word: count` lines of every file in `output`, commonest first.
fn read_counts(shell: &Shell, output: &Path) -> Result<Vec<(Reverse<u64>, String)>> {
    let mut counts = Vec::new();
    for shard in shell.read_dir(output)?.iter().filter(|path| path.is_file()) {
        for line in fs::read_to_string(shard)?.lines() {
            let (word, count) = line
                .rsplit_once(": ")
                .with_context(|| format!("WordCount wrote {line:?}"))?;
            counts.push((Reverse(count.parse()?), word.to_owned()));
        }
    }
    counts.sort();
    Ok(counts)
}
