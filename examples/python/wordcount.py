"""Counts the words in text files and writes one `word: count` line for each.

python examples/python/wordcount.py --runner=flaredb.FlareRunner \
    --input='docs/*.md' --output=counts.txt
"""

import argparse
import re
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

# A word is a run of letters, with any apostrophes inside it.
WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)*")


def extract_words(line: str) -> Iterator[str]:
    # `re` has no class for letters alone: the one above also takes numerals such as ½ and ².
    if not line.isascii():
        line = "".join(char if char.isalpha() or char == "'" else " " for char in line)
    return (word.lower() for word in WORD.findall(line))


def format_count(word: str, count: int) -> str:
    return f"{word}: {count}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Counts the words in text files.")
    parser.add_argument("--input", required=True, help="file or glob to read")
    parser.add_argument("--output", required=True, help="file to write")
    args, beam_args = parser.parse_known_args()

    with beam.Pipeline(options=PipelineOptions(beam_args)) as pipeline:
        (
            pipeline
            | "Read" >> beam.io.ReadFromText(args.input)
            | "ExtractWords" >> beam.FlatMap(extract_words)
            | "Count" >> beam.combiners.Count.PerElement()
            | "Format" >> beam.MapTuple(format_count)
            | "Write" >> beam.io.WriteToText(args.output, shard_name_template="")
        )


if __name__ == "__main__":
    main()
