"""Failed bundles are retried without a trace, and a failed job says why."""

import os
import signal
import sys
import time
import uuid

import apache_beam as beam
import pytest
from apache_beam.metrics import Metrics
from apache_beam.metrics.monitoring_infos import NAME_LABEL
from apache_beam.portability.api import beam_job_api_pb2

from flaredb import FlareError
from support import first_time, wait_for
from support.server import job_api


def die(last_words):
    print(last_words, file=sys.stderr, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_dofn_that_throws_shows_its_stack_trace(server):
    def parse_price(text):
        return int(text)

    p = server.pipeline()
    p | beam.Create(["1", "one"]) | "Parse" >> beam.Map(parse_price)
    result = p.run()
    with pytest.raises(FlareError) as failure:
        result.wait_until_finish()

    assert result.state == server.state(result.job_id()) == "FAILED"
    for text in (str(failure.value), server.cli("logs", result.job_id())):
        for expected in ("test_failures.py", "in parse_price", "ValueError", "'one'", "Parse"):
            assert expected in text


def test_a_worker_that_dies_once_is_replaced(server, outputs, tmp_path):
    def survive(number):
        if number == 5 and first_time(tmp_path / "died"):
            die("just this once")
        return number

    with server.pipeline() as p:
        outputs["numbers"] = p | beam.Create(range(10)) | beam.Map(survive) | beam.Reshuffle()

    assert (tmp_path / "died").exists()
    assert outputs["numbers"] == list(range(10))


def test_a_worker_that_always_dies_is_named_with_its_last_output(server):
    with pytest.raises(FlareError, match=r"(?s)python-\d+.*last words"), server.pipeline() as p:
        p | beam.Create(range(10)) | beam.Map(lambda number: number == 5 and die("last words"))


@pytest.mark.parametrize("then", ["exit 3", "exec sleep 3600"], ids=["exits", "hangs"])
def test_a_worker_that_never_connects_is_named_with_its_last_output(server, tmp_path, then):
    boot = tmp_path / "boot"
    boot.write_text(f"#!/bin/sh\necho 'cannot find the harness' >&2\n{then}\n")
    boot.chmod(0o755)
    p = server.pipeline(
        environment_type="PROCESS",
        environment_options=[f"process_command={boot}"],
        experiments=["worker_connect_timeout_seconds=3"],
    )
    p | beam.Create([1])

    with pytest.raises(FlareError, match=r"(?s)\w+-\d+.*cannot find the harness"):
        p.run().wait_until_finish()
    wait_for(lambda: not server.workers(), "the worker to be stopped")


def test_finalization_follows_the_commit_and_skips_failed_attempts(server, tmp_path):
    endpoint, job_id = server.endpoint, tmp_path / "job-id"

    def is_committed():
        wait_for(lambda: job_id.exists() and job_id.read_text(), "the job's id")
        with job_api(endpoint) as jobs:
            request = beam_job_api_pb2.GetJobMetricsRequest(job_id=job_id.read_text())
            committed = jobs.GetJobMetrics(request).metrics.committed
        return any(info.labels[NAME_LABEL] == "written" for info in committed)

    class Write(beam.DoFn):
        def process(self, _, finalizer=beam.DoFn.BundleFinalizerParam):
            fails = first_time(tmp_path / "failed")
            Metrics.counter("test", "written").inc()

            def finalize():
                report = f"failed={fails} committed={is_committed()}"
                # A runner that did not wait for this callback would be DONE by now.
                time.sleep(1)
                (tmp_path / f"finalized-{uuid.uuid4()}").write_text(report)

            finalizer.register(finalize)
            if fails:
                raise OSError("the first attempt fails")

    p = server.pipeline()
    p | beam.Impulse() | beam.ParDo(Write())
    result = p.run()
    job_id.write_text(result.job_id())
    result.wait_until_finish()

    reports = [file.read_text() for file in tmp_path.glob("finalized-*")]
    assert reports == ["failed=False committed=True"]
