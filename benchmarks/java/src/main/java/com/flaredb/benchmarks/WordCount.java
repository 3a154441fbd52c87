package com.flaredb.benchmarks;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.Stream;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.TextIO;
import org.apache.beam.sdk.transforms.Count;
import org.apache.beam.sdk.transforms.FlatMapElements;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;

/** Counts the words of one text file, in which a word's frequency falls with its rank. */
final class WordCount extends TotalsWorkload<String> {
  private static final int VOCABULARY = 50_000;
  private static final int WORDS_PER_LINE = 10;

  private final int words;
  private final Path input;

  WordCount(Path dir, int words) {
    super(dir);
    this.words = words;
    this.input = dir.resolve("input.txt");
  }

  @Override
  PCollection<KV<String, Long>> totals(Pipeline pipeline) throws IOException {
    writeInput();
    return pipeline
        .apply("Read", TextIO.read().from(input.toString()))
        .apply(
            "Split",
            FlatMapElements.into(strings()).via((String line) -> Arrays.asList(line.split(" "))))
        .apply("Count", Count.perElement());
  }

  @Override
  Map<String, Long> totalsWithoutBeam() throws IOException {
    try (Stream<String> lines = Files.lines(input)) {
      return lines
          .flatMap(line -> Stream.of(line.split(" ")))
          .collect(groupingBy(word -> word, counting()));
    }
  }

  private void writeInput() throws IOException {
    SplittableRandom random = new SplittableRandom(1);
    try (Writer text = Files.newBufferedWriter(input)) {
      for (int i = 1; i <= words; i++) {
        // A log-uniform rank follows Zipf's law.
        text.write("word" + (int) Math.pow(VOCABULARY, random.nextDouble()));
        text.write(i % WORDS_PER_LINE == 0 || i == words ? '\n' : ' ');
      }
    }
  }
}
