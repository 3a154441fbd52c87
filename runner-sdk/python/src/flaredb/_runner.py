"""The Beam runner: Beam's portable runner, with defaults that suit a server on this machine."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from apache_beam.internal import pickler
from apache_beam.options.pipeline_options import (
    DebugOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
)
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.internal.names import PICKLED_MAIN_SESSION_FILE
from apache_beam.runners.portability.portable_runner import PortableRunner
from apache_beam.runners.portability.stager import Stager
from apache_beam.transforms.environments import Environment

from flaredb._attach import Attachment
from flaredb._client_context import client_context
from flaredb._job_service import JobService
from flaredb._result import FlareResult
from flaredb._session import save_session


class FlareRunner(PortableRunner):
    """Runs a pipeline on the server at `--job_endpoint`, or else on the local one.

    Unless `--environment_type` says otherwise, the server starts the workers, with this
    program's interpreter, import path, working directory and environment variables.
    """

    def __init__(self) -> None:
        super().__init__()
        self._building = False
        self._attachment: Attachment | None = None
        self._session_file: str | None = None

    def apply(self, transform: Any, input: Any, options: PipelineOptions) -> Any:
        # An embedded server starts while the program is still building its pipeline.
        if not self._building:
            self._building = True
            if not options.view_as(PortableOptions).job_endpoint:
                self._attachment = Attachment()
        return super().apply(transform, input, options)

    def default_environment(self, options: PipelineOptions) -> Environment:
        # Beam would run `pip freeze`, only for the worker to log the result.
        options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")
        setup = options.view_as(SetupOptions)
        if options.view_as(PortableOptions).environment_type in (None, "LOOPBACK"):
            # Beam would download requirements for its container's platform; a worker on this
            # machine reaches the same index itself.
            setup.requirements_cache = setup.requirements_cache or "skip"
        if pickler.is_currently_cloudpickle():
            # With cloudpickle the session is small and safe to load, so it is on by default.
            # Beam has by now turned "not given" into False, so only the flags tell them apart.
            flags = sys.argv if options._flags is None else options._flags
            setup.save_main_session = "--no_save_main_session" not in flags
        environment = super().default_environment(options)
        staged = Stager.extract_staging_tuple_iter(list(environment.artifacts()))
        paths = {name: path for path, name, _ in staged}
        self._session_file = paths.get(PICKLED_MAIN_SESSION_FILE)
        return environment

    def run_portable_pipeline(self, pipeline: Any, options: PipelineOptions) -> FlareResult:
        attachment, self._attachment, self._building = self._attachment, None, False
        if self._session_file and pickler.is_currently_cloudpickle():
            # Beam saved the session before building the proto, which is what registers row types.
            save_session(self._session_file)
        with ExitStack() as resources:
            loopback_pools = self.start_and_replace_loopback_environments(pipeline, options)
            for stop_pool in loopback_pools:
                resources.callback(stop_pool)
            if loopback_pools:
                _let_side_inputs_refresh(pipeline)
            pipeline = self._optimize_pipeline(pipeline, options)
            job_options = options.get_all_options(retain_unknown_options=True)

            endpoint, lease = job_options["job_endpoint"], None
            if not endpoint:
                attachment = attachment or Attachment()
                resources.callback(attachment.close)
                endpoint, lease = attachment.server()
            service = JobService(endpoint)
            resources.callback(service.close)

            # A Java worker in the same job would try to load a runner of this name.
            job_options["runner"] = None
            job_options["job_name"] = job_options["job_name"] or _program_name()
            job_options["flare_client"] = client_context(lease)
            job_id = service.submit(job_options["job_name"], pipeline, job_options)
            needs_client = bool(lease or loopback_pools)
            return FlareResult(service, job_id, resources.pop_all(), needs_client=needs_client)


def _let_side_inputs_refresh(pipeline: Any) -> None:
    """Does for workers in this process what the server does, through options, for the others."""
    collections = pipeline.components.pcollections.values()
    if any(each.is_bounded == beam_runner_api_pb2.IsBounded.UNBOUNDED for each in collections):
        experiments = {*RuntimeValueProvider.experiments, "disable_global_windowed_args_caching"}
        RuntimeValueProvider.experiments = experiments


def _program_name() -> str:
    script = getattr(sys.modules["__main__"], "__file__", None)
    if script is None:
        return "python"
    path = Path(script).absolute()
    return path.parent.name if path.stem == "__main__" else path.stem
