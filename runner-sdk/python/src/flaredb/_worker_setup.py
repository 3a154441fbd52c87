"""Runs in each worker as it loads the session. Sent by value, so workers need no `flaredb`."""

import pickle
import sys
import threading
from typing import Any, TextIO

# Tells what user code printed from the rest of a worker's output.
STDOUT_MARK = "stdout:"


def set_up(session: bytes, main_classes: dict[str, bytes]) -> Any:
    """Prepares this worker, and returns the session that Beam saved."""

    def main_class(name: str) -> Any:
        if name not in main_classes:
            raise AttributeError(f"module '__main__' has no attribute '{name}'")
        namespace[name] = pickle.loads(main_classes[name])
        return namespace[name]

    # Beam's default coder pickles an element's class by name. Each is loaded on first use, so
    # that one the pipeline does not need cannot fail it.
    namespace = vars(sys.modules["__main__"])
    namespace["__getattr__"] = main_class
    sys.stdout = _MarkedLines(sys.stdout)
    return pickle.loads(session)


class _MarkedLines:
    """A text stream that starts each line with the mark."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.RLock()
        self._at_line_start = True

    def write(self, text: str) -> int:
        if text:
            mark = f"{STDOUT_MARK} "
            marked = text[:-1].replace("\n", f"\n{mark}") + text[-1]
            with self._lock:
                self._stream.write(mark + marked if self._at_line_start else marked)
                self._at_line_start = text.endswith("\n")
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
