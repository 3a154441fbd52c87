package com.flaredb.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.beam.sdk.testing.TestPipeline;
import org.apache.beam.sdk.testing.UsesExternalService;
import org.apache.beam.sdk.testing.UsesSdkHarnessEnvironment;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.Result;

/** Lists or runs Beam's ValidatesRunner tests, by the protocol in tests/conformance/README.md. */
public final class Driver {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final boolean onFlare;
  private final String endpoint;

  private Driver(String runner, String endpoint) {
    this.onFlare = runner.equals("flare");
    this.endpoint = endpoint;
  }

  public static void main(String[] args) throws IOException, ClassNotFoundException {
    PrintStream answers = System.out;
    System.setOut(System.err);
    if (args[0].equals("list")) {
      Suite.names().forEach(answers::println);
    } else {
      Driver driver = new Driver(args[1], args[2]);
      BufferedReader names = new BufferedReader(new InputStreamReader(System.in, UTF_8));
      for (String name = names.readLine(); name != null; name = names.readLine()) {
        answers.println(JSON.writeValueAsString(driver.run(Suite.find(name))));
      }
    }
    // Tests leave threads behind.
    System.exit(0);
  }

  private Object run(Request test) throws IOException {
    if (Suite.isIn(test, UsesExternalService.class)) {
      return Map.of("skipped", "needs Beam's test expansion service, which is not published");
    }
    System.setProperty(
        TestPipeline.PROPERTY_BEAM_TEST_PIPELINE_OPTIONS, JSON.writeValueAsString(options(test)));
    Result result = new JUnitCore().run(test);
    if (!result.wasSuccessful()) {
      result.getFailures().forEach(failure -> failure.getException().printStackTrace());
      return Map.of("failed", summarize(result.getFailures().get(0).getException()));
    }
    boolean ran = result.getRunCount() > result.getAssumptionFailureCount();
    return ran ? "passed" : Map.of("skipped", "Beam ignores it");
  }

  private List<String> options(Request test) {
    List<String> options = new ArrayList<>();
    options.add("--runner=" + (onFlare ? "TestFlareRunner" : WaitingRunner.class.getName()));
    options.add("--jobEndpoint=" + endpoint);
    options.add("--tempRoot=" + Path.of("").toAbsolutePath());
    // LOOPBACK saves starting a JVM for each test. Prism's own workers would need Docker.
    if (!onFlare || !Suite.isIn(test, UsesSdkHarnessEnvironment.class)) {
      options.add("--defaultEnvironmentType=LOOPBACK");
    }
    return options;
  }

  /** The innermost cause, without the stack frames that its message may quote. */
  private static String summarize(Throwable failure) {
    return failure.getCause() == null
        ? failure.toString().replaceAll("\n\t(at |\\.\\.\\. ).*", "")
        : summarize(failure.getCause());
  }
}
