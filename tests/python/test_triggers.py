"""Windows and triggers on unbounded input: which panes fire, when, and with what.

Beam's Python SDK asks for a pane whenever a window closes, so some results have an empty one.
"""

import apache_beam as beam
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.testing import test_stream
from apache_beam.transforms import trigger, userstate, window
from apache_beam.transforms.window import FixedWindows, GlobalWindows, TimestampedValue
from apache_beam.utils.windowed_value import PaneInfoTiming

from support import wait_for


def at(*times):
    """Elements of one key, whose values are their timestamps."""
    return [TimestampedValue(("k", time), time) for time in times]


def stream():
    return test_stream.TestStream().with_output_types(tuple[str, int])


def describe(pair, window=beam.DoFn.WindowParam, pane=beam.DoFn.PaneInfoParam):
    timing = PaneInfoTiming.to_string(pane.timing)
    return int(window.start), int(window.end), timing, sorted(pair[1])


def panes(pairs, *windowing, **options):
    return pairs | beam.WindowInto(*windowing, **options) | beam.GroupByKey() | beam.Map(describe)


def repeatedly(each):
    return beam.WindowInto(
        GlobalWindows(),
        trigger=trigger.Repeatedly(each),
        accumulation_mode=trigger.AccumulationMode.DISCARDING,
    )


class OwnSessions(window.WindowFn):
    """Sessions that only a worker can merge."""

    def assign(self, context):
        return [window.IntervalWindow(context.timestamp, context.timestamp + 10)]

    def merge(self, context):
        window.Sessions(10).merge(context)

    def get_window_coder(self):
        return beam.coders.coders.IntervalWindowCoder()


each_kind_of_sessions = pytest.mark.parametrize(
    "sessions", [window.Sessions(10), OwnSessions()], ids=["standard", "custom"]
)


@each_kind_of_sessions
def test_sessions_fire_as_the_watermark_passes(server, start, feed, outputs, sessions):
    p = server.pipeline()
    outputs["panes"] = panes(feed.read(p, tuple[str, int]), sessions)
    for second in (1, 2, 100, 102):
        feed.send(("k", second), at=second)
    feed.advance_watermark(50)
    job = start(p)
    first = job.wait_for(lambda: outputs["panes"], "the first session")
    assert first == [(1, 12, "ON_TIME", [1, 2])]

    feed.send(("k", 101), at=101)
    feed.close()
    job.result.wait_until_finish()
    assert outputs["panes"] == [*first, (100, 112, "ON_TIME", [100, 101, 102])]


@each_kind_of_sessions
def test_a_late_element_joins_a_fired_session_to_an_open_one(server, outputs, sessions):
    events = stream().add_elements(at(1, 15)).advance_watermark_to(12).add_elements(at(8))
    with server.pipeline() as p:
        outputs["panes"] = panes(
            p | events,
            sessions,
            trigger=trigger.AfterWatermark(late=trigger.AfterCount(5)),
            accumulation_mode=trigger.AccumulationMode.ACCUMULATING,
            allowed_lateness=100,
        )

    assert outputs["panes"] == [(1, 11, "ON_TIME", [1]), (1, 25, "ON_TIME", [1, 8, 15])]


def test_custom_merging_of_bounded_input(server, outputs):
    with server.pipeline() as p:
        timed = p | beam.Create([1, 15, 8, 40]) | beam.FlatMap(at)
        outputs["panes"] = panes(timed, OwnSessions())

    assert outputs["panes"] == [(1, 25, "ON_TIME", [1, 8, 15]), (40, 50, "ON_TIME", [40])]


def test_steady_input_does_not_push_a_deadline_back(server, outputs):
    events = stream()
    for _ in range(200):
        events.add_elements([("k", 1)]).advance_processing_time(0.1)
    with server.pipeline() as p:
        outputs["counts"] = (
            p
            | events
            | repeatedly(trigger.AfterProcessingTime(5))
            | beam.CombinePerKey(sum)
            | beam.Values()
        )

    assert outputs["counts"] == [0, 50, 50, 50, 50]


