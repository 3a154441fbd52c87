package com.flaredb.tests;

import static com.flaredb.tests.Jobs.assertContains;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.flaredb.examples.WordCount;
import java.io.File;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Whole programs, each in its own JVM and directory, that name no server. */
class EmbeddedServerTest {
  @TempDir Path dir;
  private Process program;

  /** Returns from {@code main} while its job waits for the file {@code gate}. */
  public static final class DoesNotWait {
    private DoesNotWait() {}

    public static void main(String[] args) {
      Pipeline pipeline = Pipeline.create(PipelineOptionsFactory.fromArgs(args).create());
      Jobs.block(pipeline, new File("started"), new File("gate")).run();
    }
  }

  @AfterEach
  void stopEverything() throws Exception {
    program.destroyForcibly().waitFor();
    // The server must have left its data directory before that is deleted.
    Jobs.await(() -> command(Server.binary(), "status").start().waitFor() != 0);
  }

  @Test
  void wordCountAgreesWithACountMadeWithoutBeam() throws Exception {
    // Each spelling, and the word that it counts as.
    String[][] spellings = {
      {"The", "the"}, {"the,", "the"}, {"DON'T", "don't"}, {"'quoted'", "quoted"},
      {"Über", "über"}, {"слово", "слово"}, {"42nd", "nd"}, {"rock'n'roll!", "rock'n'roll"}
    };
    Map<String, Integer> counts = new TreeMap<>();
    Random random = new Random(1);
    for (String name : List.of("part-1.txt", "part-2.txt", "b.md", "c.md")) {
      StringBuilder text = new StringBuilder();
      for (int i = 0; i < 5000; i++) {
        String[] spelling = spellings[random.nextInt(spellings.length)];
        text.append(spelling[0]).append(random.nextInt(8) == 0 ? "\n" : " ");
        counts.merge(spelling[1], 1, Integer::sum);
      }
      Files.writeString(dir.resolve(name), text);
    }

    start(WordCount.class, "--input=part-*.txt,b.md", "--input=c.md", "--output=counts");
    assertExitsNormally();

    List<String> lines = new ArrayList<>();
    try (DirectoryStream<Path> shards = Files.newDirectoryStream(dir, "counts*")) {
      for (Path shard : shards) {
        lines.addAll(Files.readAllLines(shard));
      }
    }
    lines.sort(null);
    assertEquals(
        counts.entrySet().stream().map(e -> e.getKey() + ": " + e.getValue()).collect(toList()),
        lines);
  }

  @Test
  void programThatDoesNotWaitKeepsItsJobAndSeesItsLog() throws Exception {
    startBlockedJob();
    Jobs.await(() -> output().contains("Waiting for gate"));
    Files.createFile(dir.resolve("gate"));
    assertExitsNormally();
    assertEquals("DONE", jobState());
  }

  @Test
  void signalCancelsTheJob() throws Exception {
    startBlockedJob();
    // The JVM treats this signal like Ctrl-C's, which a test run in the background would ignore.
    program.destroy();
    assertNotEquals(0, program.waitFor());
    assertContains(output(), "Cancelling job");
    Jobs.await(() -> jobState().equals("CANCELLED"));
  }

  @Test
  void missingBinaryIsExplained() throws Exception {
    ProcessBuilder builder = java(DoesNotWait.class);
    builder.environment().put("FLARE_BIN", dir.resolve("nowhere").toString());
    program = builder.start();
    assertEquals(1, program.waitFor());
    assertContains(output(), "nowhere", "FLARE_BIN", "--jobEndpoint");
  }

  private void startBlockedJob() throws Exception {
    start(DoesNotWait.class);
    Jobs.await(() -> Files.exists(dir.resolve("started")) || !program.isAlive());
    assertTrue(program.isAlive(), output());
  }

  private void start(Class<?> main, String... args) throws IOException {
    ProcessBuilder builder = java(main);
    builder.command().addAll(List.of(args));
    program = builder.start();
  }

  private ProcessBuilder java(Class<?> main) {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String classpath = System.getProperty("java.class.path");
    return command(
            java,
            "-XX:TieredStopAtLevel=1",
            "-cp",
            classpath,
            main.getName(),
            "--runner=FlareRunner")
        .redirectErrorStream(true)
        .redirectOutput(dir.resolve("output.log").toFile());
  }

  private ProcessBuilder command(String... command) {
    ProcessBuilder builder = new ProcessBuilder(command).directory(dir.toFile());
    builder.environment().put("FLARE_DATA_DIR", dir.resolve("data").toString());
    return builder;
  }

  private void assertExitsNormally() throws Exception {
    int status = program.waitFor();
    assertEquals(0, status, output());
  }

  private String output() throws IOException {
    return Files.readString(dir.resolve("output.log"));
  }

  private String jobState() throws Exception {
    Process jobs = command(Server.binary(), "jobs", "--json").start();
    String json = new String(jobs.getInputStream().readAllBytes(), UTF_8);
    assertEquals(0, jobs.waitFor(), new String(jobs.getErrorStream().readAllBytes(), UTF_8));
    return new ObjectMapper().readTree(json).get(0).get("state").asText();
  }
}
