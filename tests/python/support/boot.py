"""A boot program for the PROCESS environment: asks for provisioning, then runs the harness."""

import argparse
import os
import sys

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format

parser = argparse.ArgumentParser()
for flag in ("id", "logging", "artifact", "provision", "control"):
    parser.add_argument("--id" if flag == "id" else f"--{flag}_endpoint", required=True)
args, _ = parser.parse_known_args()

with grpc.insecure_channel(args.provision_endpoint) as channel:
    provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
        beam_provision_api_pb2.GetProvisionInfoRequest(), metadata=[("worker_id", args.id)]
    )

os.environ.update(
    WORKER_ID=args.id,
    PIPELINE_OPTIONS=json_format.MessageToJson(provision.info.pipeline_options),
    RUNNER_CAPABILITIES=" ".join(provision.info.runner_capabilities),
    CONTROL_API_SERVICE_DESCRIPTOR=f'url: "{args.control_endpoint}"',
    LOGGING_API_SERVICE_DESCRIPTOR=f'url: "{args.logging_endpoint}"',
)
sdk_worker_main.main(sys.argv)
