"""Runs one workload on any runner, prints ``seconds: S``, then checks the answer.

The workloads are those of ``benchmarks/java``, at smaller sizes. Arguments that this
program does not know are Beam's pipeline options.
"""

import argparse
import hashlib
import random
import sys
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics, MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.runner import PipelineResult, PipelineState
from apache_beam.transforms import userstate, window

VOCABULARY = 50_000
WORDS_PER_LINE = 10
VALUE_BYTES = 100
VALUES_PER_KEY = 20
EVENTS_PER_KEY = 100
SESSION_GAP_SECONDS = 23
IDS_PER_RANGE = 10_000

# Tells whether a finished job's answer is the one computed without Beam.
Check = Callable[[PipelineResult], bool]


def three_elements(pipeline: beam.Pipeline, directory: Path, size: int) -> Check:
    """Adds 1, 2 and 3 to a counter: the cost of a job that has nothing to do."""
    counter = Metrics.counter("benchmark", "sum")
    _ = pipeline | beam.Create([1, 2, 3]) | beam.Map(lambda number: counter.inc(number))

    def check(result: PipelineResult) -> bool:
        counters = result.metrics().query(MetricsFilter().with_name("sum"))["counters"]
        return bool(sum(each.result for each in counters) == 1 + 2 + 3)

    return check


