//! Java workers on the host: choosing a JVM, and its command line.

mod jars;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use bytesize::MIB;
pub(super) use jars::JarCache;
use jars::MissingJar;
use tokio::process::Command;

use super::{
    LaunchError,
    artifacts::Artifact,
    context::Surroundings,
    error::blocking,
    launcher::{Invocation, Setup},
    options::Options,
    runtime::probe,
};

const CLASSPATH_FILE: &str = "classpath.args";
const AGENT_JAR: &str = "jamm-agent.jar";
/// The releases that Beam has images for. A client on another names the next one up.
const IMAGE_RELEASES: [u32; 4] = [11, 17, 21, 25];
/// The classes that Beam's image lets Avro deserialize unless the job lists its own.
const AVRO_CLASSES: &str = "java.math.BigDecimal,java.math.BigInteger,java.net.URI,\
                            java.net.URL,java.io.File,java.lang.Integer";

/// At the JVM's own thresholds, compiling Beam's start-up code takes a third of a short job's CPU.
/// Code that runs for each element passes these within moments.
const JIT_THRESHOLDS: [(&str, u32); 7] = [
    ("Tier3InvocationThreshold", 1_000),
    ("Tier3MinInvocationThreshold", 500),
    ("Tier3CompileThreshold", 6_000),
    ("Tier4InvocationThreshold", 100_000),
    ("Tier4MinInvocationThreshold", 12_500),
    ("Tier4CompileThreshold", 300_000),
    ("Tier4BackEdgeThreshold", 400_000),
];

pub(super) struct Java {
    pub jvm: PathBuf,
    missing: Vec<MissingJar>,
}

impl Java {
    /// Finds a JVM of at least `release`, and what the staged classpath lacks.
    pub async fn check(
        release: u32,
        beam: &str,
        artifacts: &[Artifact],
        surroundings: &Surroundings,
        cache: &JarCache,
    ) -> Result<Self, LaunchError> {
        let refuse = |reason: String| {
            LaunchError::Runtime(format!(
                "the job needs Java {release} or newer, but {reason}"
            ))
        };
        let jvm = surroundings.java.as_deref().unwrap_or(Path::new("java"));
        let jvm = (surroundings.find(jvm)).map_err(|error| refuse(error.to_string()))?;
        let found = (release_of(&jvm, surroundings).await).map_err(|e| refuse(e.to_string()))?;
        let image = IMAGE_RELEASES.into_iter().find(|image| *image >= found);
        if found < IMAGE_RELEASES[0] || image.unwrap_or(found) < release {
            return Err(refuse(format!("{} is Java {found}", jvm.display())));
        }
        let (artifacts, beam) = (artifacts.to_vec(), beam.to_owned());
        let missing = blocking(move || Ok(jars::missing(&artifacts, &beam))).await?;
        for jar in &missing {
            cache.check(jar, surroundings)?;
        }
        Ok(Self { jvm, missing })
    }

    pub async fn install(&self, staged: &[Artifact], setup: &Setup<'_>) -> Result<(), LaunchError> {
        let staged_dir = setup.dir.staged();
        let mut classpath: Vec<_> = staged
            .iter()
            .map(|jar| staged_dir.join(&jar.name))
            .collect();
        for jar in &self.missing {
            classpath.push(setup.jars.fetch(jar, setup).await?);
        }
        let classpath = env::join_paths(classpath).map_err(|_| {
            LaunchError::Environment("a path on the Java classpath contains ':'".into())
        })?;
        let file = setup.dir.join(CLASSPATH_FILE);
        let arguments = format!("-cp {}\n", quote(&classpath.to_string_lossy()));
        fs::write(&file, arguments).map_err(LaunchError::file(&file))?;
        let agent = setup.dir.join(AGENT_JAR);
        jars::write_jamm_agent(&agent).map_err(LaunchError::file(&agent))
    }

