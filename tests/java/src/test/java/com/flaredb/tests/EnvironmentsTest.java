package com.flaredb.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.beam.sdk.values.TypeDescriptors.booleans;

import java.io.BufferedOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.beam.fn.harness.ExternalWorkerService;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.fn.server.GrpcFnServer;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.options.SdkHarnessOptions;
import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.SerializableFunction;
import org.apache.beam.sdk.transforms.resourcehints.ResourceHints;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The ways in which a job gets its worker. */
class EnvironmentsTest {
  private static final String ONLY_IN_UBER_JAR = "only-in-the-uber-jar.txt";

  @Test
  void loopbackRunsInThisProgram() {
    Pipeline pipeline = Server.shared().pipeline("--defaultEnvironmentType=LOOPBACK");
    assertInThisProgram(pipeline, true);
    Jobs.succeed(pipeline);
  }

  @Test
  void externalRunsInTheGivenPool() throws Exception {
    SdkHarnessOptions poolOptions = PipelineOptionsFactory.as(SdkHarnessOptions.class);
    poolOptions.setEnableLogViaFnApi(false);
    GrpcFnServer<ExternalWorkerService> pool = new ExternalWorkerService(poolOptions).start();
    try {
      Pipeline pipeline =
          Server.shared()
              .pipeline(
                  "--defaultEnvironmentType=EXTERNAL",
                  "--defaultEnvironmentConfig=" + pool.getApiServiceDescriptor().getUrl());
      assertInThisProgram(pipeline, true);
      Jobs.succeed(pipeline);
    } finally {
      pool.getServer().shutdownNow();
    }
  }

  @Test
  void stockPortableRunnerNeedsNoDocker() {
    Pipeline pipeline = Server.shared().pipeline("--runner=PortableRunner");
    assertInThisProgram(pipeline, false);
    Jobs.succeed(pipeline);
  }

  @Test
  void resourceHintsKeepTheClasspath() {
    Pipeline pipeline = Server.shared().pipeline();
    MapElements<Integer, Boolean> hinted = MapElements.into(booleans()).via((Integer n) -> n == 1);
    hinted.setResourceHints(ResourceHints.create().withMinRam("300MB"));
    PAssert.that(pipeline.apply(Create.of(1)).apply(hinted)).containsInAnyOrder(true);
    Jobs.succeed(pipeline);
  }

  @Test
  void uberJarReplacesTheClasspath(@TempDir Path dir) throws IOException {
    Path jar = dir.resolve("uber.jar");
    writeUberJar(jar);
    Pipeline pipeline = Server.shared().pipeline("--uberJar=" + jar);
    assertInWorker(pipeline, true, n -> ClassLoader.getSystemResource(ONLY_IN_UBER_JAR) != null);
    Jobs.succeed(pipeline);
  }

  private static void assertInThisProgram(Pipeline pipeline, boolean expected) {
    long pid = ProcessHandle.current().pid();
    assertInWorker(pipeline, expected, n -> ProcessHandle.current().pid() == pid);
  }

  private static void assertInWorker(
      Pipeline pipeline, boolean expected, SerializableFunction<Integer, Boolean> probe) {
    PAssert.that(pipeline.apply(Create.of(0)).apply(MapElements.into(booleans()).via(probe)))
        .containsInAnyOrder(expected);
  }

  /** Does a shading plugin's work: the first copy of a file wins, but service lists are joined. */
  private static void writeUberJar(Path jar) throws IOException {
    Map<String, String> texts = new HashMap<>(Map.of(ONLY_IN_UBER_JAR, ""));
    Set<String> written = new HashSet<>();
    try (ZipOutputStream zip =
        new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(jar)))) {
      zip.setLevel(Deflater.BEST_SPEED);
      for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
        Path path = Path.of(entry);
        try (FileSystem archive =
            Files.isRegularFile(path)
                ? FileSystems.newFileSystem(path, (ClassLoader) null)
                : null) {
          Path root = archive == null ? path : archive.getPath("/");
          for (Path file : filesUnder(root)) {
            String name = root.relativize(file).toString();
            if (name.startsWith("META-INF/services/")) {
              texts.merge(name, Files.readString(file) + "\n", String::concat);
            } else if (!name.startsWith("META-INF/") && written.add(name)) {
              zip.putNextEntry(new ZipEntry(name));
              Files.copy(file, zip);
            }
          }
        }
      }
      for (Map.Entry<String, String> text : texts.entrySet()) {
        zip.putNextEntry(new ZipEntry(text.getKey()));
        zip.write(text.getValue().getBytes(UTF_8));
      }
    }
  }

  private static List<Path> filesUnder(Path root) throws IOException {
    if (!Files.exists(root)) {
      return List.of();
    }
    try (Stream<Path> paths = Files.walk(root)) {
      return paths.filter(Files::isRegularFile).collect(Collectors.toList());
    }
  }
}