def test_steady_input_fires_on_the_real_clock(server, start, feed, outputs):
    p = server.pipeline()
    outputs["counts"] = (
        feed.read(p, tuple[str, int])
        | repeatedly(trigger.AfterProcessingTime(1))
        | beam.CombinePerKey(sum)
        | beam.Values()
    )
    job, sent = start(p), 0
    while len(outputs["counts"]) < 2:
        feed.send(("k", 1))
        sent += 1
        assert job.result.wait_until_finish(duration=100) is None

    job.wait_for(lambda: sum(outputs["counts"]) >= sent, "the last pane")
    assert sum(outputs["counts"]) == sent


def test_a_combine_fires_the_same_panes_as_a_group(server, outputs):
    with server.pipeline() as p:
        pairs = p | stream().add_elements(at(1, 2, 3)) | repeatedly(trigger.AfterCount(1))
        outputs["combined"] = pairs | beam.CombinePerKey(sum)
        outputs["grouped"] = pairs | beam.GroupByKey() | beam.MapTuple(lambda k, vs: (k, sum(vs)))

    assert outputs["combined"] == outputs["grouped"] == [("k", 0), ("k", 1), ("k", 2), ("k", 3)]


def test_output_buffered_until_the_bundle_ends_is_on_time(server, start, feed, outputs, tmp_path):
    holding, release = tmp_path / "holding", tmp_path / "release"

    class Buffer(beam.DoFn):
        def start_bundle(self):
            self.held = []

        def process(self, pair, timestamp=beam.DoFn.TimestampParam):
            self.held.append(GlobalWindows.windowed_value(pair, timestamp))

        def finish_bundle(self):
            holding.touch()
            wait_for(release.exists, "the watermark to jump")
            yield from self.held

    p = server.pipeline()
    buffered = feed.read(p, tuple[str, int]) | beam.Reshuffle() | beam.ParDo(Buffer())
    outputs["panes"] = panes(buffered, FixedWindows(50))
    feed.send(("k", 10), at=10)
    feed.send(("k", 20), at=20)
    job = start(p)
    job.wait_for(holding.exists, "the elements to be held")
    feed.advance_watermark(100)
    job.wait_for(feed.is_committed, "the watermark to be read")
    release.touch()

    assert job.wait_for(lambda: outputs["panes"], "the pane") == [(0, 50, "ON_TIME", [10, 20])]


class PassOn(beam.DoFn):
    UNUSED = userstate.BagStateSpec("unused", beam.coders.VarIntCoder())

    def process(self, pair, unused=beam.DoFn.StateParam(UNUSED)):
        yield pair[1]


def test_elements_past_the_allowed_lateness_are_dropped_and_counted(server, outputs):
    events = stream().add_elements(at(1)).advance_watermark_to(12).add_elements(at(2))
    events.advance_watermark_to(16).add_elements(at(3, 4, 17))
    with server.pipeline() as p:
        pairs = p | events | beam.WindowInto(FixedWindows(10), allowed_lateness=5)
        outputs["panes"] = pairs | "Group" >> beam.GroupByKey() | beam.Map(describe)
        outputs["passed"] = pairs | "Stateful" >> beam.ParDo(PassOn())

    assert outputs["panes"] == [
        (0, 10, "LATE", []),
        (0, 10, "LATE", [2]),
        (0, 10, "ON_TIME", [1]),
        (10, 20, "ON_TIME", [17]),
    ]
    assert outputs["passed"] == [1, 2, 17]
    dropped = MetricsFilter().with_namespace("flaredb").with_name("droppedDueToLateness")
    counters = p.result.metrics().query(dropped)["counters"]
    assert {each.key.step: each.committed for each in counters} == {"Group": 2, "Stateful": 2}
