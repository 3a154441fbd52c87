"""Workers have the client's code, packages, directory and variables, and nobody else does."""

import hashlib
import importlib.metadata
import importlib.util
import logging
import os
import site
import sysconfig
import uuid
import venv
import zipfile

import apache_beam as beam
from apache_beam.portability.api import beam_job_api_pb2

from support import succeed
from support.server import job_api


def make_wheel(directory, name, version):
    wheel = directory / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr(f"{name}.py", f"VERSION = {version!r}")
        files.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        files.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        files.writestr(f"{info}/RECORD", "")
    return wheel


def test_staged_packages_and_requirements(server, outputs, tmp_path):
    staged = make_wheel(tmp_path, "flare_staged", "1.0")
    make_wheel(tmp_path, "flare_required", "2.0")
    # The job's own version of a package wins over the one that is installed.
    make_wheel(tmp_path, "ruff", "99.0")
    requirements = tmp_path / "requirements.txt"
    requirements.write_text(f"--find-links {tmp_path}\nflare_required==2.0\nruff==99.0\n")

    p = server.pipeline(extra_packages=[str(staged)], requirements_file=str(requirements))
    outputs["versions"] = (
        p
        | beam.Create(["flare_staged", "flare_required", "ruff"])
        | beam.Map(lambda name: importlib.import_module(name).VERSION)
    )
    result = p.run()
    staged.unlink()
    requirements.unlink()
    result.wait_until_finish()

    assert outputs["versions"] == ["1.0", "2.0", "99.0"]
    importlib.invalidate_caches()
    assert importlib.util.find_spec("flare_staged") is None
    assert importlib.metadata.version("ruff") != "99.0"


PROGRAM = """
import os
from typing import NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import beside

class Line(NamedTuple):
    text: str

    def shout(self):
        return self.text.upper()

beam.coders.registry.register_coder(Line, beam.coders.RowCoder)

def describe(line):
    import installed
    return " ".join([line.shout(), beside.name(), installed.NAME, os.environ["PROGRAM"]])

with beam.Pipeline(options=PipelineOptions()) as p:
    (
        p
        | beam.io.ReadFromText("input.txt")
        | beam.Map(Line).with_output_types(Line)
        | beam.Reshuffle()
        | beam.Map(describe)
        | beam.io.WriteToText("output.txt", shard_name_template="")
    )
"""


def make_project(home, name):
    """Returns the interpreter of a new project, which borrows Beam from this environment."""
    venv.create(home / "venv", symlinks=True)
    packages = home / sysconfig.get_path("purelib", vars={"base": "venv"})
    (packages / "beam.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    (packages / "installed.py").write_text(f"NAME = 'installed-{name}'")
    (home / "src").mkdir()
    (home / "src/main.py").write_text(PROGRAM)
    (home / "src/beside.py").write_text(f"def name(): return 'beside-{name}'")
    (home / "input.txt").write_text(name)
    return home / "venv/bin/python"


def test_two_programs_with_the_same_paths_and_modules(server, python, tmp_path):
    programs = {
        name: python(
            "src/main.py",
            *server.flags(),
            interpreter=make_project(tmp_path / name, name),
            cwd=tmp_path / name,
            env={**os.environ, "PROGRAM": f"variable-{name}", "NOT_TEXT": "\udcff"},
        )
        for name in ("one", "two")
    }
    for name, program in programs.items():
        succeed(program)
        expected = f"{name.upper()} beside-{name} installed-{name} variable-{name}\n"
        assert (tmp_path / name / "output.txt").read_text() == expected


def test_variables_reach_the_workers_and_nothing_else(start_server, outputs, monkeypatch, caplog):
    server = start_server()
    secret = uuid.uuid4().hex
    monkeypatch.setenv("SECRET", secret)
    caplog.set_level(logging.DEBUG)
    data_dir = server.data_dir

    def files_with_secret():
        value = os.environ["SECRET"].encode()
        files = (file for file in data_dir.rglob("*") if file.is_file())
        return [file for file in files if value in file.read_bytes()]

    def inspect(_):
        return hashlib.sha256(os.environ["SECRET"].encode()).digest(), files_with_secret()

    with server.pipeline(job_name="secret", default_sdk_harness_log_level="DEBUG") as p:
        outputs["in worker"] = p | beam.Impulse() | beam.Map(inspect)

    assert outputs["in worker"] == [(hashlib.sha256(secret.encode()).digest(), [])]
    with job_api(server.endpoint) as jobs:
        shown = [str(jobs.GetJobs(beam_job_api_pb2.GetJobsRequest())), server.cli("jobs", "--json")]
    shown += [server.cli(command, "secret") for command in ("logs", "graph")]
    server.stop()
    assert secret not in "".join([*shown, server.log.read_text(), caplog.text])
    assert files_with_secret() == []
