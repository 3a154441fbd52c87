package com.flaredb.runner;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.transforms.Impulse;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What goes wrong before there is a server. The rest is tested against one, in tests/java. */
class FlareRunnerTest {
  /** Holds a port on which nothing listens. */
  private final Socket deaf = new Socket();

  private String endpoint;

  @BeforeEach
  void bind() throws IOException {
    deaf.bind(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0));
    endpoint = "127.0.0.1:" + deaf.getLocalPort();
  }

  @AfterEach
  void close() throws IOException {
    deaf.close();
  }

  @Test
  void endpointIsOptional() {
    assertEquals(
        FlareRunner.class,
        PipelineOptionsFactory.fromArgs("--runner=FlareRunner")
            .withValidation()
            .as(FlarePipelineOptions.class)
            .getRunner());
  }

  @Test
  void unreachableServerIsNamed() {
    String error = failure("--jobEndpoint=" + endpoint);
    assertTrue(error.startsWith("The FlareDB server at " + endpoint + " cannot be reached"), error);
  }

  @Test
  void malformedEndpointIsNamed() {
    assertEquals(
        "--jobEndpoint must be HOST:PORT, not http://" + endpoint,
        failure("--jobEndpoint=http://" + endpoint));
  }

  @Test
  void missingUberJarIsNamed() {
    assertEquals(
        "Cannot stage /no/such.jar: there is no such file",
        failure("--jobEndpoint=" + endpoint, "--uberJar=/no/such.jar"));
  }

  private static String failure(String... args) {
    FlarePipelineOptions options =
        PipelineOptionsFactory.fromArgs(args).as(FlarePipelineOptions.class);
    options.setRunner(FlareRunner.class);
    Pipeline pipeline = Pipeline.create(options);
    pipeline.apply(Impulse.create());
    return assertThrows(FlareException.class, pipeline::run).getMessage();
  }
}
