package com.flaredb.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.stream.Stream;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.options.PipelineOptionsFactory;

/** A {@code flare serve} on a free port and a temporary data directory. */
final class Server implements AutoCloseable {
  private static Server shared;

  private final Path dataDir;
  private final Process process;
  private final String endpoint;

  Server() {
    try {
      dataDir = Files.createTempDirectory("flaredb-java-tests-");
      Path log = dataDir.resolve("stderr.txt");
      process =
          new ProcessBuilder(binary(), "serve", "--job-port", "0", "--data-dir", dataDir + "/data")
              .redirectError(log.toFile())
              .start();
      String ready =
          new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8)).readLine();
      requireNonNull(ready, "flare serve did not start: " + Files.readString(log));
      endpoint = ready.substring(ready.lastIndexOf(' ') + 1);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The server of every test that does it no harm. */
  static synchronized Server shared() {
    if (shared == null) {
      shared = new Server();
      Runtime.getRuntime().addShutdownHook(new Thread(shared::close));
    }
    return shared;
  }

  static String binary() {
    return requireNonNull(System.getenv("FLARE_BIN"), "Set FLARE_BIN to the flare binary");
  }

  /** An empty pipeline for this server, on FlareRunner unless {@code args} name another runner. */
  Pipeline pipeline(String... args) {
    Stream<String> runner =
        Stream.of(args).anyMatch(arg -> arg.startsWith("--runner="))
            ? Stream.empty()
            : Stream.of("--runner=FlareRunner");
    String[] all =
        Stream.of(Stream.of(args), runner, Stream.of("--jobEndpoint=" + endpoint))
            .flatMap(each -> each)
            .toArray(String[]::new);
    return Pipeline.create(PipelineOptionsFactory.fromArgs(all).create());
  }

  void kill() {
    process.destroyForcibly().onExit().join();
  }

  @Override
  public void close() {
    // Unlike Process.destroy, this leaves the server's output open while it stops.
    process.toHandle().destroy();
    process.onExit().join();
    try (Stream<Path> files = Files.walk(dataDir)) {
      files.sorted(Comparator.reverseOrder()).map(Path::toFile).forEach(File::delete);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
