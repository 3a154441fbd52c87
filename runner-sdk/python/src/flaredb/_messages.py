"""Shows a job's messages: what workers print on standard output, and the rest in the log."""

import logging
import re
from contextlib import suppress

from flaredb._worker_setup import STDOUT_MARK

_LOGGER = logging.getLogger("flaredb")
_PRINTED = re.compile(rf"\[[\w-]+\] {STDOUT_MARK} ?(.*)", re.DOTALL)
# A worker logs a bundle's failure twice, and then the server reports it.
_REPEATED_FAILURE = re.compile(
    r"\[[\w-]+\] (Error processing instruction |(?s:.*?) \[while running '.*'\].*\nTraceback )"
)
_HARNESS_FRAME = re.compile(
    r'^  File ".*apache_beam/runners/(common\.py|worker/).*\n(    .*\n)*', re.MULTILINE
)
_RETRY = re.compile(r"(Stage .* is retried:)\nTraceback (?s:.*)\n  File .*\n(?:    .*\n)*")


class Messages:
    """The messages of one job."""

    def __init__(self) -> None:
        self._has_printed = False

    def show(self, level: int, text: str) -> None:
        if printed := _PRINTED.match(text):
            self._has_printed = True
            # Standard output may be closed, or unable to encode the line: the job goes on.
            with suppress(OSError, ValueError):
                print(printed[1], flush=True)
            return
        if level == logging.WARNING and _REPEATED_FAILURE.match(text):
            level = logging.DEBUG
        elif self._has_printed and text.startswith("Workers are logging faster"):
            # Printed lines may be among those left out.
            level = logging.WARNING
        elif retry := _RETRY.match(text):
            text = f"{retry[1]} {text[retry.end() :]}"
        _LOGGER.log(level, "%s", without_harness_frames(text))


def without_harness_frames(text: str) -> str:
    """Leaves the user's own part of each Python traceback. `flare logs` has the whole."""
    return _HARNESS_FRAME.sub("", text).rstrip()
