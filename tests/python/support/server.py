"""A `flare serve` process, and the ways to talk to it."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import apache_beam as beam
import grpc
import psutil
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2_grpc


def flare(*args, check=True):
    """Runs a `flare` command to its end."""
    done = subprocess.run([os.environ["FLARE_BIN"], *args], capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


@contextmanager
def job_api(endpoint):
    with grpc.insecure_channel(endpoint, [("grpc.enable_http_proxy", 0)]) as channel:
        yield beam_job_api_pb2_grpc.JobServiceStub(channel)


class Server:
    def __init__(self, home, *flags):
        home.mkdir(exist_ok=True)
        self.data_dir = home / "data"
        self.log = home / "server.log"
        command = ["serve", "--data-dir", self.data_dir, "--job-port", "0", *flags]
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                [os.environ["FLARE_BIN"], *command],
                cwd=home,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        ready = self.process.stdout.readline()
        assert ready, self.log.read_text()
        self.endpoint = ready.split()[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            if self.process.is_running():
                self.process.kill()
            self.process.stdout.close()

    def stop(self):
        if self.process.is_running():
            self.process.terminate()
        self.process.wait(30)
        assert "panicked" not in self.log.read_text()

    def flags(self, runner="flaredb.FlareRunner"):
        return [f"--runner={runner}", f"--job_endpoint={self.endpoint}"]

    def pipeline(self, *flags, **options):
        return beam.Pipeline(options=PipelineOptions([*self.flags(), *flags], **options))

    def cli(self, *args):
        return flare(*args, "--endpoint", self.endpoint).stdout

    def state(self, job):
        """The state of the latest job with this id or name."""
        jobs = json.loads(self.cli("jobs", "--json"))
        return [each["state"] for each in jobs if job in (each["id"], each["name"])][-1]

    def workers(self):
        return self.process.children(recursive=True)

    def listening(self):
        sockets = self.process.net_connections()
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024
