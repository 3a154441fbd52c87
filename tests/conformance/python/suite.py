"""Beam's Python tests of a runner, and what points them at the runner under test."""

import importlib
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.testing.test_pipeline import TestPipeline
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import trigger_test

from flaredb import FlareRunner

# On import it would ask the machine's Docker daemon for images, for tests that we do not run.
with mock.patch("subprocess.check_output", side_effect=FileNotFoundError):
    from apache_beam.runners.portability import portable_runner_test

MARK = "it_validatesrunner"


class ServerPortableRunnerTest(portable_runner_test.PortableRunnerTest):
    """Runs through Beam's stock client. Under its parent's name it would skip two more tests."""

    endpoint = ""

    @classmethod
    def _create_job_endpoint(cls) -> str:
        return cls.endpoint

    def create_options(self) -> PipelineOptions:
        options = super().create_options()
        options.view_as(PortableOptions).environment_type = "LOOPBACK"
        return options


class Canary(unittest.TestCase):
    """Tests that must fail."""

    def test_portable_runner(self) -> None:
        self.assert_wrongly(ServerPortableRunnerTest().create_pipeline())

    def test_test_pipeline(self) -> None:
        self.assert_wrongly(TestPipeline())

    def assert_wrongly(self, pipeline: beam.Pipeline) -> None:
        with pipeline:
            assert_that(pipeline | beam.Create(["a yellow canary"]), equal_to(["a crow"]))


def direct_to(runner: str, endpoint: str) -> None:
    """Sends every pipeline to the server: some tests name a local runner, or take no options."""
    ServerPortableRunnerTest.endpoint = endpoint
    client = FlareRunner if runner == "flare" else PortableRunner
    # Integration tests skip themselves unless this is set.
    TestPipeline.pytest_test_pipeline_options = f"--runner={client.__module__}.{client.__name__}"
    initialize = beam.Pipeline.__init__

    def redirect(pipeline: beam.Pipeline, runner: Any = None, *args: Any, **kwargs: Any) -> None:
        portable = isinstance(runner, PortableRunner)
        initialize(pipeline, runner if portable else client(), *args, **kwargs)
        options = pipeline.options.view_as(PortableOptions)
        options.job_endpoint = endpoint
        options.environment_type = "LOOPBACK"

    beam.Pipeline.__init__ = redirect


def names() -> Iterator[str]:
    for case in (
        ServerPortableRunnerTest,
        trigger_test.TestStreamTranscriptTest,
        trigger_test.WeakTestStreamTranscriptTest,
        trigger_test.BatchTranscriptTest,
    ):
        yield from (test.id() for test in unittest.defaultTestLoader.loadTestsFromTestCase(case))

    package = Path(beam.__file__).parent
    for path in package.rglob("*_test.py"):
        if MARK in path.read_text(encoding="utf-8"):
            parts = path.relative_to(package.parent).with_suffix("").parts
            module = importlib.import_module(".".join(parts))
            for tests in unittest.defaultTestLoader.loadTestsFromModule(module):
                yield from (test.id() for test in tests if is_marked(test))


def is_marked(test: unittest.TestCase) -> bool:
    method = getattr(test, test.id().rpartition(".")[2])
    marks = [*getattr(test, "pytestmark", []), *getattr(method, "pytestmark", [])]
    return any(mark.name == MARK for mark in marks)
