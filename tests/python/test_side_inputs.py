"""Unbounded side inputs: what the main input waits for, and which pane it sees."""

import apache_beam as beam
import pytest
from apache_beam import pvalue
from apache_beam.testing import test_stream
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, GlobalWindows


@pytest.mark.parametrize(
    ("combined", "environment"),
    [(False, None), (True, None), (False, "LOOPBACK")],
    ids=["plain", "combined", "loopback"],
)
def test_a_refreshing_side_input(server, outputs, combined, environment):
    events = test_stream.TestStream()
    events.add_elements(["early"], tag="main")
    events.add_elements(["v1"], tag="side").add_elements(["first"], tag="main")
    events.add_elements(["v2"], tag="side").add_elements(["second"], tag="main")
    with server.pipeline(environment_type=environment) as p:
        streams = p | events
        side = streams["side"] | beam.WindowInto(
            GlobalWindows(),
            trigger=trigger.Repeatedly(trigger.AfterCount(1)),
            accumulation_mode=trigger.AccumulationMode.DISCARDING,
        )
        if combined:
            side |= beam.CombineGlobally(lambda all: max(all, default="")).without_defaults()
        outputs["seen"] = streams["main"] | beam.Map(lambda *both: both, pvalue.AsSingleton(side))

    assert outputs["seen"] == [("early", "v1"), ("first", "v1"), ("second", "v2")]


def test_each_main_window_waits_only_for_its_own_side_window(server, start, feed, outputs):
    p = server.pipeline()
    main, side = feed.read(p, int) | beam.Partition(lambda number, _: int(number >= 100), 2)
    outputs["seen"] = (
        main
        | "Main" >> beam.WindowInto(FixedWindows(5))
        | beam.Map(
            lambda number, others: (number, sorted(others)),
            pvalue.AsIter(side | "Side" >> beam.WindowInto(FixedWindows(10))),
        )
    )
    for second in (25, 15, 7, 2):
        feed.send(second, at=second)
    feed.send(100, at=1)
    job = start(p)
    job.wait_for(feed.is_committed, "the elements to be read")

    feed.send(101, at=9)
    feed.send(200, at=21)
    feed.advance_watermark(10)
    job.wait_for(lambda: len(outputs["seen"]) >= 2, "the first side window")
    assert outputs["seen"] == [(2, [100, 101]), (7, [100, 101])]

    feed.advance_watermark(20)
    job.wait_for(lambda: len(outputs["seen"]) >= 3, "the empty side window")
    feed.send(201, at=22)
    feed.close()
    job.result.wait_until_finish()
    assert outputs["seen"][2:] == [(15, []), (25, [200, 201])]


def test_an_unbounded_input_with_a_bounded_side_input(server, start, feed, outputs):
    p = server.pipeline()
    prices = p | "Prices" >> beam.Create([("tea", 2), ("cake", 5)])
    outputs["prices"] = feed.read(p, str) | beam.Map(
        lambda item, prices: prices[item], pvalue.AsDict(prices)
    )
    feed.send("cake", "tea")
    start(p).wait_for(lambda: len(outputs["prices"]) >= 2, "the prices")
    assert outputs["prices"] == [2, 5]
