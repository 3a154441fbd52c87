package com.flaredb.benchmarks;

import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import org.apache.beam.sdk.transforms.DoFn;

/**
 * Writes each bundle's lines to a local file. Unlike TextIO it takes unbounded input in any
 * windowing and adds no grouping of its own. A bundle that is retried shows as a wrong answer.
 */
public final class LineFiles extends DoFn<String, Void> {
  private final String prefix;
  private transient List<String> bundle;

  public LineFiles(Path prefix) {
    this.prefix = prefix.toString();
  }

  /** The lines of every file whose name is the prefix, a dash and more. */
  public static List<String> read(Path prefix) throws IOException {
    List<String> lines = new ArrayList<>();
    try (DirectoryStream<Path> files =
        Files.newDirectoryStream(prefix.getParent(), prefix.getFileName() + "-*")) {
      for (Path file : files) {
        lines.addAll(Files.readAllLines(file));
      }
    }
    return lines;
  }

  @StartBundle
  public void start() {
    bundle = new ArrayList<>();
  }

  @ProcessElement
  public void process(@Element String line) {
    bundle.add(line);
  }

  @FinishBundle
  public void finish() throws IOException {
    if (!bundle.isEmpty()) {
      Files.write(Path.of(prefix + "-" + UUID.randomUUID()), bundle);
    }
  }
}
