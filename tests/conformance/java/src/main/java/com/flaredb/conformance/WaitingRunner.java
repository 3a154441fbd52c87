package com.flaredb.conformance;

import org.apache.beam.runners.portability.PortableRunner;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.PipelineRunner;
import org.apache.beam.sdk.options.PipelineOptions;

/** Beam's portable runner, made to wait for the job and to throw unless it is done. */
public final class WaitingRunner extends PipelineRunner<PipelineResult> {
  private final PortableRunner runner;

  private WaitingRunner(PortableRunner runner) {
    this.runner = runner;
  }

  /** Called by Beam to make the runner that {@code --runner} names. */
  public static WaitingRunner fromOptions(PipelineOptions options) {
    return new WaitingRunner(PortableRunner.fromOptions(options));
  }

  @Override
  public PipelineResult run(Pipeline pipeline) {
    PipelineResult result = runner.run(pipeline);
    PipelineResult.State state = result.waitUntilFinish();
    if (state != PipelineResult.State.DONE) {
      throw new IllegalStateException("The job ended as " + state);
    }
    return result;
  }
}
