"""Beam's Python expansion service on a free loopback port, and a transform for Java to ask for.

Beam's `expansion_service_main` serves the same, but on every address.
"""

from concurrent.futures import ThreadPoolExecutor

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_artifact_api_pb2_grpc, beam_expansion_api_pb2_grpc
from apache_beam.runners.portability.expansion_service import ExpansionServiceServicer
from apache_beam.transforms.fully_qualified_named_transform import FullyQualifiedNamedTransform


class CountWords(beam.PTransform):
    def expand(self, lines):
        counts = lines | beam.FlatMap(str.split) | beam.combiners.Count.PerElement()
        # Without these types Python would pickle the output, which Java cannot read.
        return counts | beam.Map(lambda count: count).with_output_types(tuple[str, int])


if __name__ == "__main__":
    experiments = ["beam_fn_api", "disable_logging_submission_environment"]
    options = PipelineOptions([], sdk_location="container", experiments=experiments)
    service = ExpansionServiceServicer(options)
    server = grpc.server(ThreadPoolExecutor())
    beam_expansion_api_pb2_grpc.add_ExpansionServiceServicer_to_server(service, server)
    beam_artifact_api_pb2_grpc.add_ArtifactRetrievalServiceServicer_to_server(
        service.artifact_service(), server
    )
    port = server.add_insecure_port("127.0.0.1:0")
    with FullyQualifiedNamedTransform.with_filter("support.expansion.*"):
        server.start()
        print(f"127.0.0.1:{port}", flush=True)
        server.wait_for_termination()
