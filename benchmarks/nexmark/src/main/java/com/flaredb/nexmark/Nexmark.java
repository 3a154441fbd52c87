package com.flaredb.nexmark;

import java.nio.file.Path;
import java.util.List;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.nexmark.NexmarkConfiguration;
import org.apache.beam.sdk.nexmark.NexmarkUtils;
import org.apache.beam.sdk.nexmark.model.Event;
import org.apache.beam.sdk.nexmark.queries.BoundedSideInputJoin;
import org.apache.beam.sdk.nexmark.queries.NexmarkQueryTransform;
import org.apache.beam.sdk.nexmark.queries.Query0;
import org.apache.beam.sdk.nexmark.queries.Query1;
import org.apache.beam.sdk.nexmark.queries.Query11;
import org.apache.beam.sdk.nexmark.queries.Query12;
import org.apache.beam.sdk.nexmark.queries.Query13;
import org.apache.beam.sdk.nexmark.queries.Query14;
import org.apache.beam.sdk.nexmark.queries.Query2;
import org.apache.beam.sdk.nexmark.queries.Query3;
import org.apache.beam.sdk.nexmark.queries.Query4;
import org.apache.beam.sdk.nexmark.queries.Query5;
import org.apache.beam.sdk.nexmark.queries.Query6;
import org.apache.beam.sdk.nexmark.queries.Query7;
import org.apache.beam.sdk.nexmark.queries.Query8;
import org.apache.beam.sdk.nexmark.queries.Query9;
import org.apache.beam.sdk.nexmark.queries.SessionSideInputJoin;
import org.apache.beam.sdk.options.StreamingOptions;
import org.apache.beam.sdk.transforms.PTransform;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.PDone;

/** Beam's Nexmark queries, numbered as by its launcher, over events that never vary. */
final class Nexmark {
  /**
   * The generators all start at the same event time, and a bid may name the next generator's
   * auction. Queries 4, 6 and 9 drop a bid that waits for its auction longer than 3,333 events of
   * one generator take, so with more than that their results would depend on the watermark.
   */
  private static final int EVENTS_PER_GENERATOR = 2500;

  private Nexmark() {}

  /** Beam's defaults, but for the size and the rate in event time. */
  static NexmarkConfiguration configuration(int events, int eventsPerSecond) {
    NexmarkConfiguration configuration = new NexmarkConfiguration();
    configuration.numEvents = events;
    configuration.numEventGenerators = (events - 1) / EVENTS_PER_GENERATOR + 1;
    configuration.firstEventRate = eventsPerSecond;
    configuration.nextEventRate = eventsPerSecond;
    // Likewise, query 3 must not forget a seller before the input ends.
    configuration.maxAuctionsWaitingTime += events / eventsPerSecond;
    return configuration;
  }

  /** Adds the queries, all reading one source, which is unbounded under {@code --streaming}. */
  static void build(
      Pipeline pipeline, NexmarkConfiguration configuration, List<Integer> queries, Path dir) {
    NexmarkUtils.setupPipeline(configuration.coderStrategy, pipeline);
    PCollection<Event> events =
        pipeline.apply(
            "Events",
            pipeline.getOptions().as(StreamingOptions.class).isStreaming()
                ? NexmarkUtils.streamEventsSource(configuration)
                : NexmarkUtils.batchEventsSource(configuration));
    for (int number : queries) {
      events.apply("Query " + number, new QueryAndWrite(number, configuration, dir));
    }
  }

  private static NexmarkQueryTransform<?> query(int number, NexmarkConfiguration configuration) {
    switch (number) {
      case 0:
        return new Query0();
      case 1:
        return new Query1(configuration);
      case 2:
        return new Query2(configuration);
      case 3:
        return new Query3(configuration);
      case 4:
        return new Query4(configuration);
      case 5:
        return new Query5(configuration);
      case 6:
        return new Query6(configuration);
      case 7:
        return new Query7(configuration);
      case 8:
        return new Query8(configuration);
      case 9:
        return new Query9(configuration);
      case 11:
        return new Query11(configuration);
      case 12:
        return new Query12(configuration);
      case 13:
        return new BoundedSideInputJoin(configuration);
      case 14:
        return new SessionSideInputJoin(configuration);
      // The names of these two classes are not their numbers.
      case 15:
        return new Query13(configuration);
      case 16:
        return new Query14(configuration);
      default:
        throw new IllegalArgumentException("There is no query " + number);
    }
  }

  private static final class QueryAndWrite extends PTransform<PCollection<Event>, PDone> {
    private final int number;
    private final transient NexmarkConfiguration configuration;
    private final transient Path dir;

    QueryAndWrite(int number, NexmarkConfiguration configuration, Path dir) {
      this.number = number;
      this.configuration = configuration;
      this.dir = dir;
    }

    @Override
    public PDone expand(PCollection<Event> events) {
      NexmarkQueryTransform<?> query = query(number, configuration);
      if (query.needsSideInput()) {
        query.setSideInput(NexmarkUtils.prepareSideInput(events.getPipeline(), configuration));
      }
      Results.write(events.apply(query), number, dir);
      return PDone.in(events.getPipeline());
    }
  }
}