def word_count(pipeline: beam.Pipeline, directory: Path, words: int) -> Check:
    """Counts the words of one file, in which a word's frequency falls with its rank."""
    source = directory / "input.txt"
    generator = random.Random(1)
    with source.open("w") as text:
        for _ in range(words // WORDS_PER_LINE):
            # A log-uniform rank follows Zipf's law.
            ranks = [int(VOCABULARY ** generator.random()) for _ in range(WORDS_PER_LINE)]
            print(*(f"word{rank}" for rank in ranks), file=text)

    counts = (
        pipeline
        | "Read" >> beam.io.ReadFromText(str(source))
        | "Split" >> beam.FlatMap(str.split)
        | "Count" >> beam.combiners.Count.PerElement()
    )
    return write_totals(counts, directory, lambda: Counter(source.read_text().split()))


def shuffle(pipeline: beam.Pipeline, directory: Path, values: int) -> Check:
    """Groups random 100-byte values, 20 to a key, and adds up each group's checksums."""
    keys = values // VALUES_PER_KEY

    def keyed_value(index: int) -> tuple[int, bytes]:
        return index % keys, hashlib.shake_128(b"%d" % index).digest(VALUE_BYTES)

    def checksum(key: int, group: Iterable[bytes]) -> tuple[int, int]:
        return key, sum(map(zlib.crc32, group))

    def expected() -> Counter[int]:
        totals: Counter[int] = Counter()
        for key, value in map(keyed_value, range(values)):
            totals[key] += zlib.crc32(value)
        return totals

    checksums = (
        ids(pipeline, "Ids", values)
        | "Values" >> beam.Map(keyed_value)
        | "Group" >> beam.GroupByKey()
        | "Checksum" >> beam.MapTuple(checksum)
    )
    return write_totals(checksums, directory, expected)


def join(pipeline: beam.Pipeline, directory: Path, rows: int) -> Check:
    """Joins customers with their orders, and adds up the amounts by region."""
    customers = rows // 5
    orders = rows - customers

    def customer(index: int) -> tuple[int, str]:
        return index, f"region{index % 100}"

    def order(index: int) -> tuple[int, int]:
        # A multiplicative hash scatters the orders over the customers.
        return (index * 2_654_435_761 >> 8) % customers, index % 1000

    def amounts_by_region(joined: tuple[int, dict[str, Any]]) -> Iterator[tuple[str, int]]:
        (region,) = joined[1]["region"]
        for amount in joined[1]["amounts"]:
            yield region, amount

    def expected() -> Counter[str]:
        totals: Counter[str] = Counter()
        for buyer, amount in map(order, range(orders)):
            totals[customer(buyer)[1]] += amount
        return totals

    tables = {
        "region": ids(pipeline, "CustomerIds", customers) | "Customers" >> beam.Map(customer),
        "amounts": ids(pipeline, "OrderIds", orders) | "Orders" >> beam.Map(order),
    }
    sums = (
        tables
        | "Join" >> beam.CoGroupByKey()
        | "AmountsByRegion" >> beam.FlatMap(amounts_by_region)
        | "Sum" >> beam.CombinePerKey(sum)
    )
    return write_totals(sums, directory, expected)


def sessions(pipeline: beam.Pipeline, directory: Path, events: int) -> Check:
    """Counts the events of each session. A user has about ten sessions of ten events."""
    users = events // EVENTS_PER_KEY

    def second(index: int) -> int:
        # Always even, so that no two events are exactly one gap apart.
        return zlib.crc32(b"%d" % index) % 500 * 2

    def event(index: int) -> Any:
        return window.TimestampedValue((index % users, index), second(index))

    def size(group: tuple[int, Any], session: Any = beam.DoFn.WindowParam) -> tuple[str, int]:
        return f"{group[0]} from {session.start.seconds()}", sum(1 for _ in group[1])

    def expected() -> Counter[str]:
        seconds = defaultdict(list)
        for index in range(events):
            seconds[index % users].append(second(index))
        totals: Counter[str] = Counter()
        for user, times in seconds.items():
            start = end = -1
            for at in sorted(times):
                if at >= end:
                    start = at
                end = at + SESSION_GAP_SECONDS
                totals[f"{user} from {start}"] += 1
        return totals

    sizes = (
        ids(pipeline, "Ids", events)
        | "Events" >> beam.Map(event)
        | "Sessions" >> beam.WindowInto(window.Sessions(SESSION_GAP_SECONDS))
        | "Group" >> beam.GroupByKey()
        | "Size" >> beam.Map(size)
        | "Unwindow" >> beam.WindowInto(window.GlobalWindows())
    )
    return write_totals(sizes, directory, expected)


class Number(beam.DoFn):
    """Numbers each key's events from 1."""

    SEEN = userstate.ReadModifyWriteStateSpec("seen", beam.coders.VarIntCoder())

    def process(
        self, event: tuple[int, int], seen: Any = beam.DoFn.StateParam(SEEN)
    ) -> Iterator[tuple[int, int]]:
        number = (seen.read() or 0) + 1
        seen.write(number)
        yield event[0], number


def stateful_counter(pipeline: beam.Pipeline, directory: Path, events: int) -> Check:
    """Numbers each key's events with a counter in state, and adds up the numbers."""
    keys = events // EVENTS_PER_KEY

    def event(index: int) -> tuple[int, int]:
        return index % keys, index

    def expected() -> Counter[int]:
        totals: Counter[int] = Counter()
        for index in range(events):
            totals[index % keys] += index // keys + 1
        return totals

    sums = (
        ids(pipeline, "Ids", events)
        | "Events" >> beam.Map(event)
        | "Number" >> beam.ParDo(Number())
        | "Sum" >> beam.CombinePerKey(sum)
    )
    return write_totals(sums, directory, expected)


def ids(pipeline: beam.Pipeline, name: str, count: int) -> beam.PCollection[int]:
    """The numbers below ``count``, made in ranges that a runner can spread out."""

    def expand(start: int) -> Iterable[int]:
        return range(start, min(start + IDS_PER_RANGE, count))

    starts = pipeline | f"{name}Ranges" >> beam.Create(range(0, count, IDS_PER_RANGE))
    numbers: beam.PCollection[int] = starts | name >> beam.FlatMap(expand)
    return numbers


def write_totals(
    totals: beam.PCollection[Any],
    directory: Path,
    expected: Callable[[], Mapping[Any, int]],
) -> Check:
    """Writes a line for each key and total, to be compared with the ``expected`` ones."""

    def line(key: Any, total: int) -> str:
        return f"{key}: {total}"

    _ = (
        totals
        | "Format" >> beam.MapTuple(line)
        | "Write" >> beam.io.WriteToText(str(directory / "totals"))
    )

    def check(result: PipelineResult) -> bool:
        shards = directory.glob("totals*")
        written = [text for shard in shards for text in shard.read_text().splitlines()]
        return sorted(written) == sorted(line(*total) for total in expected().items())

    return check


WORKLOADS = {
    "three": (three_elements, 3),
    "wordcount": (word_count, 3_000_000),
    "shuffle": (shuffle, 400_000),
    "join": (join, 500_000),
    "sessions": (sessions, 400_000),
    "stateful": (stateful_counter, 100_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workload", required=True, choices=WORKLOADS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input's size")
    parser.add_argument("--dir", type=Path, required=True, help="an empty directory for files")
    args, beam_args = parser.parse_known_args()

    build, size = WORKLOADS[args.workload]
    pipeline = beam.Pipeline(options=PipelineOptions(beam_args))
    is_right = build(pipeline, args.dir.absolute(), max(100, round(size * args.scale)))

    start = time.perf_counter()
    result = pipeline.run()
    state = result.wait_until_finish()
    seconds = time.perf_counter() - start
    if state != PipelineState.DONE:
        sys.exit(f"The job ended as {state}")
    print(f"seconds: {seconds:.3f}", flush=True)

    if not is_right(result):
        sys.exit("The answer is wrong")


if __name__ == "__main__":
    main()
