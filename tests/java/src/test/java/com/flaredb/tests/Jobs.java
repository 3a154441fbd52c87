package com.flaredb.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.flaredb.runner.FlareException;
import java.io.File;
import java.io.IOException;
import java.util.concurrent.Callable;
import java.util.stream.StreamSupport;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.PipelineResult.State;
import org.apache.beam.sdk.metrics.MetricNameFilter;
import org.apache.beam.sdk.metrics.MetricResult;
import org.apache.beam.sdk.metrics.MetricsFilter;
import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.Impulse;
import org.apache.beam.sdk.transforms.ParDo;
import org.slf4j.LoggerFactory;

/** The checks and the pipelines that several tests share. */
final class Jobs {
  private Jobs() {}

  /** Runs the pipeline, and checks that it is done and that every PAssert in it really ran. */
  static PipelineResult succeed(Pipeline pipeline) {
    PipelineResult result = pipeline.run();
    assertEquals(State.DONE, result.waitUntilFinish());
    MetricsFilter successes =
        MetricsFilter.builder()
            .addNameFilter(MetricNameFilter.named(PAssert.class, PAssert.SUCCESS_COUNTER))
            .build();
    Iterable<MetricResult<Long>> counters = result.metrics().queryMetrics(successes).getCounters();
    assertEquals(
        PAssert.countAsserts(pipeline),
        StreamSupport.stream(counters.spliterator(), false)
            .filter(counter -> counter.getAttempted() > 0)
            .count(),
        "PAsserts that ran");
    return result;
  }

  /** Runs the pipeline, checks that it fails, and returns what the user is told. */
  static String fail(Pipeline pipeline) {
    PipelineResult result = pipeline.run();
    String message = assertThrows(FlareException.class, result::waitUntilFinish).getMessage();
    assertEquals(State.FAILED, result.getState());
    return message;
  }

  static void assertContains(String text, String... parts) {
    for (String part : parts) {
      assertTrue(text.contains(part), () -> "No \"" + part + "\" in:\n" + text);
    }
  }

  /** Waits for something that another process does. The test's timeout bounds it. */
  static void await(Callable<Boolean> condition) throws Exception {
    while (!condition.call()) {
      Thread.sleep(20);
    }
  }

  /** Adds a step that creates {@code started}, then waits for {@code gate}. */
  static Pipeline block(Pipeline pipeline, File started, File gate) {
    pipeline.apply(Impulse.create()).apply("Block", ParDo.of(new Block(started, gate)));
    return pipeline;
  }

  /** Whether the caller is the first, in any process, to ask with this file. */
  static boolean isFirst(File marker) throws IOException {
    return marker.createNewFile();
  }

  private static final class Block extends DoFn<byte[], Void> {
    private final File started;
    private final File gate;

    Block(File started, File gate) {
      this.started = started;
      this.gate = gate;
    }

    @ProcessElement
    public void process() throws Exception {
      LoggerFactory.getLogger(Block.class).warn("Waiting for {}", gate);
      isFirst(started);
      await(gate::exists);
    }
  }
}
