"""Saves the session that each worker loads before its first bundle."""

import logging
import sys
from pathlib import Path
from typing import Any

from apache_beam.internal import pickler
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.internal.cloudpickle_pickler import DEFAULT_CONFIG

from flaredb import _worker_setup

cloudpickle.register_pickle_by_value(_worker_setup)


def save_session(path: str) -> None:
    """Saves Beam's registries of coders and row types, and the classes defined in `__main__`."""
    pickler.dump_session(path)
    file = Path(path)
    file.write_bytes(cloudpickle.dumps(_Session(file.read_bytes(), _main_classes())))


class _Session:
    """Unpickling this sets the worker up."""

    def __init__(self, registries: bytes, main_classes: dict[str, bytes]) -> None:
        self._arguments = registries, main_classes

    def __reduce__(self) -> tuple[Any, ...]:
        return _worker_setup.set_up, self._arguments


def _main_classes() -> dict[str, bytes]:
    classes = {}
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if isinstance(value, type) and value.__module__ == "__main__":
            try:
                classes[name] = cloudpickle.dumps(value, config=DEFAULT_CONFIG)
            except Exception as error:
                # It may well be one that only this program uses.
                logging.getLogger("flaredb").debug("Workers will not have %s: %s", name, error)
    return classes
