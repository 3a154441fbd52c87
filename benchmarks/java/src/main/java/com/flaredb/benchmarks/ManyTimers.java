package com.flaredb.benchmarks;

import static org.apache.beam.sdk.values.TypeDescriptors.kvs;
import static org.apache.beam.sdk.values.TypeDescriptors.longs;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.state.TimeDomain;
import org.apache.beam.sdk.state.TimerMap;
import org.apache.beam.sdk.state.TimerSpec;
import org.apache.beam.sdk.state.TimerSpecs;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Sum;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Instant;

/** Each event sets one of the timers, which all fire at the end. Adds up the times they fire. */
final class ManyTimers extends TotalsWorkload<Long> {
  private static final int KEYS = 100;

  private final int events;
  private final int timers;

  ManyTimers(Path dir, int events, int timers) {
    super(dir);
    this.events = events;
    this.timers = timers;
  }

  @Override
  PCollection<KV<Long, Long>> totals(Pipeline pipeline) {
    int count = timers;
    return pipeline
        .apply("Ids", GenerateSequence.from(0).to(events))
        .apply(
            "Events",
            MapElements.into(kvs(longs(), longs())).via(id -> KV.of(id % count % KEYS, id % count)))
        .apply("Timers", ParDo.of(new SetTimers()))
        .apply("Sum", Sum.longsPerKey());
  }

  @Override
  Map<Long, Long> totalsWithoutBeam() {
    Map<Long, Long> totals = new HashMap<>();
    for (long timer = 0; timer < timers; timer++) {
      totals.merge(timer % KEYS, timer, Long::sum);
    }
    return totals;
  }

  private static final class SetTimers extends DoFn<KV<Long, Long>, KV<Long, Long>> {
    @TimerFamily("due")
    private final TimerSpec dueSpec = TimerSpecs.timerMap(TimeDomain.EVENT_TIME);

    @ProcessElement
    public void process(@Element KV<Long, Long> event, @TimerFamily("due") TimerMap due) {
      due.set(event.getValue().toString(), new Instant(event.getValue()));
    }

    @OnTimerFamily("due")
    public void fire(
        @Key Long key, @Timestamp Instant time, OutputReceiver<KV<Long, Long>> output) {
      output.output(KV.of(key, time.getMillis()));
    }
  }
}
