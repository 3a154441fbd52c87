"""A job's life as its client sees it: waiting, messages, cancelling, and other jobs."""

import logging
import signal
import socket

import apache_beam as beam
import psutil
import pytest

from flaredb import FlareError, FlareRunner
from support import wait_for, wait_for_exit


def test_jobs_run_side_by_side(server, new_gate):
    first, second = new_gate(), new_gate()
    held, released = (gate.submit(server.pipeline()) for gate in (first, second))
    wait_for(lambda: first.worker() and second.worker(), "both jobs to start")
    assert first.worker() != second.worker()

    second.open()
    assert released.wait_until_finish(duration=60_000) == "DONE"
    assert held.wait_until_finish(duration=100) is None
    assert held.state == "RUNNING"
    assert "counters" in held.metrics().query()
    first.open()
    assert held.wait_until_finish() == held.state == held.cancel() == "DONE"


def test_a_job_waits_for_worker_memory_and_says_so(start_server, new_gate):
    server = start_server("--worker-memory", "1GiB")
    first, second = new_gate(), new_gate()
    first.submit(server.pipeline(resource_hints=["min_ram=800MB"]))
    wait_for(first.worker, "the first job to start")
    second.open()
    waiting = second.submit(server.pipeline(resource_hints=["min_ram=800MB"]))

    wait_for(lambda: "memory" in server.cli("logs", waiting.job_id()), "the reason")
    assert [p.pid for p in server.workers() if "python" in p.name()] == [first.worker()]
    assert not second.passed()
    first.open()
    assert waiting.wait_until_finish() == "DONE"


def test_cancelling_stops_the_worker(server, gate):
    result = gate.submit(server.pipeline())
    worker = psutil.Process(wait_for(gate.worker, "the job to start"))

    assert result.cancel() == result.wait_until_finish() == "CANCELLED"
    assert server.state(result.job_id()) == "CANCELLED"
    wait_for_exit([worker], "the worker")


def test_a_job_that_someone_else_cancels_is_an_error(server, gate):
    result = gate.submit(server.pipeline())
    server.cli("cancel", result.job_id())
    with pytest.raises(FlareError, match="was cancelled"):
        result.wait_until_finish()


def test_ctrl_c_leaves_a_job_on_a_server_running(server, python, gate):
    program = python(*gate.command("wait", *server.flags(), "--job_name=interrupted"))
    wait_for(gate.worker, "the job to start")
    program.send_signal(signal.SIGINT)

    assert "flare cancel" in program.communicate()[0]
    gate.open()
    wait_for(lambda: server.state("interrupted") == "DONE", "the job to finish")


def test_a_workers_logs_and_output_are_kept(server):
    def chatter(_):
        logging.warning("logged by a DoFn")
        print("printed by a DoFn")

    with server.pipeline() as p:
        p | beam.Impulse() | beam.Map(chatter)

    def kept():
        logs = server.cli("logs", p.result.job_id())
        return "logged by a DoFn" in logs and "printed by a DoFn" in logs

    wait_for(kept, "the worker's lines", seconds=10)


def test_job_messages_go_to_logging(server, caplog):
    with pytest.raises(FlareError), server.pipeline() as p:
        p | beam.Create([0]) | beam.Map(lambda zero: 1 / zero)

    last = [record for record in caplog.records if record.name == "flaredb"][-1]
    assert last.levelno == logging.ERROR
    assert "ZeroDivisionError" in last.message


def test_an_unreachable_server(gate):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        endpoint = "{}:{}".format(*not_listening.getsockname())
        with pytest.raises(FlareError, match=f"Cannot reach FlareDB at {endpoint}"):
            gate.submit(beam.Pipeline(FlareRunner(), argv=[f"--job_endpoint={endpoint}"]))
