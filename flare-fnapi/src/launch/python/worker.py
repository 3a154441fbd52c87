"""Runs Beam's Python worker."""

import io
import logging
import os
import sys
import threading


def report_thread_failure(failure: threading.ExceptHookArgs) -> None:
    """Hides the refusal that Beam's status thread meets when it reconnects after the job's end."""
    if failure.thread is None or failure.thread.name != "fn_api_status_handler":
        threading.__excepthook__(failure)


if __name__ == "__main__":
    # `python -m` would put the working directory first, where a stray file could hide a module.
    sys.path.append(os.getcwd())
    # What user code prints must be out before a crash.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # With no handler yet, a warning from an import would copy every later record to stderr.
    logging.getLogger().addHandler(logging.NullHandler())
    threading.excepthook = report_thread_failure

    import objsize
    from apache_beam.runners.worker import sdk_worker_main

    # Beam weighs each cached state value without entering modules, yet by default objsize lists
    # every module first, which takes longer than fetching the value did. Before 0.7 it does not.
    if hasattr(objsize, "default_settings"):
        objsize.default_settings.exclude_modules_globals = False

    sdk_worker_main.main(sys.argv)
