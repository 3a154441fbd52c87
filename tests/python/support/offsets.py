"""A bounded splittable DoFn."""

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker


class _Range(beam.RestrictionProvider):
    def initial_restriction(self, element):
        return OffsetRange(0, element)

    def create_tracker(self, restriction):
        return OffsetRestrictionTracker(restriction)

    def restriction_size(self, element, restriction):
        return restriction.size()


class Offsets(beam.DoFn):
    """Turns a number into the offsets below it, with hooks for each restriction and offset."""

    def __init__(self, on_restriction=lambda: None, on_offset=lambda offset: None):
        self._on_restriction = on_restriction
        self._on_offset = on_offset

    def process(self, element, tracker=beam.DoFn.RestrictionParam(_Range())):
        self._on_restriction()
        offset = tracker.current_restriction().start
        while tracker.try_claim(offset):
            self._on_offset(offset)
            yield offset
            offset += 1
