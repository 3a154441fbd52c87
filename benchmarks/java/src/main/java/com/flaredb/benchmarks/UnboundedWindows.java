package com.flaredb.benchmarks;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.range.OffsetRange;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.splittabledofn.RestrictionTracker;
import org.apache.beam.sdk.transforms.splittabledofn.WatermarkEstimators;
import org.apache.beam.sdk.transforms.windowing.FixedWindows;
import org.apache.beam.sdk.transforms.windowing.IntervalWindow;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Duration;
import org.joda.time.Instant;

/** Groups an unbounded input, of one event a millisecond, in fixed windows, and adds each up. */
final class UnboundedWindows extends TotalsWorkload<String> {
  private static final int KEYS = 10;

  private final long events;
  private final long windowMillis;

  /** {@code windows} counts those of every key. */
  UnboundedWindows(Path dir, int events, int windows) {
    super(dir);
    this.events = events;
    windowMillis = this.events * KEYS / windows;
  }

  @Override
  PCollection<KV<String, Long>> totals(Pipeline pipeline) {
    return pipeline
        .apply("Count", Create.of(events))
        .apply("Events", ParDo.of(new Events()))
        .apply("Windows", Window.into(FixedWindows.of(Duration.millis(windowMillis))))
        .apply("Group", GroupByKey.create())
        .apply("Sum", ParDo.of(new Add()));
  }

  @Override
  Map<String, Long> totalsWithoutBeam() {
    Map<String, Long> totals = new HashMap<>();
    for (long id = 0; id < events; id++) {
      totals.merge(name(id % KEYS, id - id % windowMillis), id, Long::sum);
    }
    return totals;
  }

  private static String name(long key, long start) {
    return key + " from " + start;
  }

  @DoFn.UnboundedPerElement
  private static final class Events extends DoFn<Long, KV<Long, Long>> {
    @GetInitialRestriction
    public OffsetRange ids(@Element Long count) {
      return new OffsetRange(0, count);
    }

    @GetInitialWatermarkEstimatorState
    public Instant firstWatermark() {
      return Instant.EPOCH;
    }

    @NewWatermarkEstimator
    public WatermarkEstimators.MonotonicallyIncreasing estimator(
        @WatermarkEstimatorState Instant watermark) {
      return new WatermarkEstimators.MonotonicallyIncreasing(watermark);
    }

    @ProcessElement
    public void process(
        RestrictionTracker<OffsetRange, Long> ids, OutputReceiver<KV<Long, Long>> output) {
      for (long id = ids.currentRestriction().getFrom(); ids.tryClaim(id); id++) {
        output.outputWithTimestamp(KV.of(id % KEYS, id), new Instant(id));
      }
    }
  }

  private static final class Add extends DoFn<KV<Long, Iterable<Long>>, KV<String, Long>> {
    @ProcessElement
    public void process(
        @Element KV<Long, Iterable<Long>> group,
        IntervalWindow window,
        OutputReceiver<KV<String, Long>> output) {
      long sum = 0;
      for (long id : group.getValue()) {
        sum += id;
      }
      output.output(KV.of(name(group.getKey(), window.start().getMillis()), sum));
    }
  }
}
