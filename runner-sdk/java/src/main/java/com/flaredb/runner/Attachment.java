package com.flaredb.runner;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;

/**
 * A {@code flare attach} process, which finds this user's server or starts an embedded one. It
 * holds our lease on an embedded server until its input closes, as it does however this JVM ends.
 */
final class Attachment implements AutoCloseable {
  private final Process process;
  private String lease;

  private Attachment(Process process) {
    this.process = process;
  }

  static Attachment start() {
    String configured = System.getenv("FLARE_BIN");
    String binary = configured == null || configured.isEmpty() ? "flare" : configured;
    try {
      return new Attachment(new ProcessBuilder(binary, "attach").start());
    } catch (IOException e) {
      throw new FlareException(
          e.getMessage()
              + ". Put the flare binary on the PATH or in FLARE_BIN, or pass --jobEndpoint.",
          e);
    }
  }

  /** Waits until the server is ready, and returns its address. */
  String awaitEndpoint() {
    try {
      String line =
          new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8)).readLine();
      if (line == null) {
        String error = new String(process.getErrorStream().readAllBytes(), UTF_8).strip();
        throw new FlareException("Cannot start a FlareDB server: " + error);
      }
      JsonNode answer = new ObjectMapper().readTree(line);
      lease = answer.path("lease").textValue();
      return answer.path("endpoint").asText();
    } catch (IOException e) {
      throw new FlareException("Cannot read the answer of `flare attach`: " + e.getMessage(), e);
    }
  }

  /** Null unless the server is embedded. */
  String lease() {
    return lease;
  }

  @Override
  public void close() {
    process.destroy();
  }
}
