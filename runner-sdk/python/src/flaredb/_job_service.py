"""Beam's Job API on one server, with gRPC's failures put in plain words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from apache_beam.portability.api import beam_artifact_api_pb2_grpc, beam_job_api_pb2_grpc
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.runners.portability import artifact_service
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from flaredb._errors import FlareError

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # The server listens on loopback, where no proxy can reach it.
    ("grpc.enable_http_proxy", 0),
    # Despite its name, this is how long a silent port gets to answer a new connection.
    ("grpc.min_reconnect_backoff_ms", 10_000),
]


class JobService:
    """A connection to a server's job port, which also stages artifacts."""

    def __init__(self, endpoint: str) -> None:
        if "/" in endpoint or not endpoint.partition(":")[2]:
            raise FlareError(f"--job_endpoint must be of the form HOST:PORT, not '{endpoint}'")
        self.endpoint = endpoint
        self._channel = grpc.insecure_channel(endpoint, _CHANNEL_OPTIONS)
        self._jobs = beam_job_api_pb2_grpc.JobServiceStub(self._channel)

    def submit(self, name: str, pipeline: Any, options: dict[str, Any]) -> str:
        """Prepares, stages and starts a job, and returns its id."""
        request = job_api.PrepareJobRequest(
            job_name=name,
            pipeline=pipeline,
            pipeline_options=JobServiceHandle.encode_pipeline_options(options),
        )
        with self._explained("refused the job"):
            prepared = self._jobs.Prepare(request)
            if prepared.artifact_staging_endpoint.url:
                self._stage(prepared.staging_session_token)
            run = job_api.RunJobRequest(preparation_id=prepared.preparation_id)
            return str(self._jobs.Run(run).job_id)

    def events(self, job_id: str) -> Iterator[Any]:
        """The job's messages and changes of state, from its start and in order."""
        with self._explained(f"stopped reporting on job {job_id}"):
            yield from self._jobs.GetMessageStream(job_api.JobMessagesRequest(job_id=job_id))

    def metrics(self, job_id: str) -> Any:
        with self._explained(f"has no metrics for job {job_id}"):
            return self._jobs.GetJobMetrics(job_api.GetJobMetricsRequest(job_id=job_id))

    def cancel(self, job_id: str) -> None:
        with self._explained(f"could not cancel job {job_id}"):
            self._jobs.Cancel(job_api.CancelJobRequest(job_id=job_id))

    def drain(self, job_id: str) -> None:
        with self._explained(f"could not drain job {job_id}"):
            self._jobs.Drain(job_api.DrainJobRequest(job_id=job_id))

    def close(self) -> None:
        self._channel.close()

    def _stage(self, token: str) -> None:
        files = artifact_service.BeamFilesystemHandler(None)
        artifact_service.offer_artifacts(
            beam_artifact_api_pb2_grpc.ArtifactStagingServiceStub(self._channel),
            artifact_service.ArtifactRetrievalService(files.file_reader),
            token,
        )

    @contextmanager
    def _explained(self, failure: str) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                problem = f"Cannot reach FlareDB at {self.endpoint}"
            else:
                problem = f"FlareDB at {self.endpoint} {failure}"
            raise FlareError(f"{problem}: {error.details()}") from None
