"""Large inputs arrive intact, and neither they nor many jobs make the server grow."""

import random
import time
import zlib

import apache_beam as beam
import pytest
from apache_beam import pvalue
from apache_beam.transforms.window import GlobalWindows

from flaredb import FlareError
from support import GIB, KIB, MIB, sizes, wait_for

CHUNK = 64 * KIB
# What the server takes beyond its budget: code, stacks and messages in transit.
OVERHEAD = 256 * MIB


def chunks(total_bytes):
    noise = random.Random(0).randbytes(CHUNK - 8)
    return (number.to_bytes(8, "big") + noise for number in range(total_bytes // CHUNK))


def fingerprint(values):
    """The same for the same values in any order."""
    checksums = [zlib.crc32(value) for value in values]
    return len(checksums), sum(checksums)


def test_eight_megabytes_of_literals(server, outputs):
    noise = random.Random(0)
    literals = [noise.randbytes(MIB) for _ in range(8)]
    with server.pipeline() as p:
        outputs["checksums"] = p | beam.Create(literals) | beam.Map(zlib.crc32)

    assert outputs["checksums"] == sorted(map(zlib.crc32, literals))


@sizes("total", small=[48 * MIB], full=[2 * GIB + 256 * MIB])
def test_a_large_bundle_and_side_input(server, outputs, total):
    with server.pipeline() as p:
        start = p | beam.Create([total])
        large = start | beam.FlatMap(chunks)
        outputs["main"] = large | beam.Reshuffle() | beam.Map(zlib.crc32)
        outputs["side"] = start | beam.Map(lambda _, side: fingerprint(side), pvalue.AsIter(large))

    assert outputs["main"] == sorted(map(zlib.crc32, chunks(total)))
    assert outputs["side"] == [fingerprint(chunks(total))]


@sizes("size", small=[24 * MIB], full=[GIB])
def test_a_large_element(server, outputs, size):
    with server.pipeline() as p:
        element = p | beam.Create([size]) | beam.Map(lambda size: b"".join(chunks(size)))
        outputs["checksum"] = element | beam.Reshuffle() | beam.Map(zlib.crc32)

    assert outputs["checksum"] == [zlib.crc32(b"".join(chunks(size)))]


@pytest.mark.long
def test_an_element_over_two_gigabytes_fails_clearly(server):
    with pytest.raises(FlareError, match=r"(?i)2 ?Gi?B|too large"), server.pipeline() as p:
        p | beam.Create([2 * GIB + MIB]) | beam.Map(bytes) | beam.Reshuffle() | beam.Map(len)


def test_a_hot_key_can_be_read_twice(server, outputs):
    def two_passes(_, sides):
        return [(sum(1 for _ in side), sum(side)) for side in (*sides, *sides)]

    with server.pipeline() as p:
        start = p | beam.Impulse()
        left = start | "Left" >> beam.FlatMap(lambda _: (("k", n) for n in range(20_000)))
        right = start | "Right" >> beam.FlatMap(lambda _: (("k", -n) for n in range(20_000)))
        outputs["passes"] = (left, right) | beam.CoGroupByKey() | beam.MapTuple(two_passes)

    total = sum(range(20_000))
    assert outputs["passes"] == [[(20_000, total), (20_000, -total)] * 2]


@sizes("total, budget", small=[256 * MIB, 32 * MIB], full=[5 * GIB, GIB])
def test_a_key_larger_than_memory(start_server, outputs, total, budget):
    server = start_server("--memory", f"{budget // MIB}MiB")
    with server.pipeline() as p:
        outputs["passes"] = (
            p
            | beam.Create([total])
            | beam.FlatMap(chunks)
            | beam.WithKeys("hot").with_output_types(tuple[str, bytes])
            | beam.GroupByKey()
            | beam.MapTuple(lambda _, values: [fingerprint(values), fingerprint(values)])
        )

    assert outputs["passes"] == [[fingerprint(chunks(total))] * 2]
    assert server.peak_memory() < budget + OVERHEAD


class BufferUntilBundleEnds(beam.DoFn):
    def start_bundle(self):
        self.buffer = []

    def process(self, element):
        self.buffer.append(element)

    def finish_bundle(self):
        yield GlobalWindows.windowed_value(len(self.buffer))


@sizes("count, width", small=[200_000, 1000], full=[10_000_000, 100])
def test_bundles_are_bounded(start_server, outputs, count, width):
    server = start_server("--memory", "64MiB")
    with server.pipeline() as p:
        outputs["bundles"] = (
            p
            | beam.Impulse()
            | beam.FlatMap(lambda _: (n.to_bytes(width, "big") for n in range(count)))
            | beam.Reshuffle()
            | beam.ParDo(BufferUntilBundleEnds())
        )

    assert sum(outputs["bundles"]) == count
    assert max(outputs["bundles"]) * width <= 80 * MIB
    assert server.peak_memory() < 64 * MIB + OVERHEAD


@sizes("seconds", small=[6], full=[360])
def test_slow_user_code(server, outputs, seconds):
    with server.pipeline() as p:
        outputs["woke"] = p | beam.Create([seconds]) | beam.Map(lambda s: time.sleep(s) or s)

    assert outputs["woke"] == [seconds]


@sizes("jobs", small=[3], full=[200])
def test_many_small_jobs_leak_nothing(start_server, jobs):
    server = start_server("--memory", "64MiB")

    def run_job():
        with server.pipeline() as p:
            p | beam.Create(range(3)) | beam.CombineGlobally(sum)
        wait_for(lambda: not server.workers(), "the workers to exit")

    def scratch_files():
        return len(list((server.data_dir / "workers").rglob("*")))

    run_job()
    ports, files = server.listening(), scratch_files()
    descriptors, memory = server.process.num_fds(), server.process.memory_info().rss
    for _ in range(jobs):
        run_job()

    assert server.listening() == ports
    wait_for(lambda: scratch_files() <= files, "the workers' files to be removed")
    wait_for(lambda: server.process.num_fds() < descriptors + 3, "files and sockets to close")
    assert server.process.memory_info().rss < memory + 128 * MIB
