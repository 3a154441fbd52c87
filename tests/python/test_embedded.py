"""With no endpoint, programs share an embedded server, and their jobs end with them."""

import json
import os
import signal

import apache_beam as beam
import psutil
import pytest
from apache_beam.metrics import Metrics, MetricsFilter

from flaredb import FlareError, FlareRunner
from support import succeed, wait_for, wait_for_exit
from support.server import flare

RUNNER = "--runner=flaredb.FlareRunner"


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("FLARE_DATA_DIR", str(tmp_path / "data"))
    yield tmp_path / "data"
    flare("down", check=False)


def states():
    return {job["name"]: job["state"] for job in json.loads(flare("jobs", "--json").stdout)}


def server_of(gate):
    worker = psutil.Process(wait_for(gate.worker, "the job to start"))
    return next(parent for parent in worker.parents() if "serve" in parent.cmdline())


def test_programs_share_a_server_and_their_jobs_end_with_them(python, new_gate):
    gates = {name: new_gate() for name in ("finished", "interrupted", "killed")}
    programs = {
        name: python(*gate.command("wait", RUNNER, f"--job_name={name}"))
        for name, gate in gates.items()
    }
    [server] = {server_of(gate) for gate in gates.values()}
    workers = server.children(recursive=True)

    # A terminal sends Ctrl-C to the whole process group.
    os.killpg(programs["interrupted"].pid, signal.SIGINT)
    programs["killed"].kill()
    assert "KeyboardInterrupt" in programs["interrupted"].communicate()[0]
    expected = {"finished": "RUNNING", "interrupted": "CANCELLED", "killed": "CANCELLED"}
    wait_for(lambda: states() == expected, "two jobs to be cancelled")

    gates["finished"].open()
    succeed(programs["finished"])
    wait_for_exit([server, *workers], "the server and its workers")
    assert states() == expected | {"finished": "DONE"}


@pytest.mark.parametrize(
    "flags", [[], ["--environment_type=LOOPBACK"]], ids=["default", "loopback"]
)
def test_a_program_that_never_waits_keeps_its_job(python, gate, flags):
    program = python(*gate.command("leave", RUNNER, "--job_name=left", *flags))
    assert any("before exiting" in line for line in program.stdout)
    gate.open()
    succeed(program)
    assert gate.passed()
    assert states() == {"left": "DONE"}


def test_ctrl_c_cancels_the_wait_at_exit(python, gate):
    program = python(*gate.command("leave", RUNNER, "--job_name=left"))
    assert any("before exiting" in line for line in program.stdout)
    wait_for(gate.worker, "the job to start")
    os.killpg(program.pid, signal.SIGINT)
    program.communicate()
    assert states() == {"left": "CANCELLED"}


def test_a_program_that_crashes_cancels_its_job(python, gate):
    program = python(*gate.command("crash", RUNNER, "--job_name=crashed"))
    assert "Cancelling" in program.communicate()[0]
    assert states() == {"crashed": "CANCELLED"}


def test_a_result_outlasts_the_server():
    with beam.Pipeline(FlareRunner()) as p:
        p | beam.Create(range(3)) | beam.Map(lambda _: Metrics.counter("test", "seen").inc())
    flare("down", check=False)

    [seen] = p.result.metrics().query(MetricsFilter().with_name("seen"))["counters"]
    assert (p.result.state, seen.committed) == ("DONE", 3)


def test_a_job_goes_to_the_server_of_flare_up_and_outlives_its_program(python, gate):
    flare("up", "--job-port", "0")
    succeed(python(*gate.command("leave", RUNNER, "--job_name=left")))
    server = server_of(gate)
    gate.open()
    wait_for(lambda: states() == {"left": "DONE"}, "the job to finish")

    flare("down")
    wait_for_exit([server], "the server")


def test_a_server_that_cannot_start_says_why(data_dir, gate):
    data_dir.write_text("a file is in the way")
    with pytest.raises(FlareError, match=f"Cannot start FlareDB.*{data_dir}"):
        gate.submit(beam.Pipeline(FlareRunner()))


def test_a_missing_binary_says_what_to_do(monkeypatch, tmp_path, gate):
    with monkeypatch.context() as patch:
        patch.delenv("FLARE_BIN")
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(FlareError, match="FLARE_BIN"):
            gate.submit(beam.Pipeline(FlareRunner()))
