package com.flaredb.benchmarks;

import static org.apache.beam.sdk.values.TypeDescriptors.kvs;
import static org.apache.beam.sdk.values.TypeDescriptors.longs;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.stream.LongStream;
import java.util.stream.StreamSupport;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.WithTimestamps;
import org.apache.beam.sdk.transforms.windowing.IntervalWindow;
import org.apache.beam.sdk.transforms.windowing.Sessions;
import org.apache.beam.sdk.transforms.windowing.Window;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.joda.time.Duration;
import org.joda.time.Instant;

/** Counts the events of each session. A user has about ten sessions of ten events. */
final class UserSessions extends TotalsWorkload<String> {
  private static final int EVENTS_PER_USER = 100;
  private static final long GAP_MILLIS = 23_000;

  private final int events;
  private final int users;

  UserSessions(Path dir, int events) {
    super(dir);
    this.events = events;
    users = events / EVENTS_PER_USER;
  }

  @Override
  PCollection<KV<String, Long>> totals(Pipeline pipeline) {
    int keys = users;
    return pipeline
        .apply("Ids", GenerateSequence.from(0).to(events))
        .apply("Times", WithTimestamps.of((Long id) -> new Instant(millis(id))))
        .apply("Events", MapElements.into(kvs(longs(), longs())).via(id -> KV.of(id % keys, id)))
        .apply("Sessions", Window.into(Sessions.withGapDuration(Duration.millis(GAP_MILLIS))))
        .apply("Group", GroupByKey.create())
        .apply("Size", ParDo.of(new Size()));
  }

  @Override
  Map<String, Long> totalsWithoutBeam() {
    Map<String, Long> totals = new HashMap<>();
    for (long user = 0; user < users; user++) {
      LongStream ids = LongStream.iterate(user, id -> id < events, id -> id + users);
      long start = -1;
      long end = -1;
      for (long time : ids.map(UserSessions::millis).sorted().toArray()) {
        if (time >= end) {
          start = time;
        }
        end = time + GAP_MILLIS;
        totals.merge(name(user, start), 1L, Long::sum);
      }
    }
    return totals;
  }

  /** Always an even second, so that no two events are exactly one gap apart. */
  private static long millis(long id) {
    return new SplittableRandom(id).nextLong(500) * 2000;
  }

  private static String name(long user, long start) {
    return user + " from " + start;
  }

  private static final class Size extends DoFn<KV<Long, Iterable<Long>>, KV<String, Long>> {
    @ProcessElement
    public void process(
        @Element KV<Long, Iterable<Long>> group,
        IntervalWindow session,
        OutputReceiver<KV<String, Long>> output) {
      long size = StreamSupport.stream(group.getValue().spliterator(), false).count();
      output.output(KV.of(name(group.getKey(), session.start().getMillis()), size));
    }
  }
}
