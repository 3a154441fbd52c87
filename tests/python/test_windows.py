"""Windows, timestamps and panes survive the runner, and decide what is grouped."""

import apache_beam as beam
from apache_beam import pvalue
from apache_beam.transforms import trigger, window
from apache_beam.utils.windowed_value import PaneInfoTiming


def at(p, *times):
    """One key's values, each stamped with itself."""
    return (
        p
        | f"Create {times}" >> beam.Create(times)
        | f"Stamp {times}" >> beam.Map(lambda time: window.TimestampedValue(("k", time), time))
    )


def bounds(window):
    return int(window.start), int(window.end)


@beam.ptransform_fn
def groups(pairs, window_fn, **windowing):
    def describe(pair, window=beam.DoFn.WindowParam):
        return bounds(window), sorted(pair[1])

    return pairs | beam.WindowInto(window_fn, **windowing) | beam.GroupByKey() | beam.Map(describe)


class ByParity(window.NonMergingWindowFn):
    """A window fn that the runner cannot know."""

    def assign(self, context):
        return [window.IntervalWindow(0, 1000 + context.element[1] % 2)]

    def get_window_coder(self):
        return beam.coders.coders.IntervalWindowCoder()


def test_grouping_by_window(server, outputs):
    with server.pipeline() as p:
        pairs = at(p, -3, 1, 2, 10, 14)
        outputs["fixed"] = pairs | "Fixed" >> groups(window.FixedWindows(10))
        outputs["sliding"] = pairs | "Sliding" >> groups(window.SlidingWindows(20, 10))
        outputs["custom"] = pairs | "Custom" >> groups(ByParity())
        outputs["triggered"] = pairs | "Triggered" >> groups(
            window.FixedWindows(10),
            trigger=trigger.Repeatedly(trigger.AfterCount(1)),
            accumulation_mode=trigger.AccumulationMode.DISCARDING,
        )

    assert outputs["fixed"] == [((-10, 0), [-3]), ((0, 10), [1, 2]), ((10, 20), [10, 14])]
    assert outputs["sliding"] == [
        ((-20, 0), [-3]),
        ((-10, 10), [-3, 1, 2]),
        ((0, 20), [1, 2, 10, 14]),
        ((10, 30), [10, 14]),
    ]
    assert outputs["custom"] == [((0, 1000), [2, 10, 14]), ((0, 1001), [-3, 1])]
    assert outputs["triggered"] == outputs["fixed"]


def test_sessions(server, outputs):
    with server.pipeline() as p:
        pairs = at(p, 1, 2, 100, 101, 102)
        outputs["apart"] = pairs | "Apart" >> groups(window.Sessions(10))
        outputs["bridged"] = at(p, 1, 15, 8) | "Bridged" >> groups(window.Sessions(10))
        outputs["touching"] = at(p, 0, 10) | "Touching" >> groups(window.Sessions(10))
        outputs["sums"] = pairs | beam.WindowInto(window.Sessions(10)) | beam.CombinePerKey(sum)

    assert outputs["apart"] == [((1, 12), [1, 2]), ((100, 112), [100, 101, 102])]
    assert outputs["bridged"] == [((1, 25), [1, 8, 15])]
    assert outputs["touching"] == [((0, 10), [0]), ((10, 20), [10])]
    assert outputs["sums"] == [("k", 3), ("k", 303)]


def test_timestamps_and_panes(server, outputs):
    def metadata(
        _,
        time=beam.DoFn.TimestampParam,
        window=beam.DoFn.WindowParam,
        pane=beam.DoFn.PaneInfoParam,
    ):
        return time.micros // 1000, bounds(window), pane.timing, pane.is_first, pane.is_last

    output_times = {"EOW": 9999, "EARLIEST": 2000, "LATEST": 7000}
    with server.pipeline() as p:
        pairs = at(p, 4, 2, 7)
        for name in output_times:
            combiner = getattr(window.TimestampCombiner, f"OUTPUT_AT_{name}")
            outputs[name] = (
                pairs
                | name >> beam.WindowInto(window.FixedWindows(10), timestamp_combiner=combiner)
                | f"Group {name}" >> beam.GroupByKey()
                | f"Reshuffle {name}" >> beam.Reshuffle()
                | f"Describe {name}" >> beam.Map(metadata)
            )

    for name, time in output_times.items():
        assert outputs[name] == [(time, (0, 10), PaneInfoTiming.ON_TIME, True, True)]


def test_windowed_side_inputs(server, outputs):
    with server.pipeline() as p:
        main = at(p, 1, 12, 25) | "Fives" >> beam.WindowInto(window.FixedWindows(5))
        side = at(p, 3, 9, 10) | "Tens" >> beam.WindowInto(window.FixedWindows(10))
        outputs["seen"] = main | beam.Map(
            lambda pair, items, lookup: (pair[1], len(items), sorted(lookup["k"])),
            pvalue.AsList(side),
            pvalue.AsMultiMap(side),
        )

    assert outputs["seen"] == [(1, 2, [3, 9]), (12, 1, [10]), (25, 0, [])]
