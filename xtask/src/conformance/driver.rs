//! Builds the program that lists and runs one SDK's tests.

use std::ffi::OsString;
use std::fmt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use crate::{setup, toolchain};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Sdk {
    Java,
    Python,
    Go,
}

impl Sdk {
    pub fn name(self) -> &'static str {
        match self {
            Sdk::Java => "java",
            Sdk::Python => "python",
            Sdk::Go => "go",
        }
    }

    /// Tests with a wrong assertion: one for each way in which the suite runs a pipeline.
    pub fn canaries(self) -> &'static [&'static str] {
        match self {
            Sdk::Java => &["com.flaredb.conformance.Canary.wrongAssertion"],
            Sdk::Python => &[
                "suite.Canary.test_portable_runner",
                "suite.Canary.test_test_pipeline",
            ],
            Sdk::Go => &["TestCanary"],
        }
    }

    /// `--quick` runs one test in this many. Neighbours test the same feature.
    pub fn quick_stride(self) -> usize {
        match self {
            // This also steps over the few tests that take minutes.
            Sdk::Java => 7,
            Sdk::Python => 4,
            Sdk::Go => 2,
        }
    }
}

/// A driver's answer about one test.
#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Failed(String),
    Skipped(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, cause) = match self {
            Verdict::Passed => return f.write_str("passed"),
            Verdict::Failed(cause) => ("failed", cause),
            Verdict::Skipped(cause) => ("skipped", cause),
        };
        let words: Vec<_> = cause.split_whitespace().collect();
        write!(f, "{verb}: {:.300}", words.join(" "))
    }
}

pub struct Driver {
    pub sdk: Sdk,
    program: OsString,
    args: Vec<OsString>,
}

impl Driver {
    pub fn build(sdk: Sdk) -> Result<Driver> {
        let (program, args) = match sdk {
            Sdk::Java => {
                let classpath = setup::java_classpath("tests/conformance/java")?;
                // No test runs long enough to repay the optimizing compiler.
                let args = [
                    "-XX:TieredStopAtLevel=1",
                    "-cp",
                    &classpath,
                    "com.flaredb.conformance.Driver",
                ];
                ("java".into(), args.map(OsString::from).into())
            }
            Sdk::Python => {
                let script = setup::root().join("tests/conformance/python/driver.py");
                (setup::python()?.into(), vec![script.into()])
            }
            Sdk::Go => build_go()?,
        };
        Ok(Driver { sdk, program, args })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    /// The names of the suite's tests, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut command = self.command();
        let output = command.arg("list").stderr(Stdio::piped()).output()?;
        let names = String::from_utf8(output.stdout)?;
        let mut names: Vec<_> = names.lines().map(str::to_owned).collect();
        ensure!(
            output.status.success() && !names.is_empty(),
            "cannot list the {} tests:\n{}",
            self.sdk.name(),
            String::from_utf8_lossy(&output.stderr)
        );
        names.sort();
        Ok(names)
    }
}

fn build_go() -> Result<(OsString, Vec<OsString>)> {
    toolchain::require(&[toolchain::GO])?;
    let shell = setup::shell()?;
    let [driver, canary, suite] = ["driver", "canary.test", "primitives.test"]
        .map(|name| setup::root().join("target/conformance/bin").join(name));
    let ours = "./tests/conformance/go";
    cmd!(shell, "go build -o {driver} {ours}").run()?;
    cmd!(shell, "go test -c -tags canary -o {canary} {ours}").run()?;

    // Built inside Beam's module, because ours does not require all that its tests import.
    let module = cmd!(
        shell,
        "go mod download -json github.com/apache/beam/sdks/v2"
    );
    let module: serde_json::Value = serde_json::from_str(&module.read()?)?;
    let beam = module["Dir"].as_str().context("Go named no directory")?;
    cmd!(
        shell,
        "go test -C {beam} -c -o {suite} ./go/test/integration/primitives"
    )
    .run()?;
    Ok((driver.into(), vec![suite.into(), canary.into()]))
}
