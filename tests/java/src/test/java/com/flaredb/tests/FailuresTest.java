package com.flaredb.tests;

import static com.flaredb.tests.Jobs.assertContains;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.flaredb.runner.FlareException;
import java.io.File;
import java.io.IOException;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.PipelineResult.State;
import org.apache.beam.sdk.state.StateSpec;
import org.apache.beam.sdk.state.StateSpecs;
import org.apache.beam.sdk.state.ValueState;
import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.windowing.Sessions;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Jobs that are refused, fail, are cancelled, or lose their worker or server. */
class FailuresTest {
  /** Spares a JVM's start where the worker's process plays no part. */
  private static final String LOOPBACK = "--defaultEnvironmentType=LOOPBACK";

  @TempDir File dir;

  @Test
  void failingPAssertFailsTheJob() {
    Pipeline pipeline = Server.shared().pipeline(LOOPBACK);
    PAssert.that("wrong on purpose", pipeline.apply(Create.of(1, 2))).containsInAnyOrder(1, 3);
    assertContains(Jobs.fail(pipeline), "AssertionError", "wrong on purpose");
  }

  @Test
  void throwingDoFnShowsItsStackTrace() {
    Pipeline pipeline = Server.shared().pipeline();
    pipeline.apply(Create.of(7)).apply(ParDo.of(new Throw()));
    assertContains(
        Jobs.fail(pipeline),
        "IllegalStateException: cannot stand 7",
        "FailuresTest$Throw.process(FailuresTest.java:");
  }

  @Test
  void workerThatHaltsOnceIsReplaced() {
    Pipeline pipeline = Server.shared().pipeline();
    File marker = new File(dir, "halted");
    PAssert.that(haltOnFive(pipeline, marker)).containsInAnyOrder(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
    Jobs.succeed(pipeline);
    assertTrue(marker.exists());
  }

  @Test
  void workerThatAlwaysHaltsIsNamedWithItsLastOutput() {
    Pipeline pipeline = Server.shared().pipeline();
    haltOnFive(pipeline, null);
    assertContains(Jobs.fail(pipeline), "java-", "37", "my last words");
  }

  @Test
  void stateInMergingWindowsIsRefusedByName() {
    Pipeline pipeline = Server.shared().pipeline();
    pipeline
        .apply(Create.of(KV.of("k", 1)))
        .apply(Window.into(Sessions.withGapDuration(Duration.standardSeconds(10))))
        .apply("Remember", ParDo.of(new Stateful()));
    String message = assertThrows(FlareException.class, pipeline::run).getMessage();
    assertContains(message, "refused", "Remember", "merging windows");
  }

  @Test
  void cancelEndsARunningJob() throws Exception {
    PipelineResult result = runBlocked(Server.shared());
    assertNull(result.waitUntilFinish(Duration.millis(50)));
    assertEquals(State.RUNNING, result.getState());
    assertEquals(State.CANCELLED, result.cancel());
    assertEquals(State.CANCELLED, result.waitUntilFinish(Duration.standardMinutes(1)));
    assertEquals(State.CANCELLED, result.cancel());
  }

  @Test
  void serverThatGoesAwayIsReported() throws Exception {
    try (Server server = new Server()) {
      PipelineResult result = runBlocked(server);
      server.kill();
      assertContains(
          assertThrows(FlareException.class, result::waitUntilFinish).getMessage(), "went away");
      assertThrows(FlareException.class, result::getState);
      assertThrows(IOException.class, result::cancel);
    }
  }

  private PipelineResult runBlocked(Server server) throws Exception {
    File started = new File(dir, "started");
    PipelineResult result = Jobs.block(server.pipeline(), started, new File(dir, "never")).run();
    Jobs.await(() -> started.exists() || result.waitUntilFinish(Duration.millis(1)) != null);
    return result;
  }

  /** Halts only the first time if there is a marker file to remember that by. */
  private static PCollection<Integer> haltOnFive(Pipeline pipeline, File marker) {
    var halt =
        new DoFn<Integer, Integer>() {
          @ProcessElement
          public void process(@Element Integer number, OutputReceiver<Integer> output)
              throws IOException {
            if (number == 5 && (marker == null || Jobs.isFirst(marker))) {
              System.err.println("my last words");
              Runtime.getRuntime().halt(37);
            }
            output.output(number);
          }
        };
    return pipeline.apply(Create.of(1, 2, 3, 4, 5, 6, 7, 8, 9, 10)).apply(ParDo.of(halt));
  }

  private static final class Throw extends DoFn<Integer, Void> {
    @ProcessElement
    public void process(@Element Integer number) {
      throw new IllegalStateException("cannot stand " + number);
    }
  }

  private static final class Stateful extends DoFn<KV<String, Integer>, Void> {
    @StateId("last")
    private final StateSpec<ValueState<Integer>> last = StateSpecs.value();

    @ProcessElement
    public void process(
        @Element KV<String, Integer> element, @StateId("last") ValueState<Integer> state) {
      state.write(element.getValue());
    }
  }
}
