"""What cannot run is refused at submission, by name."""

import sys

import apache_beam as beam
import grpc
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.testing import test_stream
from apache_beam.transforms import environments, trigger, userstate, window

from flaredb import FlareError
from support.server import job_api


class Remember(beam.DoFn):
    SEEN = userstate.BagStateSpec("seen", beam.coders.VarIntCoder())

    def process(self, pair, seen=beam.DoFn.StateParam(SEEN)):
        seen.add(pair[1])


def pairs(p):
    return p | beam.Create([("k", 1)])


def test_state_in_merging_windows(server):
    p = server.pipeline()
    (
        p
        | beam.Create([1, 15, 8])
        | beam.Map(lambda time: window.TimestampedValue(("k", time), time))
        | beam.WindowInto(window.Sessions(10))
        | "Culprit" >> beam.ParDo(Remember())
    )
    with pytest.raises(FlareError, match="state or timers in merging windows") as refusal:
        p.run()
    assert "refused" in str(refusal.value)
    assert "Culprit" in str(refusal.value)


def test_a_side_input_that_a_stock_loopback_worker_would_never_refresh(server):
    flags = [*server.flags("PortableRunner"), "--environment_type=LOOPBACK"]
    p = beam.Pipeline(options=PipelineOptions(flags))
    events = p | test_stream.TestStream().add_elements(["a"])
    side = events | beam.WindowInto(
        window.GlobalWindows(),
        trigger=trigger.Repeatedly(trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.DISCARDING,
    )
    events | beam.Map(lambda *both: both, beam.pvalue.AsList(side))
    with pytest.raises(grpc.RpcError, match="first value of a side input"):
        p.run()


def read_a_missing_pcollection(transform, components):
    transform.inputs[next(iter(transform.inputs))] = "missing"


def read_its_own_output(transform, components):
    transform.inputs[next(iter(transform.inputs))] = next(iter(transform.outputs.values()))


def garble_the_payload(transform, components):
    transform.spec.payload = b"\xff\xff\xff"


def use_a_missing_coder(transform, components):
    components.pcollections[next(iter(transform.outputs.values()))].coder_id = "missing"


def use_a_missing_environment(transform, components):
    transform.environment_id = "missing"


def be_an_unknown_primitive(transform, components):
    transform.spec.urn = "example:transform:unheard_of:v1"
    transform.environment_id = ""


@pytest.mark.parametrize(
    "damage",
    [
        read_a_missing_pcollection,
        read_its_own_output,
        garble_the_payload,
        use_a_missing_coder,
        use_a_missing_environment,
        be_an_unknown_primitive,
    ],
)
def test_malformed_pipelines(server, damage):
    p = server.pipeline()
    p | beam.Impulse() | "Culprit" >> beam.Map(len)
    proto = p.to_runner_api(default_environment=environments.DockerEnvironment())
    [culprit] = (t for t in proto.components.transforms.values() if t.unique_name == "Culprit")
    damage(culprit, proto.components)

    with job_api(server.endpoint) as jobs, pytest.raises(grpc.RpcError) as refusal:
        jobs.Prepare(beam_job_api_pb2.PrepareJobRequest(pipeline=proto))
    assert refusal.value.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED)
    assert "Culprit" in refusal.value.details()


PYTHON, BEAM = "{}.{}".format(*sys.version_info), beam.__version__


@pytest.mark.parametrize(
    ("image", "wanted", "present"),
    [
        (f"apache/beam_python3.9_sdk:{BEAM}", "3.9", PYTHON),
        (f"apache/beam_python{PYTHON}_sdk:2.61.0", "2.61.0", BEAM),
    ],
    ids=["python", "beam"],
)
def test_a_runtime_of_another_version(server, monkeypatch, image, wanted, present):
    # A client states its versions through the name of its stock image.
    monkeypatch.setattr(
        environments.DockerEnvironment, "default_docker_image", staticmethod(lambda: image)
    )
    p = server.pipeline(
        "--runner=PortableRunner", "--experiments=disable_logging_submission_environment"
    )
    pairs(p)
    with pytest.raises(grpc.RpcError) as refusal:
        p.run()
    assert wanted in refusal.value.details()
    assert present in refusal.value.details()
