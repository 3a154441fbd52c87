"""State and timers stay exact when timers are cleared and bundles fail, and keys keep order."""

import os
import signal
import time

import apache_beam as beam
import pytest
from apache_beam.coders import VarIntCoder
from apache_beam.testing import test_stream
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from support import first_time, sizes

HELD = userstate.BagStateSpec("held", VarIntCoder())


@pytest.mark.parametrize("domain", [TimeDomain.WATERMARK, TimeDomain.REAL_TIME])
def test_a_cleared_timer_never_fires(server, outputs, domain):
    class BatchesOfFive(beam.DoFn):
        STALE = userstate.TimerSpec("stale", domain)

        def process(self, pair, held=beam.DoFn.StateParam(HELD), stale=beam.DoFn.TimerParam(STALE)):
            second = pair[1]
            held.add(second)
            batch = list(held.read())
            if len(batch) == 1:
                now = Timestamp(second) if domain == TimeDomain.WATERMARK else Timestamp.now()
                stale.set(now + 10)
            if len(batch) == 5:
                stale.clear()
                held.clear()
                yield "full", batch

        @userstate.on_timer(STALE)
        def on_stale(self, held=beam.DoFn.StateParam(HELD)):
            yield "stale", list(held.read())

    events = test_stream.TestStream().with_output_types(tuple[str, int])
    # The other key's batch never fills, which shows that these timers do fire.
    events.add_elements([TimestampedValue(("other", 0), 0)])
    for second in range(10):
        events.add_elements([TimestampedValue(("k", second), second)])
        events.advance_watermark_to(second + 1).advance_processing_time(1)
    events.advance_watermark_to(100).advance_processing_time(100)
    with server.pipeline() as p:
        outputs["batches"] = p | events | beam.ParDo(BatchesOfFive())

    assert outputs["batches"] == [
        ("full", [0, 1, 2, 3, 4]),
        ("full", [5, 6, 7, 8, 9]),
        ("stale", [0]),
    ]


def throw():
    raise OSError("the first attempt fails")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("fail", [throw, die])
def test_a_failed_bundle_leaves_no_state_or_timers(server, outputs, tmp_path, fail):
    class Collect(beam.DoFn):
        FLUSH = userstate.TimerSpec("flush", TimeDomain.WATERMARK)

        def process(self, pair, held=beam.DoFn.StateParam(HELD), flush=beam.DoFn.TimerParam(FLUSH)):
            held.add(pair[1])
            yield "added", list(held.read())
            if pair[1] == 1:
                flush.set(Timestamp(10))
            if pair[1] == 2 and first_time(tmp_path / "element"):
                flush.clear()
                flush.set(Timestamp(5), dynamic_timer_tag="from the failed attempt")
                self.spoil(held)

        @userstate.on_timer(FLUSH)
        def on_flush(self, held=beam.DoFn.StateParam(HELD), at=beam.DoFn.TimestampParam):
            yield f"flushed at {int(at)}", list(held.read())
            if first_time(tmp_path / "timer"):
                self.spoil(held)

        def spoil(self, held):
            held.clear()
            held.add(666)
            # Beam would send these writes only if the bundle went on to succeed.
            held.commit()
            fail()

    events = test_stream.TestStream().with_output_types(tuple[str, int])
    for number in (1, 2, 3):
        events.add_elements([TimestampedValue(("k", number), number)])
    with server.pipeline() as p:
        outputs["seen"] = p | events | beam.ParDo(Collect()) | beam.Reshuffle()

    assert (tmp_path / "element").exists() and (tmp_path / "timer").exists()
    assert outputs["seen"] == [
        ("added", [1]),
        ("added", [1, 2]),
        ("added", [1, 2, 3]),
        ("flushed at 10", [1, 2, 3]),
    ]


class Number(beam.DoFn):
    """Pairs each value with its position among those of its key."""

    COUNT = userstate.ReadModifyWriteStateSpec("count", VarIntCoder())

    def process(self, pair, count=beam.DoFn.StateParam(COUNT)):
        position = count.read() or 0
        count.write(position + 1)
        yield pair[0], position, pair[1]


@sizes("rounds", small=[20], full=[500])
def test_a_key_keeps_its_order_between_stages(server, start, feed, outputs, rounds):
    def dawdle(pair):
        # Long enough for later bundles to overtake this one, and for it to be worth splitting.
        if pair[0] == 0 and pair[1] % 250 == 0:
            time.sleep(0.5)
        return pair

    p = server.pipeline()
    outputs["numbered"] = (
        feed.read(p, tuple[int, int])
        | "First" >> beam.Reshuffle()
        | beam.Map(dawdle).with_output_types(tuple[int, int])
        | "Second" >> beam.Reshuffle()
        | beam.ParDo(Number())
    )
    job = start(p)
    for first in range(0, rounds * 50, 50):
        feed.send(*((key, value) for value in range(first, first + 50) for key in range(4)))
        job.wait_for(feed.is_committed, "a checkpoint")
    feed.close()
    job.result.wait_until_finish()

    assert outputs["numbered"] == [(key, n, n) for key in range(4) for n in range(rounds * 50)]
