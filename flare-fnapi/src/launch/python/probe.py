"""Prints the versions of Python and of Beam, without the second it takes to import Beam."""

import sys

if __name__ == "__main__":
    # The working directory goes last, as it does for the worker, before it can hide a module.
    sys.path.sort(key=lambda entry: entry == "")

    import importlib.util
    import os

    beam = {"__version__": "none"}
    spec = importlib.util.find_spec("apache_beam")
    if spec and spec.origin:
        with open(os.path.join(os.path.dirname(spec.origin), "version.py"), "rb") as source:
            exec(source.read(), beam)
    print("versions", ".".join(map(str, sys.version_info[:2])), beam["__version__"])
