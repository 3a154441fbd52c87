package com.flaredb.tests;

import static org.apache.beam.sdk.values.TypeDescriptors.integers;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.flaredb.runner.FlarePipelineResult;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.PipelineResult.State;
import org.apache.beam.sdk.coders.VarIntCoder;
import org.apache.beam.sdk.io.Read;
import org.apache.beam.sdk.state.BagState;
import org.apache.beam.sdk.state.StateSpec;
import org.apache.beam.sdk.state.StateSpecs;
import org.apache.beam.sdk.state.TimeDomain;
import org.apache.beam.sdk.state.Timer;
import org.apache.beam.sdk.state.TimerSpec;
import org.apache.beam.sdk.state.TimerSpecs;
import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.testing.TestStream;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Sum;
import org.apache.beam.sdk.transforms.WithKeys;
import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.joda.time.Duration;
import org.joda.time.Instant;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Unbounded jobs whose bundles fail: sources, acknowledgements, state and timers stay exact. */
class StreamingTest {
  @TempDir File dir;

  @Test
  void unboundedSourceIsResumedAcknowledgedAndDrained() throws Exception {
    Inbox inbox = new Inbox(dir);
    File failed = new File(dir, "failed");
    File sums = Files.createDirectory(dir.toPath().resolve("sums")).toFile();
    Pipeline pipeline = Server.shared().pipeline();
    pipeline
        .apply(Read.from(inbox))
        .apply(MapElements.into(integers()).via(number -> failOnceOn(13, number, failed)))
        .apply(Window.into(FixedWindows.of(Duration.standardSeconds(10))))
        .apply(Sum.integersGlobally().withoutDefaults())
        .apply(ParDo.of(new Save(sums)));

    FlarePipelineResult result = (FlarePipelineResult) pipeline.run();
    try {
      inbox.post(0, 12);
      await(result, () -> inbox.isAcknowledged(12) && !saved(sums).isEmpty());
      assertEquals(List.of(45), saved(sums));

      inbox.post(12, 15);
      await(result, () -> inbox.isAcknowledged(15));
      assertTrue(failed.exists());
      assertEquals(State.DRAINED, result.drain());
      assertEquals(List.of(45, 10 + 11 + 12 + 13 + 14), saved(sums));
    } finally {
      result.cancel();
    }
  }

  @Test
  void failedBundleLeavesNoStateOrTimers() {
    Pipeline pipeline = Server.shared().pipeline();
    TestStream<Integer> numbers =
        TestStream.create(VarIntCoder.of())
            .addElements(1)
            .addElements(2)
            .addElements(3)
            .advanceWatermarkToInfinity();
    PAssert.that(pipeline.apply(numbers).apply(WithKeys.of("k")).apply(ParDo.of(new Collect(dir))))
        .containsInAnyOrder("[1, 2, 3] at 10000");
    Jobs.succeed(pipeline);
    assertEquals(2, dir.list().length, "failures");
  }

  private static void await(PipelineResult result, Callable<Boolean> condition) throws Exception {
    while (!condition.call()) {
      assertNull(result.waitUntilFinish(Duration.millis(20)));
    }
  }

  private static int failOnceOn(int unlucky, int number, File marker) {
    if (number == unlucky && marker.mkdir()) {
      throw new IllegalStateException("the first attempt fails");
    }
    return number;
  }

  private static List<Integer> saved(File directory) {
    return Stream.of(directory.list())
        .map(name -> Integer.valueOf(name.split("-")[0]))
        .sorted()
        .collect(Collectors.toList());
  }

  private static final class Save extends DoFn<Integer, Void> {
    private final File directory;

    Save(File directory) {
      this.directory = directory;
    }

    @ProcessElement
    public void process(@Element Integer number) throws IOException {
      Files.createTempFile(directory.toPath(), number + "-", "");
    }
  }

  /** Spoils its state and timer before each failure: once on an element, once in the timer. */
  private static final class Collect extends DoFn<KV<String, Integer>, String> {
    @StateId("held")
    private final StateSpec<BagState<Integer>> heldSpec = StateSpecs.bag();

    @TimerId("flush")
    private final TimerSpec flushSpec = TimerSpecs.timer(TimeDomain.EVENT_TIME);

    private final File dir;
    private boolean isSpoiled;

    Collect(File dir) {
      this.dir = dir;
    }

    @ProcessElement
    public void process(
        @Element KV<String, Integer> element,
        @StateId("held") BagState<Integer> held,
        @TimerId("flush") Timer flush)
        throws IOException {
      held.add(element.getValue());
      // Reading puts the bag in the worker's cache.
      held.read().forEach(number -> {});
      if (element.getValue() == 1) {
        flush.set(Instant.ofEpochSecond(10));
      }
      if (element.getValue() == 2 && Jobs.isFirst(new File(dir, "element"))) {
        flush.set(Instant.ofEpochSecond(5));
        held.add(666);
        isSpoiled = true;
      }
    }

    @OnTimer("flush")
    public void flush(
        @StateId("held") BagState<Integer> held, @Timestamp Instant at, OutputReceiver<String> out)
        throws IOException {
      List<Integer> numbers = new ArrayList<>();
      held.read().forEach(numbers::add);
      out.output(numbers + " at " + at.getMillis());
      held.clear();
      isSpoiled = Jobs.isFirst(new File(dir, "timer"));
    }

    @FinishBundle
    public void finish() {
      if (isSpoiled) {
        throw new IllegalStateException("the first attempt fails");
      }
    }
  }
}
