package com.flaredb.conformance;

import org.apache.beam.sdk.testing.PAssert;
import org.apache.beam.sdk.testing.TestPipeline;
import org.apache.beam.sdk.transforms.Create;
import org.junit.Rule;
import org.junit.Test;

/** A test that must fail. It passes on a runner that returns before the job has ended. */
public final class Canary {
  @Rule public final TestPipeline pipeline = TestPipeline.create();

  @Test
  public void wrongAssertion() {
    PAssert.that(pipeline.apply(Create.of("a yellow canary"))).containsInAnyOrder("a crow");
    pipeline.run();
  }
}
