package com.flaredb.nexmark;

import com.flaredb.benchmarks.Benchmark;
import com.flaredb.benchmarks.Workload;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.nexmark.NexmarkConfiguration;

/** A {@link Benchmark} whose {@code --workload} is the number of a query. */
public final class NexmarkBenchmark implements Workload {
  private final int query;
  private final NexmarkConfiguration configuration;
  private final Path dir;

  private NexmarkBenchmark(Benchmark.Options options) {
    query = Integer.parseInt(options.getWorkload());
    configuration = Nexmark.configuration(Benchmark.scaled(1_000_000, options), 10_000);
    dir = Path.of(options.getDir()).toAbsolutePath();
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Benchmark.run(args, NexmarkBenchmark::new);
  }

  @Override
  public void build(Pipeline pipeline) {
    Nexmark.build(pipeline, configuration, List.of(query), dir);
  }

  @Override
  public boolean isRight(PipelineResult result) throws IOException {
    return new WithoutBeam(configuration).agreesWith(query, Results.read(query, dir));
  }
}
