"""Runs Beam's Python worker."""

import io
import os
import sys

if __name__ == "__main__":
    # `python -m` would put the working directory first, where a stray file could hide a module.
    sys.path.append(os.getcwd())
    # What user code prints must be out before a crash.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)

    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main(sys.argv)
