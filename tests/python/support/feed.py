"""An unbounded source that the test writes to while the job runs, on the real clock."""

import pickle

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Duration, Timestamp

NEVER = 2**50


class AllOffsets(beam.RestrictionProvider):
    """Offsets without end, none of which a drain waits for."""

    def initial_restriction(self, element):
        return OffsetRange(0, NEVER)

    def create_tracker(self, restriction):
        return OffsetRestrictionTracker(restriction)

    def restriction_size(self, element, restriction):
        return 1

    def truncate(self, element, restriction):
        return None


class Feed:
    def __init__(self, directory):
        directory.mkdir()
        self._directory = directory
        self._events = 0

    def read(self, pipeline, element_type, poll_seconds=0.05):
        read = beam.ParDo(_Read(self._directory, poll_seconds)).with_output_types(element_type)
        return pipeline | beam.Impulse() | "Feed" >> read

    def send(self, *elements, at=0):
        self._append("elements", [(element, at) for element in elements])

    def advance_watermark(self, to):
        self._append("watermark", to)

    def close(self):
        self._append("close", None)

    def is_committed(self):
        """Whether the source has been resumed from a checkpoint past all that was sent."""
        return (self._directory / f"resumed-{self._events}").exists()

    def _append(self, kind, content):
        partial = self._directory / "partial"
        partial.write_bytes(pickle.dumps((kind, content)))
        partial.rename(self._directory / str(self._events))
        self._events += 1


class _Read(beam.DoFn):
    def __init__(self, directory, poll_seconds):
        self._directory = directory
        self._poll_seconds = poll_seconds

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        _,
        tracker=beam.DoFn.RestrictionParam(AllOffsets()),
        watermark=beam.DoFn.WatermarkEstimatorParam(ManualWatermarkEstimator.default_provider()),
    ):
        offset = tracker.current_restriction().start
        (self._directory / f"resumed-{offset}").touch()
        while (event := self._directory / str(offset)).exists():
            kind, content = pickle.loads(event.read_bytes())
            if not tracker.try_claim(NEVER if kind == "close" else offset):
                return
            if kind == "watermark":
                watermark.set_watermark(Timestamp(content))
            else:
                yield from (TimestampedValue(*element) for element in content)
            offset += 1
        tracker.defer_remainder(Duration(self._poll_seconds))
