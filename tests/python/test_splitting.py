"""Splittable DoFns are shared out among the workers, and every offset comes out once."""

import os
import time

import apache_beam as beam
import psutil
import pytest
from apache_beam.metrics import Metrics, MetricsFilter

from support.offsets import Offsets


@pytest.mark.skipif(len(psutil.Process().cpu_affinity()) < 2, reason="needs two cores")
def test_one_file_is_split_among_workers(server, outputs, tmp_path):
    # Too small for Beam to split in advance, and slow enough for the runner to split it.
    lines = [f"{number:05}" for number in range(5000)]
    file = tmp_path / "lines.txt"
    file.write_text("\n".join(lines))

    def read_slowly(line):
        time.sleep(0.002)
        return line, os.getpid()

    with server.pipeline() as p:
        outputs["read"] = p | beam.io.ReadFromText(str(file)) | beam.Map(read_slowly)

    assert [line for line, _ in outputs["read"]] == lines
    assert len({pid for _, pid in outputs["read"]}) >= 2


def test_a_slow_start_is_not_split_again_and_again(server, outputs):
    def start_slowly():
        Metrics.counter("test", "restrictions").inc()
        time.sleep(2)

    with server.pipeline() as p:
        outputs["offsets"] = p | beam.Create([1000]) | beam.ParDo(Offsets(start_slowly))

    assert outputs["offsets"] == list(range(1000))
    [started] = p.result.metrics().query(MetricsFilter().with_name("restrictions"))["counters"]
    assert started.committed <= 2 + 2 * os.cpu_count()
