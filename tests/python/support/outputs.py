"""Brings PCollections back to the test, so that a step which never ran cannot pass."""

import pickle
import uuid

import apache_beam as beam


class Outputs:
    """`outputs["name"] = pcollection` before the run; `outputs["name"]` is its list so far.

    Saving is a side effect: put a Reshuffle between it and any step that is meant to be retried.
    """

    def __init__(self, directory):
        self._directory = directory

    def __setitem__(self, name, pcollection):
        directory = self._directory / name
        directory.mkdir(parents=True)
        pcollection | f"Save {name}" >> beam.ParDo(_Save(directory))

    def __getitem__(self, name):
        files = (self._directory / name).glob("*.pickle")
        return sorted(element for file in files for element in pickle.loads(file.read_bytes()))


class _Save(beam.DoFn):
    def __init__(self, directory):
        self._directory = directory

    def start_bundle(self):
        self._elements = []

    def process(self, element):
        self._elements.append(element)

    def finish_bundle(self):
        if self._elements:
            # A test may be reading while the job runs.
            partial = self._directory / uuid.uuid4().hex
            partial.write_bytes(pickle.dumps(self._elements))
            partial.rename(partial.with_suffix(".pickle"))
