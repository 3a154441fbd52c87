//! Python workers on a real interpreter, with a stand-in for Beam and no package index.

use std::{env, path::PathBuf, process::Command};

use beam_model_rs::pipeline::{ArtifactInformation, Environment};

use crate::bench::*;

/// A virtual environment without pip, whose `apache_beam` runs `worker` and which has `shared` 1.
struct Venv {
    bench: Bench,
    image: String,
    packages: PathBuf,
}

impl Venv {
    fn new(worker: &str) -> Self {
        let mut bench = Bench::new();
        let create = "import sys, venv; venv.create(sys.argv[1], symlinks=True); \
                      print(*sys.version_info[:2], sep='.', end='')";
        let created = Command::new(env::var_os("FLARE_TEST_PYTHON").unwrap_or("python3".into()))
            .args(["-c", create])
            .arg(bench.root.join("venv"))
            .output();
        let version = String::from_utf8(created.unwrap().stdout).unwrap();
        let packages = format!("venv/lib/python{version}/site-packages");
        let main = format!("import json, os\ndef main(argv):\n    {worker}\n");
        for (name, content) in [
            ("apache_beam/__init__.py", ""),
            ("apache_beam/version.py", "__version__ = '2.79.0'"),
            ("apache_beam/runners/worker/sdk_worker_main.py", &main),
            ("objsize/__init__.py", ""),
            ("shared.py", "VERSION = 1"),
            (
                "shared-1.dist-info/METADATA",
                "Metadata-Version: 2.1\nName: shared\nVersion: 1\n",
            ),
            (
                "shared-1.dist-info/RECORD",
                "shared.py,,\nshared-1.dist-info/METADATA,,\n",
            ),
        ] {
            bench.file(&format!("{packages}/{name}"), content);
        }
        bench.client().python = Some(bench.root.join("venv/bin/python"));
        bench
            .client()
            .environment
            .insert("PIP_NO_INDEX".into(), "1".into());
        Self {
            image: format!("apache/beam_python{version}_sdk:2.79.0"),
            packages: bench.root.join(packages),
            bench,
        }
    }

    fn job(&self, dependencies: Vec<ArtifactInformation>) -> Environment {
        image(&self.image, dependencies)
    }

    fn text(&self, name: &str, content: &str) -> ArtifactInformation {
        staged(name, &self.bench.file(&format!("cache/{name}"), content))
    }

    fn wheel(&self, name: &str, version: u32) -> ArtifactInformation {
        let info = |file| format!("{name}-{version}.dist-info/{file}");
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
        let entries: [(&str, &str); _] = [
            (&format!("{name}.py"), &format!("VERSION = {version}")),
            (&info("METADATA"), &metadata),
            (
                &info("WHEEL"),
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            ),
            (&info("RECORD"), ""),
        ];
        let wheel = self.bench.zip(&format!("cache/{name}"), &entries);
        staged(&format!("{name}-{version}-py3-none-any.whl"), &wheel)
    }
}

#[tokio::test]
async fn the_working_directory_is_importable_but_hides_nothing() {
    let venv = Venv::new("import local, shared; print(local.VERSION, shared.VERSION)");
    venv.bench.file("local.py", "VERSION = 7");
    venv.bench.file("shared.py", "VERSION = 'stray'");
    assert_eq!(venv.bench.printed(venv.job(vec![])).await, ["7 1"]);
}

#[tokio::test]
async fn the_state_cache_is_on_unless_the_job_sized_it() {
    let mut venv =
        Venv::new("print(*json.load(open(os.environ['PIPELINE_OPTIONS_FILE'])).values())");
    for (sent, seen) in [("0", "100"), ("7", "7")] {
        venv.bench.option("max_cache_memory_usage_mb", sent);
        assert_eq!(venv.bench.printed(venv.job(vec![])).await, [seen]);
    }
}

#[tokio::test]
async fn packages_are_layered_over_the_users_environment_and_leave_it_alone() {
    let venv = Venv::new("import extra, shared; print(extra.VERSION, shared.VERSION)");
    let before = venv.packages.read_dir().unwrap().count();
    let job = venv.job(vec![
        venv.text("requirements.txt", "shared==2"),
        venv.wheel("shared", 2),
        venv.text("extra_packages.txt", "extra-5-py3-none-any.whl\n"),
        venv.wheel("extra", 5),
    ]);
    assert_eq!(venv.bench.printed(job).await, ["5 2"]);
    assert_eq!(venv.packages.read_dir().unwrap().count(), before);
    assert_eq!(
        std::fs::read(venv.packages.join("shared.py")).unwrap(),
        b"VERSION = 1"
    );
}

#[tokio::test]
async fn a_failed_install_fails_the_job_with_pips_output() {
    let venv = Venv::new("pass");
    let job = venv.job(vec![venv.text("requirements.txt", "shared==3")]);
    let failure = venv.bench.failure(job).await;
    assert!(
        failure.starts_with("cannot install the job's Python packages"),
        "{failure}"
    );
    assert!(
        failure.contains("No matching distribution found for shared==3"),
        "{failure}"
    );
    assert_eq!(venv.bench.job_dirs(), 0);
}
