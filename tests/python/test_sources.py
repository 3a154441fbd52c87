"""Unbounded sources: checkpoints, resuming, draining, cancelling, and the cost of running on."""

import time

import apache_beam as beam
import pytest
from apache_beam.io.restriction_trackers import OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import MonotonicWatermarkEstimator
from apache_beam.transforms import userstate
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.window import FixedWindows, TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from flaredb import FlareError
from support import MIB, sizes, wait_for_exit
from support.feed import AllOffsets


class NeverYields(beam.DoFn):
    """Claims an offset every 10 ms, which is also how far apart their timestamps are."""

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        _,
        tracker=beam.DoFn.RestrictionParam(AllOffsets()),
        watermark=beam.DoFn.WatermarkEstimatorParam(MonotonicWatermarkEstimator.default_provider()),
    ):
        offset = tracker.current_restriction().start
        while tracker.try_claim(offset):
            yield TimestampedValue(offset, Timestamp(micros=offset * 10_000))
            time.sleep(0.01)
            offset += 1


def offsets_by_second(p):
    return (
        p
        | beam.Impulse()
        | beam.ParDo(NeverYields())
        | beam.WindowInto(FixedWindows(1))
        | beam.GroupBy(lambda _: "all")
        | beam.MapTuple(lambda _, offsets: sorted(offsets))
    )


def test_a_source_that_never_yields_is_checkpointed_and_drained(server, start, outputs):
    p = server.pipeline()
    outputs["seconds"] = offsets_by_second(p)
    job = start(p)
    job.wait_for(lambda: len(outputs["seconds"]) >= 3, "three windows")

    assert job.result.drain() == "DRAINED"
    offsets = list(range(sum(map(len, outputs["seconds"]))))
    assert outputs["seconds"] == [offsets[first : first + 100] for first in offsets[::100]]


class BrokenTracker(OffsetRestrictionTracker):
    def current_progress(self):
        raise ValueError("no progress to tell")


class BrokenOffsets(AllOffsets):
    def create_tracker(self, restriction):
        return BrokenTracker(restriction)


class CannotBeCheckpointed(beam.DoFn):
    """Its worker fails every progress request and every split, and keeps the bundle running."""

    @beam.DoFn.unbounded_per_element()
    def process(self, _, tracker=beam.DoFn.RestrictionParam(BrokenOffsets())):
        offset = tracker.current_restriction().start
        while tracker.try_claim(offset):
            yield offset
            time.sleep(0.01)
            offset += 1


def test_a_source_that_cannot_be_checkpointed_fails_its_job(server, start):
    p = server.pipeline()
    p | beam.Impulse() | beam.ParDo(CannotBeCheckpointed())

    with pytest.raises(FlareError, match=r"(?s)cannot be checkpointed.*no progress to tell"):
        start(p).result.wait_until_finish(duration=120_000)


class Count(beam.DoFn):
    COUNT = userstate.CombiningValueStateSpec("count", sum)

    def process(self, _, count=beam.DoFn.StateParam(COUNT)):
        count.add(1)
        yield count.read()


def test_a_source_that_starts_empty_delivers_without_a_watermark(server, start, feed, outputs):
    p = server.pipeline()
    outputs["counts"] = feed.read(p, tuple[str, str]) | beam.ParDo(Count())
    job = start(p)
    job.wait_for(feed.is_committed, "the source to start")
    time.sleep(2)

    feed.send(("k", "a"), ("k", "b"), ("k", "c"))
    job.wait_for(lambda: len(outputs["counts"]) >= 3, "the counts")
    feed.close()
    assert job.result.wait_until_finish() == "DONE"
    assert outputs["counts"] == [1, 2, 3]


class HoldForAnHour(beam.DoFn):
    HELD = userstate.BagStateSpec("held", beam.coders.VarIntCoder())
    RELEASE = userstate.TimerSpec("release", TimeDomain.WATERMARK)

    def process(self, pair, held=beam.DoFn.StateParam(HELD), release=beam.DoFn.TimerParam(RELEASE)):
        held.add(pair[1])
        release.set(Timestamp(3600))

    @userstate.on_timer(RELEASE)
    def on_release(self, held=beam.DoFn.StateParam(HELD)):
        yield from held.read()


@pytest.fixture
def unfinished_job(server, start, feed, outputs):
    """A job with one window fired, one open, and a timer pending."""
    p = server.pipeline()
    pairs = feed.read(p, tuple[str, int])
    outputs["sums"] = pairs | beam.WindowInto(FixedWindows(10)) | beam.CombinePerKey(sum)
    outputs["held"] = pairs | beam.ParDo(HoldForAnHour())
    feed.send(("k", 1), ("k", 2), at=5)
    feed.send(("k", 40), at=15)
    feed.advance_watermark(12)
    job = start(p)
    job.wait_for(lambda: outputs["sums"], "the first window")
    return job.result


def test_draining_fires_open_windows_and_timers(server, unfinished_job, outputs):
    server.cli("drain", unfinished_job.job_id())

    assert unfinished_job.wait_until_finish() == "DRAINED"
    assert outputs["sums"] == [("k", 3), ("k", 40)]
    assert outputs["held"] == [1, 2, 40]


def test_cancelling_drops_open_windows_and_timers(server, unfinished_job, outputs):
    workers = server.workers()
    assert unfinished_job.cancel() == "CANCELLED"

    wait_for_exit(workers, "the workers")
    assert outputs["sums"] == [("k", 3)]
    assert outputs["held"] == []


def disk_usage(directory):
    total = 0
    for file in directory.rglob("*"):
        try:
            total += file.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total


@sizes("seconds", small=[6], full=[600])
def test_checkpoints_do_not_pile_up(start_server, start, seconds):
    server = start_server("--memory", "64MiB", "--retention-size", "1MiB")
    ticks = beam.metrics.Metrics.counter("test", "ticks")
    p = server.pipeline()
    p | PeriodicImpulse(fire_interval=0.01) | beam.Reshuffle() | beam.Map(lambda _: ticks.inc())
    job = start(p)

    def peaks_until(count):
        samples = []

        def sample():
            samples.append((disk_usage(server.data_dir), server.process.memory_info().rss))
            time.sleep(0.5)
            counters = job.result.metrics().query()["counters"]
            return sum(each.result for each in counters if each.key.metric.name == "ticks") >= count

        job.wait_for(sample, f"{count} ticks", seconds + 120)
        return map(max, zip(*samples, strict=True))

    disk, memory = peaks_until(seconds * 50)
    later_disk, later_memory = peaks_until(seconds * 100)
    # The journal's log fills to about 64 MiB, and then starts again.
    assert max(disk, later_disk) < 96 * MIB
    assert later_memory < memory + 32 * MIB


@pytest.mark.long
def test_an_idle_job_uses_next_to_no_cpu(start_server, start, feed, outputs):
    server = start_server()
    p = server.pipeline()
    pairs = feed.read(p, tuple[str, int], poll_seconds=1)
    outputs["counts"] = pairs | beam.ParDo(Count())
    pairs | beam.ParDo(HoldForAnHour())
    pairs | beam.WindowInto(FixedWindows(10)) | beam.GroupByKey()
    feed.send(("k", 1))
    start(p).wait_for(lambda: outputs["counts"], "the job to start")

    def cpu_seconds():
        return sum(sum(each.cpu_times()[:2]) for each in (server.process, *server.workers()))

    time.sleep(10)
    before = cpu_seconds()
    time.sleep(30)
    assert cpu_seconds() - before < 0.03 * 30
