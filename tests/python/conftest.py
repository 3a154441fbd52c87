"""The fixtures: a server shared by all tests, servers of a test's own, and a pipeline's outputs."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.feed import Feed
from support.gate import Gate
from support.job import Job
from support.outputs import Outputs
from support.server import Server


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keeps every test away from the user's own data directory, and from package indexes."""
    if "FLARE_BIN" not in os.environ:
        pytest.exit("Set FLARE_BIN to the flare binary, or run `cargo xtask test python`", 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLARE_BIN", os.path.abspath(os.environ["FLARE_BIN"]))
        patch.setenv("FLARE_DATA_DIR", str(tmp_path_factory.mktemp("default-data")))
        patch.setenv("PIP_NO_INDEX", "1")
        # The workers of a stock client, and of Beam's pool, use the Python on PATH.
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def server(isolated, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def start_server(tmp_path):
    """Starts a server with the given flags. All of a test's servers have one data directory."""
    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(Server(tmp_path / "server", *flags))


@pytest.fixture
def python():
    """Starts a Python program, which is killed if it outlasts the test."""
    # A shell's background job ignores Ctrl-C, and would pass that on to the program.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as programs:

        def start(*args, interpreter=sys.executable, **popen):
            program = subprocess.Popen(
                [interpreter, *args],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
                **popen,
            )
            programs.enter_context(program)
            programs.callback(program.kill)
            return program

        yield start


@pytest.fixture
def outputs(tmp_path):
    return Outputs(tmp_path / "outputs")


@pytest.fixture
def new_gate(tmp_path_factory):
    """Makes gates, which open when the test ends so that no job stays on the shared server."""
    with ExitStack() as gates:

        def make():
            gate = Gate(tmp_path_factory.mktemp("gate"))
            gates.callback(gate.open)
            return gate

        yield make


@pytest.fixture
def gate(new_gate):
    return new_gate()


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path / "feed")


@pytest.fixture
def start():
    """Runs a pipeline that may never end, and cancels it when the test does."""
    with ExitStack() as jobs:

        def run(pipeline):
            job = Job(pipeline.run())
            jobs.callback(job.result.cancel)
            return job

        yield run
