"""A job that a test watches while it runs."""

from support import wait_for


class Job:
    def __init__(self, result):
        self.result = result

    def wait_for(self, condition, what, seconds=120):
        """Like `support.wait_for`, but fails at once, with the cause, if the job has ended."""

        def check():
            assert self.result.wait_until_finish(duration=1) is None, f"ended before {what}"
            return condition()

        return wait_for(check, what, seconds)
