package com.flaredb.benchmarks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.options.Default;
import org.apache.beam.sdk.options.Description;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.Validation.Required;

/**
 * Runs one workload on any runner, prints {@code seconds: S} as soon as its job is done, and then
 * fails unless the answer is right.
 */
public final class Benchmark {
  private static final long POLL_MILLIS = 25;

  private Benchmark() {}

  /** The benchmark's own command-line options. */
  public interface Options extends PipelineOptions {
    @Description("three, wordcount, shuffle or join.")
    @Required
    String getWorkload();

    void setWorkload(String workload);

    @Description("Multiplies the size of the input.")
    @Default.Double(1)
    double getScale();

    void setScale(double scale);

    @Description("An empty directory for the input and the output.")
    @Required
    String getDir();

    void setDir(String dir);
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    Options options = PipelineOptionsFactory.fromArgs(args).withValidation().as(Options.class);
    Workload workload = workload(options);
    Pipeline pipeline = Pipeline.create(options);
    workload.build(pipeline);

    long start = System.nanoTime();
    PipelineResult result = pipeline.run();
    // PortableRunner's own wait looks only every few seconds, which is not its engine's fault.
    while (!result.getState().isTerminal()) {
      Thread.sleep(POLL_MILLIS);
    }
    double seconds = (System.nanoTime() - start) / 1e9;
    if (result.waitUntilFinish() != PipelineResult.State.DONE) {
      throw new IllegalStateException("The job ended as " + result.getState());
    }
    System.out.printf(Locale.ROOT, "seconds: %.3f%n", seconds);

    if (!workload.isRight(result)) {
      throw new IllegalStateException("The answer is wrong");
    }
  }

  private static Workload workload(Options options) {
    Path dir = Path.of(options.getDir()).toAbsolutePath();
    switch (options.getWorkload()) {
      case "three":
        return new ThreeElements();
      case "wordcount":
        return new WordCount(dir, scaled(10_000_000, options));
      case "shuffle":
        return new Shuffle(dir, scaled(2_000_000, options));
      case "join":
        return new Join(dir, scaled(2_500_000, options));
      default:
        throw new IllegalArgumentException("No workload is called " + options.getWorkload());
    }
  }

  private static int scaled(int size, Options options) {
    return Math.toIntExact(Math.max(100, Math.round(size * options.getScale())));
  }
}
