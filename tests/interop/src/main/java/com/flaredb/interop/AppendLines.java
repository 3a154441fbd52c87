package com.flaredb.interop;

import static java.nio.file.StandardOpenOption.APPEND;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.beam.sdk.transforms.DoFn;

/** Adds each element to a file that the test is reading. */
final class AppendLines extends DoFn<String, Void> {
  private final String file;

  AppendLines(String file) {
    this.file = file;
  }

  @ProcessElement
  public void process(@Element String line) throws IOException {
    Files.writeString(Path.of(file), line + "\n", APPEND);
  }
}
