//! The jars that a Java worker needs beyond the job's own: Beam's harness, and jamm.

use std::{
    fs::{self, File},
    io::{self, BufReader, Write},
    path::{Path, PathBuf},
};

use tokio::sync::Mutex;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::launch::{
    LaunchError, artifacts::Artifact, context::Surroundings, launcher::Setup, output::Output,
    process::Process,
};

const JAMM_VERSION: &str = "0.4.0";

/// A jar that the job did not stage.
pub(super) struct MissingJar {
    group: &'static str,
    name: &'static str,
    version: String,
}

impl MissingJar {
    fn coordinates(&self) -> String {
        format!("{}:{}:{}", self.group, self.name, self.version)
    }

    fn file_name(&self) -> String {
        format!("{}-{}.jar", self.name, self.version)
    }

    fn unavailable(&self, reason: &str) -> String {
        format!(
            "Java workers need {}: add it to the job's classpath, or let Maven fetch it. {reason}",
            self.coordinates()
        )
    }
}

/// Looks for classes rather than file names, because the job may be one merged jar.
pub(super) fn missing(staged: &[Artifact], beam_version: &str) -> Vec<MissingJar> {
    let harness = "org/apache/beam/fn/harness/FnHarness.class";
    let jamm = "org/github/jamm/MemoryMeter.class";
    [
        (
            harness,
            "org.apache.beam",
            "beam-sdks-java-harness",
            beam_version,
        ),
        (jamm, "com.github.jbellis", "jamm", JAMM_VERSION),
    ]
    .into_iter()
    .filter(|(class, _, name, _)| {
        let mut jars: Vec<_> = staged.iter().collect();
        jars.sort_by_key(|jar| !jar.name.to_string_lossy().starts_with(name));
        !jars.iter().any(|jar| holds(&jar.source, class))
    })
    .map(|(_, group, name, version)| MissingJar {
        group,
        name,
        version: version.to_owned(),
    })
    .collect()
}

fn holds(jar: &Path, class: &str) -> bool {
    let archive = File::open(jar).map(|file| ZipArchive::new(BufReader::new(file)));
    matches!(archive, Ok(Ok(archive)) if archive.index_for_name(class).is_some())
}

/// Writes an agent jar that only names jamm's class, so it works wherever on the classpath that is.
pub(super) fn write_jamm_agent(path: &Path) -> io::Result<()> {
    let mut jar = ZipWriter::new(File::create(path)?);
    jar.start_file("META-INF/MANIFEST.MF", SimpleFileOptions::default())?;
    jar.write_all(b"Manifest-Version: 1.0\nPremain-Class: org.github.jamm.MemoryMeter\n")?;
    jar.finish()?;
    Ok(())
}

/// Jars fetched by Maven, kept for all later jobs.
pub(in crate::launch) struct JarCache {
    dir: PathBuf,
    fetching: Mutex<()>,
}

impl JarCache {
    pub fn open(dir: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&dir)?;
        Ok(Self {
            dir,
            fetching: Mutex::default(),
        })
    }

    /// Refuses a jar that is not here and that there is no Maven to fetch.
    pub(super) fn check(&self, jar: &MissingJar, around: &Surroundings) -> Result<(), LaunchError> {
        if !self.dir.join(jar.file_name()).exists() {
            maven(jar, around)?;
        }
        Ok(())
    }

    pub(super) async fn fetch(
        &self,
        jar: &MissingJar,
        setup: &Setup<'_>,
    ) -> Result<PathBuf, LaunchError> {
        let cached = self.dir.join(jar.file_name());
        if cached.exists() {
            return Ok(cached);
        }
        let _turn = self.fetching.lock().await;
        if cached.exists() {
            return Ok(cached);
        }
        let mut command = setup.surroundings.command(&maven(jar, setup.surroundings)?);
        // In the job's directory, where Maven finds no project and a partial file does no harm.
        command
            .current_dir(setup.dir.path())
            .args(["--batch-mode", "--no-transfer-progress", "dependency:copy"])
            .arg(format!("-Dartifact={}", jar.coordinates()))
            .arg(format!("-DoutputDirectory={}", setup.dir.path().display()));
        Process::run(command, &Output::new("mvn", setup.log.clone()))
            .await
            .map_err(|failure| LaunchError::Setup(jar.unavailable(&format!("`mvn` {failure}"))))?;
        let fetched = setup.dir.join(&jar.file_name());
        File::open(&fetched)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&fetched, &cached))
            .map_err(LaunchError::file(&fetched))?;
        Ok(cached)
    }
}

fn maven(jar: &MissingJar, surroundings: &Surroundings) -> Result<PathBuf, LaunchError> {
    let found = surroundings.find("mvn");
    found.map_err(|error| LaunchError::Runtime(jar.unavailable(&error.to_string())))
}
