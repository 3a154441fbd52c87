package com.flaredb.tests;

import static com.flaredb.tests.TransformsTest.sorted;
import static org.joda.time.Duration.millis;

import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Redistribute;
import org.apache.beam.sdk.transforms.Sum;
import org.apache.beam.sdk.transforms.Values;
import org.apache.beam.sdk.transforms.View;
import org.apache.beam.sdk.transforms.windowing.AfterPane;
import org.apache.beam.sdk.transforms.windowing.BoundedWindow;
import org.apache.beam.sdk.transforms.windowing.CalendarWindows;
import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.IntervalWindow;
import org.apache.beam.sdk.transforms.windowing.PaneInfo;
import org.apache.beam.sdk.transforms.windowing.Repeatedly;
import org.apache.beam.sdk.transforms.windowing.Sessions;
import org.apache.beam.sdk.transforms.windowing.SlidingWindows;
import org.apache.beam.sdk.transforms.windowing.TimestampCombiner;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.transforms.windowing.WindowFn;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.PCollectionView;
import org.apache.beam.sdk.values.TimestampedValue;
import org.joda.time.Instant;
import org.junit.jupiter.api.Test;

/** Each result reads {@code [start, end) value @timestamp}, and each input is its own timestamp. */
class WindowsTest {
  private static final long DAY = 86_400_000;

  @Test
  void windowsAndTimestamps() {
    Pipeline pipeline = Server.shared().pipeline();
    PCollection<KV<String, Long>> events = events(pipeline, "Events", 1, 2, 100, 101, 102);

    checkGroups(
        events.apply("Fixed", into(FixedWindows.of(millis(101)))),
        "[0, 101) [1, 2, 100] @100",
        "[101, 202) [101, 102] @201");
    checkGroups(
        events.apply(
            "Earliest",
            into(FixedWindows.of(millis(101))).withTimestampCombiner(TimestampCombiner.EARLIEST)),
        "[0, 101) [1, 2, 100] @1",
        "[101, 202) [101, 102] @101");
    checkGroups(
        events
            .apply("Sliding", into(SlidingWindows.of(millis(200)).every(millis(100))))
            .apply(Redistribute.arbitrarily()),
        "[-100, 100) [1, 2] @99",
        "[0, 200) [1, 2, 100, 101, 102] @199",
        "[100, 300) [100, 101, 102] @299");
    PCollection<KV<String, Long>> sessions =
        events.apply(
            "Sessions",
            into(Sessions.withGapDuration(millis(10)))
                .withTimestampCombiner(TimestampCombiner.LATEST));
    checkGroups(sessions, "[1, 12) [1, 2] @2", "[100, 112) [100, 101, 102] @102");
    check(sessions.apply("SumSessions", Sum.longsPerKey()), "[1, 12) 3 @2", "[100, 112) 303 @102");
    checkGroups(
        events.apply(
            "Triggered",
            into(FixedWindows.of(millis(1000)))
                .triggering(Repeatedly.forever(AfterPane.elementCountAtLeast(2)))
                .withAllowedLateness(millis(0))
                .discardingFiredPanes()),
        "[0, 1000) [1, 2, 100, 101, 102] @999");

    check(
        events(pipeline, "Days", 1, 30 * DAY, 31 * DAY)
            .apply("Months", into(CalendarWindows.months(1)))
            .apply("SumMonths", Sum.longsPerKey()),
        String.format("[0, %d) %d @%d", 31 * DAY, 30 * DAY + 1, 31 * DAY - 1),
        String.format("[%d, %d) %d @%d", 31 * DAY, 59 * DAY, 31 * DAY, 59 * DAY - 1));

    windowedSideInput(pipeline, events);
    Jobs.succeed(pipeline);
  }

  /** A main element sees the side input's window that its own maps to, which may be empty. */
  private static void windowedSideInput(Pipeline pipeline, PCollection<KV<String, Long>> events) {
    PCollectionView<List<Long>> view =
        events
            .apply("Hundreds", into(FixedWindows.of(millis(100))))
            .apply(Values.create())
            .apply(View.asList());
    var lookUp =
        new DoFn<KV<String, Long>, KV<String, List<Long>>>() {
          @ProcessElement
          public void process(ProcessContext context) {
            context.output(KV.of("k", context.sideInput(view)));
          }
        };
    check(
        events(pipeline, "Main", 55, 155, 255)
            .apply("Tens", into(FixedWindows.of(millis(10))))
            .apply("LookUp", ParDo.of(lookUp).withSideInputs(view)),
        "[50, 60) [1, 2] @55",
        "[150, 160) [100, 101, 102] @155",
        "[250, 260) [] @255");
  }

  private static PCollection<KV<String, Long>> events(
      Pipeline pipeline, String name, long... times) {
    List<TimestampedValue<KV<String, Long>>> events =
        LongStream.of(times)
            .mapToObj(time -> TimestampedValue.of(KV.of("k", time), Instant.ofEpochMilli(time)))
            .collect(Collectors.toList());
    return pipeline.apply(name, Create.timestamped(events));
  }

  private static Window<KV<String, Long>> into(WindowFn<Object, ?> windows) {
    return Window.into(windows);
  }

  private static void checkGroups(PCollection<KV<String, Long>> input, String... expected) {
    check(input.apply(input.getName() + "/Group", GroupByKey.create()), expected);
  }

  private static <V> void check(PCollection<KV<String, V>> results, String... expected) {
    String name = results.getName();
    PAssert.that(name, results.apply(name + "/Describe", ParDo.of(new Describe<>())))
        .containsInAnyOrder(expected);
  }

  private static final class Describe<V> extends DoFn<KV<String, V>, String> {
    @ProcessElement
    public void process(ProcessContext context, BoundedWindow window) {
      PaneInfo pane = context.pane();
      if (!pane.isUnknown() && !pane.equals(PaneInfo.ON_TIME_AND_ONLY_FIRING)) {
        throw new AssertionError("Bounded input fires once, on time, not as " + pane);
      }
      IntervalWindow interval = (IntervalWindow) window;
      V value = context.element().getValue();
      context.output(
          String.format(
              "[%d, %d) %s @%d",
              interval.start().getMillis(),
              interval.end().getMillis(),
              value instanceof Iterable ? sorted((Iterable<?>) value) : value,
              context.timestamp().getMillis()));
    }
  }
}
