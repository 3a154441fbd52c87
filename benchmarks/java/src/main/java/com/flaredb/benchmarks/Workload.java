package com.flaredb.benchmarks;

import java.io.IOException;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;

/** A pipeline whose answer is known without Beam. */
public interface Workload {
  /** Prepares the input and adds the transforms. This is not timed. */
  void build(Pipeline pipeline) throws IOException;

  boolean isRight(PipelineResult result) throws IOException;
}
