"""Every metric type that Python reports reaches the client, under the user's step names."""

import apache_beam as beam
from apache_beam.metrics import Metrics, MetricsFilter

from support import first_time
from support.offsets import Offsets


def user_metrics(pipeline):
    return pipeline.result.metrics().query(MetricsFilter().with_namespace("test"))


def test_every_type_of_metric(server):
    def measure(number):
        Metrics.counter("test", "counter").inc(number)
        Metrics.distribution("test", "distribution").update(number)
        Metrics.gauge("test", "gauge").set(7)
        Metrics.string_set("test", "set").add(str(number % 3))
        Metrics.bounded_trie("test", "trie").add(("root", str(number % 2)))

    with server.pipeline() as p:
        # Two inputs make at least two bundles, whose metrics must be merged.
        halves = [p | f"From {n}" >> beam.Create(range(n, n + 50)) for n in (1, 51)]
        halves | beam.Flatten() | "Measure" >> beam.Map(measure)

    metrics = {kind: result for kind, [result] in user_metrics(p).items()}
    assert {result.key.step for result in metrics.values()} == {"Measure"}
    for view in ("attempted", "committed"):
        value = {kind: getattr(result, view) for kind, result in metrics.items()}
        spread = value["distributions"]
        assert value["counters"] == 5050
        assert (spread.count, spread.sum, spread.min, spread.max) == (100, 5050, 1, 100)
        assert value["gauges"].value == 7
        assert value["string_sets"] == {"0", "1", "2"}
        assert set(value["bounded_tries"].flattened()) == {
            ("root", "0", False),
            ("root", "1", False),
        }


def test_committed_counters_leave_out_failed_attempts(server, tmp_path):
    def count(name, number):
        Metrics.counter("test", name).inc()
        if number == 50 and first_time(tmp_path / name):
            raise OSError(f"{name} fails once")
        return number

    class Sum(beam.CombineFn):
        def create_accumulator(self):
            return 0

        def add_input(self, total, number):
            return total + count("Combine", number)

        def merge_accumulators(self, totals):
            return sum(totals)

        def extract_output(self, total):
            return total

    with server.pipeline() as p:
        (
            p
            | beam.Create([100])
            | "Split" >> beam.ParDo(Offsets(on_offset=lambda offset: count("Split", offset)))
            | "First" >> beam.Reshuffle()
            | "Plain" >> beam.Map(lambda number: ("k", count("Plain", number)))
            | "Second" >> beam.Reshuffle()
            | "Combine" >> beam.CombinePerKey(Sum())
        )

    counters = user_metrics(p)["counters"]
    assert sorted((c.key.step, c.key.metric.name, c.committed) for c in counters) == [
        (step, step, 100) for step in ("Combine", "Plain", "Split")
    ]
    assert all(counter.attempted >= 100 for counter in counters)
    assert all((tmp_path / counter.key.step).exists() for counter in counters)
