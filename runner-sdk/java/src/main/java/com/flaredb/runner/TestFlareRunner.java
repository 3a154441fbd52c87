package com.flaredb.runner;

import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.PipelineRunner;
import org.apache.beam.sdk.metrics.MetricsEnvironment;
import org.apache.beam.sdk.options.PipelineOptions;

/**
 * The runner for tests that use {@code TestPipeline}: {@code --runner=TestFlareRunner}.
 *
 * <p>{@link FlareRunner} returns once the job is submitted, so a test that only calls {@code run()}
 * would pass whatever the job does. This one waits for the job and throws unless it is done. The
 * test also fails if one of its {@code PAssert}s never ran.
 */
public final class TestFlareRunner extends PipelineRunner<FlarePipelineResult> {
  private final FlareRunner runner;

  private TestFlareRunner(FlareRunner runner) {
    this.runner = runner;
  }

  /** Called by Beam to make the runner that {@code --runner} names. */
  public static TestFlareRunner fromOptions(PipelineOptions options) {
    return new TestFlareRunner(FlareRunner.fromOptions(options));
  }

  @Override
  public FlarePipelineResult run(Pipeline pipeline) {
    // TestPipeline counts the assertions that succeeded only on a runner that has said this.
    MetricsEnvironment.setMetricsSupported(true);
    FlarePipelineResult result = runner.run(pipeline);
    PipelineResult.State state = result.waitUntilFinish();
    if (state != PipelineResult.State.DONE) {
      throw new FlareException("Job " + result.getJobId() + " ended as " + state);
    }
    return result;
  }
}
