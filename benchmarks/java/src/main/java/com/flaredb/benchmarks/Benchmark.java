package com.flaredb.benchmarks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.function.Function;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.options.Default;
import org.apache.beam.sdk.options.Description;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.Validation.Required;

/**
 * Runs one workload on any runner, prints {@code seconds: S} as soon as its job is done, and then
 * fails unless the answer is right. Prints {@code refused} if the runner will not take the job.
 */
public final class Benchmark {
  private static final long POLL_MILLIS = 25;

  private Benchmark() {}

  /** The benchmark's own command-line options. */
  public interface Options extends PipelineOptions {
    @Description("The name of the workload.")
    @Required
    String getWorkload();

    void setWorkload(String workload);

    @Description("Multiplies the size of the input.")
    @Default.Double(1)
    double getScale();

    void setScale(double scale);

    @Description("Multiplies the number of keys, windows or timers that share the input.")
    @Default.Integer(1)
    int getSpread();

    void setSpread(int spread);

    @Description("An empty directory for the input and the output.")
    @Required
    String getDir();

    void setDir(String dir);
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    run(args, Benchmark::workload);
  }

  /** The whole program, for the workload that {@code choose} makes of the options. */
  public static void run(String[] args, Function<Options, Workload> choose)
      throws IOException, InterruptedException {
    Options options = PipelineOptionsFactory.fromArgs(args).withValidation().as(Options.class);
    Workload workload = choose.apply(options);
    Pipeline pipeline = Pipeline.create(options);
    workload.build(pipeline);

    long start = System.nanoTime();
    PipelineResult result;
    try {
      result = pipeline.run();
    } catch (RuntimeException e) {
      System.out.println("refused");
      throw e;
    }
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
    int million = scaled(1_000_000, options);
    int groups = million / 100 * options.getSpread();
    switch (options.getWorkload()) {
      case "three":
        return new ThreeElements();
      case "wordcount":
        return new WordCount(dir, scaled(10_000_000, options));
      case "shuffle":
        return new Shuffle(dir, scaled(2_000_000, options));
      case "join":
        return new Join(dir, scaled(2_500_000, options));
      case "sessions":
        return new UserSessions(dir, scaled(2_000_000, options));
      case "stateful":
      case "keys":
        return new StatefulCounter(dir, million, groups);
      case "windows":
        return new UnboundedWindows(dir, million, groups);
      case "timers":
        return new ManyTimers(dir, million, groups);
      default:
        throw new IllegalArgumentException("No workload is called " + options.getWorkload());
    }
  }

  /** The number of elements for a workload that has {@code size} at full scale. */
  public static int scaled(int size, Options options) {
    return Math.toIntExact(Math.max(100, Math.round(size * options.getScale())));
  }
}
