package com.flaredb.benchmarks;

import static org.apache.beam.sdk.values.TypeDescriptors.kvs;
import static org.apache.beam.sdk.values.TypeDescriptors.longs;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.state.StateSpec;
import org.apache.beam.sdk.state.StateSpecs;
import org.apache.beam.sdk.state.ValueState;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Sum;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;

/** Numbers each key's events with a counter in state, and adds up the numbers. */
final class StatefulCounter extends TotalsWorkload<Long> {
  private final int events;
  private final int keys;

  StatefulCounter(Path dir, int events, int keys) {
    super(dir);
    this.events = events;
    this.keys = keys;
  }

  @Override
  PCollection<KV<Long, Long>> totals(Pipeline pipeline) {
    int count = keys;
    return pipeline
        .apply("Ids", GenerateSequence.from(0).to(events))
        .apply("Events", MapElements.into(kvs(longs(), longs())).via(id -> KV.of(id % count, id)))
        .apply("Number", ParDo.of(new NumberEvents()))
        .apply("Sum", Sum.longsPerKey());
  }

  @Override
  Map<Long, Long> totalsWithoutBeam() {
    Map<Long, Long> totals = new HashMap<>();
    for (long id = 0; id < events; id++) {
      totals.merge(id % keys, id / keys + 1, Long::sum);
    }
    return totals;
  }

  private static final class NumberEvents extends DoFn<KV<Long, Long>, KV<Long, Long>> {
    @StateId("seen")
    private final StateSpec<ValueState<Long>> seenSpec = StateSpecs.value();

    @ProcessElement
    public void process(
        @Element KV<Long, Long> event,
        @StateId("seen") ValueState<Long> seen,
        OutputReceiver<KV<Long, Long>> output) {
      long number = Objects.requireNonNullElse(seen.read(), 0L) + 1;
      seen.write(number);
      output.output(KV.of(event.getKey(), number));
    }
  }
}
