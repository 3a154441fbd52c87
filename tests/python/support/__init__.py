"""What the end-to-end tests share."""

import os
import time

import psutil
import pytest

KIB, MIB, GIB = 2**10, 2**20, 2**30


def sizes(names, small, full):
    """Runs a test at a small size by default, and at full size among the `long` tests."""
    cases = [
        pytest.param(*small, id="small"),
        pytest.param(*full, id="full", marks=pytest.mark.long),
    ]
    return pytest.mark.parametrize(names, cases)


def wait_for(condition, what, seconds=60):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def wait_for_exit(processes, what):
    def has_exited(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_exited, processes)), f"{what} to exit")


def succeed(program):
    """Waits for a program that must exit cleanly, and returns what it printed."""
    printed = program.communicate()[0]
    assert program.returncode == 0, printed
    return printed


def first_time(marker):
    """True for exactly one caller, whichever process it is in."""
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True
