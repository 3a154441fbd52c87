package com.flaredb.benchmarks;

import static java.util.stream.Collectors.toList;
import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.io.TextIO;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;

/** A workload that writes a total for each key to text files. */
abstract class TotalsWorkload<K> implements Workload {
  final Path dir;

  TotalsWorkload(Path dir) {
    this.dir = dir;
  }

  abstract PCollection<KV<K, Long>> totals(Pipeline pipeline) throws IOException;

  abstract Map<K, Long> totalsWithoutBeam() throws IOException;

  @Override
  public final void build(Pipeline pipeline) throws IOException {
    totals(pipeline)
        .apply("Format", MapElements.into(strings()).via(kv -> line(kv.getKey(), kv.getValue())))
        .apply("Write", TextIO.write().to(dir.resolve("totals").toString()));
  }

  @Override
  public final boolean isRight(PipelineResult result) throws IOException {
    List<String> written = new ArrayList<>();
    try (DirectoryStream<Path> shards = Files.newDirectoryStream(dir, "totals*")) {
      for (Path shard : shards) {
        written.addAll(Files.readAllLines(shard));
      }
    }
    written.sort(null);
    return written.equals(
        totalsWithoutBeam().entrySet().stream()
            .map(total -> line(total.getKey(), total.getValue()))
            .sorted()
            .collect(toList()));
  }

  private static String line(Object key, long total) {
    return key + ": " + total;
  }
}
