"""Draining a job that would otherwise run for ever."""

import apache_beam as beam
import pytest
from apache_beam.transforms.periodicsequence import PeriodicImpulse

from support import wait_for


def counted(name):
    counter = beam.metrics.Metrics.counter("drain", name)
    return name >> beam.Map(lambda element: counter.inc() or element)


def count(result, name):
    counters = result.metrics().query(beam.metrics.MetricsFilter().with_name(name))["counters"]
    return sum(counter.committed or 0 for counter in counters)


@pytest.mark.parametrize("by", ["the program", "the command line"])
def test_draining_stops_the_source_and_fires_open_windows(server, by):
    pipeline = server.pipeline()
    (
        pipeline
        | PeriodicImpulse(fire_interval=0.05)
        | counted("read")
        | beam.WindowInto(beam.window.Sessions(3600))
        | beam.WithKeys("key")
        | beam.GroupByKey()
        | beam.FlatMap(lambda group: group[1])
        | counted("grouped")
    )
    result = pipeline.run()
    wait_for(lambda: count(result, "read") >= 3, "the source to be read")
    assert count(result, "grouped") == 0

    if by == "the program":
        assert result.drain() == "DRAINED"
    else:
        assert "DRAINED" in server.cli("drain", result.job_id())
    assert result.wait_until_finish() == result.drain() == result.cancel() == "DRAINED"
    assert server.state(result.job_id()) == "DRAINED"
    assert count(result, "grouped") == count(result, "read")
