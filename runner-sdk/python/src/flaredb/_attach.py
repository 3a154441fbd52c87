"""Finds or starts the local server, through `flare attach`."""

import json
import os
import shutil
import subprocess
import weakref
from pathlib import Path

from flaredb._errors import FlareError


class Attachment:
    """A `flare attach` process. An embedded server stays up for as long as it runs."""

    def __init__(self) -> None:
        binary = _find_binary()
        try:
            # In a session of its own, so that only this program decides what Ctrl-C means.
            self._process = subprocess.Popen(
                [binary, "attach"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise FlareError(f"Cannot run {binary}: {error.strerror}") from None
        # For a pipeline that is built but never run.
        self._stop = weakref.finalize(self, _stop, self._process)
        # A job may still need the server while the program exits; the pipe closes after that.
        self._stop.atexit = False

    def close(self) -> None:
        self._stop()

    def server(self) -> tuple[str, str | None]:
        """Waits for the server. Returns its endpoint and, if it is embedded, our lease on it."""
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            cause = self._process.communicate()[1].decode(errors="replace")
            cause = cause.strip().removeprefix("error: ")
            cause = cause or f"`flare attach` exited with status {self._process.returncode}"
            raise FlareError(f"Cannot start FlareDB: {cause}")
        server = json.loads(line)
        return server["endpoint"], server["lease"]


def _stop(process: subprocess.Popen[bytes]) -> None:
    # Closing its input is not enough: a forked child of this program may hold a copy of the pipe.
    with process:
        process.terminate()


def _find_binary() -> str:
    packaged = Path(__file__).parent / "bin"
    binary = (
        os.environ.get("FLARE_BIN") or shutil.which("flare", path=packaged) or shutil.which("flare")
    )
    if not binary:
        raise FlareError(
            "Cannot find the `flare` binary: put it on PATH, set FLARE_BIN, "
            "or name a running server with --job_endpoint=HOST:PORT"
        )
    return binary