    pub fn command(&self, worker: &Invocation) -> Command {
        let mut command = worker.harness(&self.jvm);
        if worker.options.experiment("disable_jamm_agent").is_none() {
            command.arg(format!(
                "-javaagent:{}",
                worker.dir.join(AGENT_JAR).display()
            ));
        }
        command
            .args(tuning_flags(worker))
            .args(option_flags(worker.options))
            .arg(format!("@{}", worker.dir.join(CLASSPATH_FILE).display()))
            .arg("org.apache.beam.fn.harness.FnHarness")
            .env("HARNESS_ID", worker.id)
            .envs(worker.service_descriptors());
        command
    }
}

/// Flags for throughput and a quick start on few cores.
fn tuning_flags(worker: &Invocation) -> Vec<String> {
    // The rest is for metaspace, compiled code, stacks and gRPC's direct buffers.
    let max_heap = worker.memory / MIB / 4 * 3;
    let mut flags = vec![
        format!("-Xmx{max_heap}m"),
        format!("-Xms{}m", max_heap.min(256)),
        "-XX:+ExitOnOutOfMemoryError".into(),
        "-XX:-OmitStackTraceInFastThrow".into(),
        "-XX:-UsePerfData".into(),
    ];
    flags.extend(JIT_THRESHOLDS.map(|(name, count)| format!("-XX:{name}={count}")));
    if !chooses_collector(worker.surroundings) {
        let collector = worker.options.experiment("java_gc");
        flags.push(format!(
            "-XX:+{}",
            collector.as_deref().unwrap_or("UseParallelGC")
        ));
    }
    flags
}

/// The JVM takes flags from these variables too, and refuses to start with two collectors.
fn chooses_collector(surroundings: &Surroundings) -> bool {
    ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"]
        .into_iter()
        .filter_map(|name| surroundings.variable(name)?.to_str())
        .flat_map(str::split_whitespace)
        .any(|flag| flag.starts_with("-XX:+Use") && flag.ends_with("GC"))
}

/// The pipeline options that Beam's image turns into JVM flags.
fn option_flags(options: &Options) -> Vec<String> {
    let each = |option, flag| {
        let values = options.strings(option).into_iter().flatten();
        values.map(move |value| format!("{flag}={value}"))
    };
    let avro = options.strings("avro_serializable_classes");
    let avro = avro.map_or(AVRO_CLASSES.to_owned(), |classes| classes.join(","));
    each("jdk_add_open_modules", "--add-opens")
        .chain(each("jdk_add_root_modules", "--add-modules"))
        .chain((!avro.is_empty()).then(|| format!("-Dorg.apache.avro.SERIALIZABLE_CLASSES={avro}")))
        .collect()
}

/// Quotes one argument for a JVM argument file.
fn quote(argument: &str) -> String {
    let escaped = (argument.replace('\\', r"\\").replace('"', r#"\""#))
        .replace('\n', r"\n")
        .replace('\r', r"\r");
    format!("\"{escaped}\"")
}

/// Reads the JDK's `release` file. Only a launcher stub, as on macOS, has to be run and asked.
async fn release_of(jvm: &Path, surroundings: &Surroundings) -> Result<u32, LaunchError> {
    let from_file = || {
        let home = jvm.canonicalize().ok()?.parent()?.parent()?.to_owned();
        let release = fs::read_to_string(home.join("release")).ok()?;
        let mut lines = release.lines();
        lines.find_map(|line| feature_release(line.strip_prefix("JAVA_VERSION=\"")?))
    };
    let from_banner = |line: &str| feature_release(line.split_once(" version \"")?.1);
    match from_file() {
        Some(release) => Ok(release),
        None => probe(jvm, &["-version"], surroundings, from_banner).await,
    }
}

/// 17 from `17.0.15`, and 8 from `1.8.0_402`.
fn feature_release(version: &str) -> Option<u32> {
    let version = version.strip_prefix("1.").unwrap_or(version);
    version
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
