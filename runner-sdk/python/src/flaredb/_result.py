"""Follows a submitted job to its end."""

import atexit
import concurrent.futures.thread  # noqa: F401 (its exit hook must be registered before ours)
import logging
import sys
import threading
from contextlib import ExitStack, suppress

from apache_beam.metrics.metric import MetricResults
from apache_beam.runners.portability import portable_runner
from apache_beam.runners.runner import PipelineResult, PipelineState

from flaredb._errors import FlareError
from flaredb._job_service import JobService
from flaredb._messages import Messages, without_harness_frames

_LOGGER = logging.getLogger("flaredb")
# The running jobs that cannot outlive this program.
_DEPENDENT_JOBS: set["FlareResult"] = set()


class FlareResult(PipelineResult):
    """A job on FlareDB. Its messages go to the `flaredb` logger as they arrive.

    A job on an embedded server, or with LOOPBACK workers, cannot outlive this program. So the
    program waits for such a job before it exits, and cancels it on Ctrl-C or an uncaught
    exception. Any other job carries on.
    """

    def __init__(
        self, service: JobService, job_id: str, resources: ExitStack, *, needs_client: bool
    ) -> None:
        super().__init__(PipelineState.STARTING)
        self._service = service
        self._job_id = job_id
        self._resources = resources
        self._needs_client = needs_client
        self._cancel_requested = False
        self._last_error = "the server gave no cause"
        self._lost: Exception | None = None
        self._final_metrics: MetricResults | None = None
        self._ended = threading.Event()
        # Keeps the connection open during a call from the user's thread.
        self._connection = threading.Lock()
        if needs_client:
            _DEPENDENT_JOBS.add(self)
        threading.Thread(target=self._follow, name=f"flaredb-{job_id}", daemon=True).start()

    def job_id(self) -> str:
        """The id that `flare logs`, `flare graph` and `flare cancel` take."""
        return self._job_id

    def wait_until_finish(self, duration: float | None = None) -> str | None:
        """Returns the final state, or None if `duration` milliseconds pass first.

        Raises FlareError if the job failed, someone else cancelled it, or the server went away.
        """
        try:
            if not self._ended.wait(duration / 1000 if duration else None):
                return None
        except KeyboardInterrupt:
            self._abandon()
            raise
        if self._lost:
            raise FlareError(f"Lost track of job {self._job_id}. {self._lost}")
        if self.state == PipelineState.FAILED:
            raise FlareError(f"Job {self._job_id} failed: {self._last_error}")
        if self.state == PipelineState.CANCELLED and not self._cancel_requested:
            raise FlareError(f"Job {self._job_id} was cancelled")
        return str(self.state)

    def cancel(self) -> str:
        """Stops the job, unless it has ended, and returns its final state."""
        with self._connection:
            if not self._ended.is_set():
                self._cancel_requested = True
                self._service.cancel(self._job_id)
        self._ended.wait()
        return str(self.state)

    def drain(self) -> str:
        """Stops the job's unbounded sources, and then waits as `wait_until_finish` does."""
        with self._connection:
            if not self._ended.is_set():
                self._service.drain(self._job_id)
        return str(self.wait_until_finish())

    def metrics(self) -> MetricResults:
        """The job's metrics so far, attempted and committed."""
        with self._connection:
            if not self._ended.is_set():
                return self._fetch_metrics()
        if self._final_metrics is None:
            raise FlareError(f"Job {self._job_id} has no metrics. {self._lost}")
        return self._final_metrics

    def _fetch_metrics(self) -> MetricResults:
        return portable_runner.PortableMetrics(self._service.metrics(self._job_id))

    def _follow(self) -> None:
        try:
            final_state = self._read_events()
            # Now, because an embedded server may exit as soon as we let go of it.
            self._final_metrics = self._fetch_metrics()
        except Exception as error:
            _LOGGER.error("Lost track of job %s. %s", self._job_id, error)
            final_state, self._lost = PipelineState.UNKNOWN, error
        with self._connection:
            try:
                self._resources.close()
            finally:
                _DEPENDENT_JOBS.discard(self)
                self._state = final_state
                self._ended.set()

    def _read_events(self) -> str:
        """Logs the job's messages until it ends, and returns its final state."""
        messages = Messages()
        for event in self._service.events(self._job_id):
            if event.HasField("message_response"):
                message = event.message_response
                level = portable_runner.MESSAGE_LOG_LEVELS[message.importance]
                messages.show(level, message.message_text)
                if level == logging.ERROR:
                    self._last_error = without_harness_frames(message.message_text)
                continue
            state: str = portable_runner.PipelineResult.runner_api_state_to_pipeline_state(
                event.state_response.state
            )
            _LOGGER.info("Job %s is %s", self._job_id, state)
            if PipelineState.is_terminal(state):
                return state
            self._state = state
        raise FlareError(f"FlareDB at {self._service.endpoint} shut down before the job ended")

    def _abandon(self) -> None:
        if self._needs_client:
            _LOGGER.warning("Cancelling job %s", self._job_id)
            # If the server has gone, so has the job.
            with suppress(FlareError):
                self.cancel()
        else:
            stop = f"flare cancel {self._job_id} --endpoint {self._service.endpoint}"
            _LOGGER.warning("Job %s carries on. To stop it: %s", self._job_id, stop)


def _finish_dependent_jobs() -> None:
    # Python sets `last_value` on an uncaught exception, which only a prompt (`ps1`) survives.
    abandoned = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    for job in list(_DEPENDENT_JOBS):
        if abandoned:
            job._abandon()
            continue
        _LOGGER.warning("Waiting for job %s before exiting; Ctrl-C cancels it", job.job_id())
        try:
            job.wait_until_finish()
        except FlareError:
            # Nobody is left to catch it, and its cause has been logged.
            _LOGGER.error("Job %s ended as %s", job.job_id(), job.state)
        except KeyboardInterrupt:
            abandoned = True


# LOOPBACK workers need thread pools, which are shut down by the time `atexit` hooks run. That
# later hook is only for jobs that other threads submit after the main one has ended.
threading._register_atexit(_finish_dependent_jobs)  # type: ignore[attr-defined]
atexit.register(_finish_dependent_jobs)
