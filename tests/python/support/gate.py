"""A job that runs until the test lets it finish.

As a program, `gate.py DIRECTORY wait|leave|crash BEAM_FLAGS...` submits that job and then waits
for it, exits, or raises. It imports nothing from the tests, so a stock client can run it too.
"""

import os
import sys
import time
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions


class Gate:
    def __init__(self, directory):
        self.directory = directory

    def submit(self, pipeline):
        pipeline | beam.Impulse() | "Wait" >> beam.Map(self._hold)
        return pipeline.run()

    def _hold(self, _):
        (self.directory / f"worker-{os.getpid()}").touch()
        while not (self.directory / "open").exists():
            time.sleep(0.02)
        (self.directory / "passed").touch()

    def command(self, then, *flags):
        return [__file__, self.directory, then, *flags]

    def worker(self):
        """The process id of the worker that has reached the gate, if any has."""
        pids = (int(file.name.split("-")[1]) for file in self.directory.glob("worker-*"))
        return next(pids, None)

    def open(self):
        (self.directory / "open").touch()

    def passed(self):
        return (self.directory / "passed").exists()


if __name__ == "__main__":
    directory, then, *flags = sys.argv[1:]
    result = Gate(Path(directory)).submit(beam.Pipeline(options=PipelineOptions(flags)))
    if then == "wait":
        result.wait_until_finish()
    elif then == "crash":
        raise ValueError("the program failed after submitting")
