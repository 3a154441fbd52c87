"""The streaming example, on a scripted game and as a program."""

import re
from pathlib import Path

from apache_beam.testing import test_stream

from support import succeed

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def test_estimates_results_and_records(server, outputs, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    from leaderboard import commentary

    game = test_stream.TestStream().with_output_types(tuple[str, int]).advance_watermark_to(0)
    game.add_elements([("blue", 2), ("amber", 1)]).advance_processing_time(3)
    game.add_elements([("blue", 3)]).advance_watermark_to(10)
    game.add_elements([("blue", 4), ("amber", 6)]).advance_watermark_to(20)
    with server.pipeline() as p:
        outputs["lines"] = commentary(p | game)

    assert outputs["lines"] == [
        "00:00:00 amber: 1 in all",
        "00:00:00 amber: 1 so far",
        "00:00:00 blue: 2 so far",
        "00:00:00 blue: 5 in all",
        "00:00:10 amber: 6 in all",
        "00:00:10 blue: 4 in all",
        "record for amber: 1",
        "record for amber: 6",
        "record for blue: 5",
    ]


def test_the_program(server, python):
    flags = ("--seconds=1", "--environment_type=LOOPBACK")
    printed = succeed(python(EXAMPLES / "leaderboard.py", *server.flags(), *flags))

    results = set(re.findall(r"(\w+: \d+) in all", printed))
    records = set(re.findall(r"record for (\w+: \d+)", printed))
    assert records and records <= results
    assert server.state("leaderboard") == "DONE"
