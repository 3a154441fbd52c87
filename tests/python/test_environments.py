"""Each kind of worker runs the job, in the process where it should."""

import json
import os
import shlex
import sys
from pathlib import Path

import apache_beam as beam
import psutil
from apache_beam import pvalue
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer

from support import succeed, wait_for, wait_for_exit

TESTS = Path(__file__).parent


def observe(pipeline, outputs, observation):
    """Runs a job with a shuffle and a side input, and returns what its last step observed."""
    with pipeline as p:
        total = p | beam.Create(range(10)) | beam.CombineGlobally(sum)
        outputs["seen"] = total | beam.Map(
            lambda main, side: (main, side, observation()), pvalue.AsSingleton(total)
        )
    [(main, side, seen)] = outputs["seen"]
    assert main == side == 45
    return seen


def ancestors():
    return [process.pid for process in psutil.Process().parents()]


def test_the_server_starts_workers_by_default(server, outputs):
    assert server.process.pid in observe(server.pipeline(), outputs, ancestors)


def test_loopback(server, outputs):
    pipeline = server.pipeline(environment_type="LOOPBACK")
    assert observe(pipeline, outputs, os.getpid) == os.getpid()


def test_an_external_pool(server, outputs, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    address, pool = BeamFnExternalWorkerPoolServicer.start(use_process=True)
    try:
        pipeline = server.pipeline(environment_type="EXTERNAL", environment_config=address)
        worker, parent = observe(pipeline, outputs, lambda: (os.getpid(), os.getppid()))
        assert parent == os.getpid()
        wait_for(lambda: not psutil.pid_exists(worker), "the server to stop the pool's worker")
    finally:
        pool.stop(None)


def test_a_process_of_the_users_choice(server, outputs, tmp_path):
    boot = tmp_path / "boot with spaces"
    command = shlex.join([sys.executable, "-m", "support.boot"])
    boot.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    boot.chmod(0o755)
    config = {"command": str(boot), "env": {"PYTHONPATH": str(TESTS), "FLAVOUR": "plum"}}
    pipeline = server.pipeline(environment_type="PROCESS", environment_config=json.dumps(config))

    assert observe(pipeline, outputs, lambda: os.environ["FLAVOUR"]) == "plum"


def test_a_stock_clients_job_outlives_it_in_the_servers_directory(server, python, gate):
    succeed(python(*gate.command("leave", *server.flags("PortableRunner"), "--job_name=stock")))

    worker = psutil.Process(wait_for(gate.worker, "the job to start"))
    assert worker.cwd() == server.process.cwd()
    gate.open()
    wait_for(lambda: server.state("stock") == "DONE", "the job to finish")
    wait_for_exit([worker], "the worker")
    assert "server's" in server.cli("logs", "stock").splitlines()[0]
