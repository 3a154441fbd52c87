"""Follows a simulated game as it is played, with windows, triggers and state.

Prints each team's score in every round: early estimates, then the result, and any new record.

python examples/python/leaderboard.py --runner=flaredb.FlareRunner --seconds=30

The workers do the printing: see it with `flare logs leaderboard`, or add
`--environment_type=LOOPBACK`. Without `--seconds` the game lasts until `flare drain leaderboard`.
"""

import argparse
import random
import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms import trigger, userstate, window
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from apache_beam.utils.timestamp import MAX_TIMESTAMP
from apache_beam.utils.windowed_value import PaneInfoTiming

TEAMS = ("amber", "blue", "green")
ROUND_SECONDS = 10
ESTIMATE_SECONDS = 3


def play(_: float) -> tuple[str, int]:
    return random.choice(TEAMS), random.randint(1, 6)


def describe(
    score: tuple[str, int], round: Any = beam.DoFn.WindowParam, pane: Any = beam.DoFn.PaneInfoParam
) -> str:
    team, points = score
    verdict = "so far" if pane.timing == PaneInfoTiming.EARLY else "in all"
    return f"{round.start.to_utc_datetime():%H:%M:%S} {team}: {points} {verdict}"


def is_result(_: tuple[str, int], pane: Any = beam.DoFn.PaneInfoParam) -> bool:
    return bool(pane.timing == PaneInfoTiming.ON_TIME)


class AnnounceRecords(beam.DoFn):
    """Remembers each team's best round."""

    BEST = userstate.ReadModifyWriteStateSpec("best", beam.coders.VarIntCoder())

    def process(
        self, score: tuple[str, int], best: Any = beam.DoFn.StateParam(BEST)
    ) -> Iterator[str]:
        team, points = score
        if points > (best.read() or 0):
            best.write(points)
            yield f"record for {team}: {points}"


def commentary(plays: beam.PCollection[tuple[str, int]]) -> Any:
    """The lines to print, given the points that teams win."""
    scores = (
        plays
        | "Rounds"
        >> beam.WindowInto(
            window.FixedWindows(ROUND_SECONDS),
            trigger=trigger.AfterWatermark(early=trigger.AfterProcessingTime(ESTIMATE_SECONDS)),
            accumulation_mode=trigger.AccumulationMode.ACCUMULATING,
        )
        | "Score" >> beam.CombinePerKey(sum)
    )
    # State belongs to a key and a window, so a record that outlasts its round needs the global one.
    whole_game = window.GlobalWindows()
    standings = (
        scores | "Describe" >> beam.Map(describe) | "AllStandings" >> beam.WindowInto(whole_game)
    )
    records = (
        scores
        | "Results" >> beam.Filter(is_result)
        | "AllResults" >> beam.WindowInto(whole_game)
        | "Records" >> beam.ParDo(AnnounceRecords())
    )
    return (standings, records) | beam.Flatten()


def main() -> None:
    parser = argparse.ArgumentParser(description="Follows a simulated game as it is played.")
    parser.add_argument("--seconds", type=float, help="how long the game lasts")
    args, beam_args = parser.parse_known_args()

    start = time.time()
    stop = start + args.seconds if args.seconds else MAX_TIMESTAMP
    with beam.Pipeline(options=PipelineOptions(beam_args, streaming=True)) as pipeline:
        ticks = pipeline | "Tick" >> PeriodicImpulse(start, stop, fire_interval=0.1)
        commentary(ticks | "Play" >> beam.Map(play)) | "Print" >> beam.Map(print, flush=True)


if __name__ == "__main__":
    main()
