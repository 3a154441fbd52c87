"""The server as a process: its ports, its data directory, its death and its restart."""

import ipaddress
import re
from xml.etree import ElementTree

import apache_beam as beam
import pytest
from apache_beam.metrics import Metrics, monitoring_infos
from apache_beam.portability.api import beam_job_api_pb2

from flaredb import FlareError
from support import wait_for, wait_for_exit
from support.server import flare, job_api


def test_every_port_is_on_loopback(server, gate):
    gate.submit(server.pipeline())
    wait_for(gate.worker, "the job to start")

    assert server.endpoint in {f"{ip}:{port}" for ip, port in server.listening()}
    assert all(ipaddress.ip_address(ip).is_loopback for ip, _ in server.listening())


def test_a_taken_port_or_data_directory_gets_one_line(server, tmp_path):
    port = server.endpoint.rpartition(":")[2]
    for data_dir, job_port, taken in [
        (tmp_path, port, port),
        (server.data_dir, "0", str(server.data_dir)),
    ]:
        second = flare("serve", "--data-dir", data_dir, "--job-port", job_port, check=False)
        [line] = second.stderr.splitlines()
        assert second.returncode != 0
        assert taken in line
    assert server.endpoint in server.cli("status")


def test_no_worker_outlives_a_killed_server(start_server, gate):
    server = start_server()
    result = gate.submit(server.pipeline())
    pid = wait_for(gate.worker, "the job to start")
    workers = server.workers()
    assert pid in [worker.pid for worker in workers]

    server.process.kill()
    with pytest.raises(FlareError, match=f"Lost track of job.*{server.endpoint}"):
        result.wait_until_finish()
    wait_for_exit(workers, "the workers")
    assert start_server().state(result.job_id()) == "FAILED"


def test_a_finished_job_settles_and_is_there_after_a_restart(start_server):
    def pair(number):
        Metrics.counter("test", "paired").inc()
        # Small PCollections stay in their blocks.
        return number % 37, bytes(4096)

    server = start_server()
    with server.pipeline(job_name="kept") as p:
        (
            p
            | beam.Impulse()
            | beam.FlatMap(lambda _: range(913))
            | 'Pair <"&>' >> beam.Map(pair).with_output_types(tuple[int, bytes])
            | "Group" >> beam.GroupByKey()
            | beam.MapTuple(lambda key, _: key == 0 and print("saw the first key", flush=True))
        )
    wait_for(lambda: any(server.data_dir.rglob("*.parquet")), "the PCollections to settle")
    wait_for(lambda: "saw the first key" in server.cli("logs", "kept"), "the worker's output")
    graph, logs = server.cli("graph", "kept"), server.cli("logs", "kept")
    assert {"913", "37"} <= set(re.findall(r"\d+", graph))
    server.stop()

    server = start_server()
    assert server.state("kept") == "DONE"
    assert server.cli("graph", "kept") == graph
    assert server.cli("logs", "kept").startswith(logs)
    assert server.cli("graph", "kept", "--format", "dot").startswith("digraph")
    drawing = ElementTree.fromstring(server.cli("graph", "kept", "--format", "svg"))
    assert 'Pair <"&>' in "".join(drawing.itertext())
    with job_api(server.endpoint) as jobs:
        metrics = jobs.GetJobMetrics(
            beam_job_api_pb2.GetJobMetricsRequest(job_id=p.result.job_id())
        ).metrics
    paired = (i for i in metrics.committed if i.labels[monitoring_infos.NAME_LABEL] == "paired")
    assert list(map(monitoring_infos.extract_counter_value, paired)) == [913]
