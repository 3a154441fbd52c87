"""What someone who runs a script sees, and the classes that the script defines."""

import pytest

from flaredb import FlareError
from flaredb._job_service import JobService
from support import succeed

PRELUDE = """
import dataclasses, logging, socket
import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
"""


@pytest.fixture
def script(server, python, tmp_path):
    def run(source):
        (tmp_path / "script.py").write_text(PRELUDE + source)
        return python(tmp_path / "script.py", *server.flags())

    return run


def test_its_classes_can_be_elements_and_what_it_prints_is_shown(script):
    program = script("""
@dataclasses.dataclass
class Order:
    id: int

class Unpicklable:
    connection = socket.socket()

def show(order):
    logging.info("not shown")
    print(order, isinstance(order, Order), "\\n\\n  é")

with beam.Pipeline(options=PipelineOptions()) as p:
    p | beam.Create([7]) | beam.Map(lambda id: Order(id)) | beam.Reshuffle() | beam.Map(show)
""")
    shown = succeed(program)

    assert "Order(id=7) True\n\n  é\n" in shown
    assert "stdout:" not in shown and "not shown" not in shown


def test_a_failure_is_told_briefly(script):
    program = script("""
def invert(number):
    logging.warning("inverting")
    return 1 / number

with beam.Pipeline(options=PipelineOptions()) as p:
    p | beam.Create([0]) | beam.Map(invert)
""")
    shown, _ = program.communicate()

    assert program.returncode == 1
    assert shown.count("is retried: ZeroDivisionError") == 3
    assert "inverting" in shown and "in invert" in shown
    assert "runners/worker" not in shown and "logging faster" not in shown
    assert len(shown.splitlines()) < 80


@pytest.mark.parametrize("endpoint", ["localhost", "8099", "http://localhost:8099"])
def test_a_malformed_endpoint(endpoint):
    with pytest.raises(FlareError, match="HOST:PORT"):
        JobService(endpoint)
