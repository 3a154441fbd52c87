package com.flaredb.benchmarks;

import static java.util.stream.Collectors.toList;
import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.io.TextIO;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;

/** A workload that writes a total for each key to text files. */
abstract class TotalsWorkload<K> implements Workload {
  private final Path prefix;

  TotalsWorkload(Path dir) {
    prefix = dir.resolve("totals");
  }

  abstract PCollection<KV<K, Long>> totals(Pipeline pipeline) throws IOException;

  abstract Map<K, Long> totalsWithoutBeam() throws IOException;

  @Override
  public final void build(Pipeline pipeline) throws IOException {
    PCollection<String> lines =
        totals(pipeline)
            .apply(
                "Format", MapElements.into(strings()).via(kv -> line(kv.getKey(), kv.getValue())));
    if (lines.isBounded() == PCollection.IsBounded.BOUNDED) {
      lines.apply("Write", TextIO.write().to(prefix.toString()));
    } else {
      lines.apply("Write", ParDo.of(new LineFiles(prefix)));
    }
  }

  @Override
  public final boolean isRight(PipelineResult result) throws IOException {
    List<String> written = LineFiles.read(prefix);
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
