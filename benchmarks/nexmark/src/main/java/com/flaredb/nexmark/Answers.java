package com.flaredb.nexmark;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.nexmark.NexmarkConfiguration;
import org.apache.beam.sdk.options.Description;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.StreamingOptions;
import org.apache.beam.sdk.options.Validation.Required;

/**
 * Runs queries as one job on any runner, and leaves each one's {@link Results} in {@code
 * NUMBER.txt}, to be compared with another runner's. An empty {@code NUMBER.wrong} marks those that
 * {@link WithoutBeam} disagrees with.
 */
public final class Answers {
  /** Slow, so that even a few events fill several windows and sessions. */
  private static final int EVENTS_PER_SECOND = 250;

  private Answers() {}

  /** The program's own command-line options. */
  public interface Options extends StreamingOptions {
    @Description("The numbers of the queries.")
    @Required
    List<Integer> getQueries();

    void setQueries(List<Integer> queries);

    @Description("How many events to generate.")
    @Required
    Integer getEvents();

    void setEvents(Integer events);

    @Description("An empty directory for the output.")
    @Required
    String getDir();

    void setDir(String dir);
  }

  public static void main(String[] args) throws IOException {
    Options options = PipelineOptionsFactory.fromArgs(args).withValidation().as(Options.class);
    NexmarkConfiguration configuration =
        Nexmark.configuration(options.getEvents(), EVENTS_PER_SECOND);
    if (options.isStreaming()) {
      // Generators that wait their turn would hold the watermark at the start until the end.
      configuration.numEventGenerators = 1;
    }
    Path dir = Path.of(options.getDir()).toAbsolutePath();
    Pipeline pipeline = Pipeline.create(options);
    Nexmark.build(pipeline, configuration, options.getQueries(), dir);
    PipelineResult.State state = pipeline.run().waitUntilFinish();
    if (state != PipelineResult.State.DONE) {
      throw new IllegalStateException("The job ended as " + state);
    }

    WithoutBeam withoutBeam = new WithoutBeam(configuration);
    for (int query : options.getQueries()) {
      List<String> lines = Results.read(query, dir);
      Files.write(dir.resolve(query + ".txt"), lines);
      if (!withoutBeam.agreesWith(query, lines)) {
        Files.createFile(dir.resolve(query + ".wrong"));
      }
    }
  }
}
