"""Jobs with Java and Python workers, in both directions; Beam YAML; and a real Kafka broker."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.io.external.generate_sequence import GenerateSequence
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka
from apache_beam.transforms.external import JavaExternalTransform
from apache_beam.transforms.window import FixedWindows

from support import succeed, wait_for

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

# The first test also waits for Maven, which may have Kafka to fetch.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def java():
    """Builds tests/interop, and gives the command that runs one of its programs."""
    build = "mvn --batch-mode --quiet package -DskipTests --also-make --projects tests/interop"
    run(*build.split(), cwd=ROOT)
    target = ROOT / "tests/interop/target"

    def command(program, *args, dependencies="classpath.txt"):
        classpath = f"{target / 'classes'}:{(target / dependencies).read_text().strip()}"
        return ["java", "-cp", classpath, f"com.flaredb.interop.{program}", *args]

    return command


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def service(command, directory):
    """Runs a program that prints its address once it is ready."""
    log = directory / "service.log"
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as program,
    ):
        try:
            address = program.stdout.readline().strip()
            assert address, log.read_text()
            yield address
        finally:
            program.kill()


@pytest.fixture(scope="module")
def java_service(java, tmp_path_factory):
    command = java("Expansion", "--javaClassLookupAllowlistFile=*")
    with service(command, tmp_path_factory.mktemp("expansion")) as address:
        yield address


@pytest.fixture(scope="module")
def broker(java, tmp_path_factory):
    directory = tmp_path_factory.mktemp("kafka")
    topics = ("python", "java", "java-wrapped")
    command = java("Broker", directory, *topics, dependencies="broker-classpath.txt")
    with service(command, directory) as address:
        yield address


@pytest.fixture
def output(tmp_path):
    file = tmp_path / "output"
    file.touch()
    return file


def lines(file):
    return sorted(file.read_text().splitlines())


def java_flags(server):
    return ["--runner=FlareRunner", f"--jobEndpoint={server.endpoint}"]


def test_python_calls_java(server, java_service, outputs):
    batches = JavaExternalTransform("org.apache.beam.sdk.transforms.GroupIntoBatches", java_service)
    with server.pipeline() as p:
        outputs["batches"] = (
            p
            | GenerateSequence(start=0, stop=10, expansion_service=java_service)
            | beam.Map(lambda n: ("odd" if n % 2 else "even", n)).with_output_types(tuple[str, int])
            | batches.ofSize(3)
            | beam.MapTuple(lambda key, batch: (key, list(batch)))
        )

    sizes = sorted((key, len(batch)) for key, batch in outputs["batches"])
    assert sizes == [("even", 2), ("even", 3), ("odd", 2), ("odd", 3)]
    assert sorted(n for _, batch in outputs["batches"] for n in batch) == list(range(10))


def test_java_calls_python(server, java, output, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
    with service([sys.executable, "-m", "support.expansion"], tmp_path) as python_service:
        run(*java("CallPython", python_service, output, *java_flags(server)))

    assert lines(output) == ["be 2", "do 1", "not 1", "or 1", "to 1", "to 2"]


@pytest.fixture
def run_yaml(server, python, tmp_path):
    """Runs a YAML pipeline as its users do, and returns the lines that it wrote."""

    def run(pipeline):
        main = ("-m", "apache_beam.yaml.main", f"--yaml_pipeline={pipeline}", "--job_name=yaml")
        succeed(python(*main, *server.flags(), cwd=tmp_path))
        assert server.state("yaml") == "DONE"
        return sorted(line for file in tmp_path.glob("written-*") for line in lines(file))

    return run


def test_yaml(run_yaml, tmp_path):
    (tmp_path / "sales.csv").write_text("item,price,second\ntea,2,1\ntea,3,5\ntea,7,12\njam,0,3\n")
    pipeline = """
      pipeline:
        type: chain
        transforms:
          - type: ReadFromCsv
            config: {path: sales.csv}
          - type: Filter
            config: {language: python, keep: price > 0}
          - type: AssignTimestamps
            config: {language: python, timestamp: second}
          - type: Combine
            windowing: {type: fixed, size: 10s}
            config: {group_by: item, combine: {price: sum}}
          - type: MapToFields
            config: {language: python, fields: {line: "f'{item} {price}'"}}
          - type: WriteToText
            config: {path: written}
    """
    assert run_yaml(pipeline) == ["tea 5", "tea 7"]


def test_yaml_calls_java(run_yaml, java_service):
    pipeline = """
      pipeline:
        type: chain
        transforms:
          - type: Sequence
            config: {start: 1, end: 4}
          - type: MapToFields
            config: {language: python, fields: {line: str(value * value)}}
          - type: WriteToText
            config: {path: written}
      providers:
        - type: remote
          config: {address: "ADDRESS"}
          transforms: {Sequence: "beam:schematransform:org.apache.beam:generate_sequence:v1"}
    """
    assert run_yaml(pipeline.replace("ADDRESS", java_service)) == ["1", "4", "9"]


def test_kafka_from_python(server, start, java_service, broker, feed, outputs):
    config = {"bootstrap.servers": broker}
    p = server.pipeline()
    feed.read(p, tuple[bytes, bytes]) | WriteToKafka(
        config, "python", expansion_service=java_service
    )
    outputs["numbers"] = (
        p
        | ReadFromKafka(
            config | {"auto.offset.reset": "earliest"},
            ["python"],
            timestamp_policy=ReadFromKafka.log_append_time,
            expansion_service=java_service,
        )
        # KafkaIO guesses an idle partition's watermark from the time of day.
        | beam.WindowInto(FixedWindows(1), allowed_lateness=3600)
        | beam.GroupByKey()
        | beam.FlatMapTuple(lambda _, values: [int(value) for value in values if value != b"later"])
    )
    keys = [b"key%d" % n for n in range(10)]
    feed.send(*((keys[n % 10], b"%d" % n) for n in range(100)))
    job = start(p)

    def all_have_come_out():
        if feed.is_committed():
            feed.send(*((key, b"later") for key in keys))
        return len(outputs["numbers"]) >= 100

    job.wait_for(all_have_come_out, "every record", seconds=300)
    assert job.result.drain() == "DRAINED"
    assert outputs["numbers"] == list(range(100))


@pytest.mark.parametrize(
    ("topic", "flags"),
    [
        ("java", []),
        pytest.param(
            "java-wrapped", ["--experiments=use_unbounded_sdf_wrapper"], marks=pytest.mark.long
        ),
    ],
)
def test_kafka_from_java(start_server, java, broker, output, topic, flags):
    server = start_server()
    flags = [*java_flags(server), "--jobName=kafka", *flags]
    run(*java("KafkaRoundTrip", broker, topic, output, *flags))

    def all_have_come_out():
        assert server.state("kafka") != "FAILED", server.cli("logs", "kafka")
        return len(lines(output)) >= 100

    wait_for(all_have_come_out, "every record", seconds=300)
    server.cli("drain", "kafka")
    assert sorted(map(int, lines(output))) == list(range(100))
