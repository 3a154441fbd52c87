"""Lists or runs Beam's Python tests, by the protocol in ../README.md."""

import json
import logging
import os
import sys
import unittest

import suite


def run(name: str) -> str | dict[str, str]:
    if name.startswith("apache_beam.runners.dataflow."):
        return {"skipped": "needs a Google Cloud project"}
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(name).run(result)
    for _, trace in result.errors + result.failures:
        print(trace, file=sys.stderr, flush=True)
        cause = summarize(trace).strip()
        # To unittest, what `pytest.skip` raises is an error like any other.
        return {"skipped" if cause.startswith("Skipped: ") else "failed": cause}
    for _, reason in result.skipped:
        return {"skipped": reason}
    return "passed"


def summarize(trace: str) -> str:
    """The last exception in a traceback, which for a failed job is the worker's."""
    lines = trace.rpartition("Traceback (most recent call last):")[2].splitlines()
    return "\n".join(line for line in lines if not line.startswith("  "))


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.argv[1] == "list":
        print(*suite.names(), sep="\n", file=answers, flush=True)
        return
    logging.basicConfig(level=logging.INFO)
    suite.direct_to(runner=sys.argv[2], endpoint=sys.argv[3])
    for name in sys.stdin:
        print(json.dumps(run(name.strip())), file=answers, flush=True)


if __name__ == "__main__":
    main()
