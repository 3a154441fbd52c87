package com.flaredb.runner;

import org.apache.beam.sdk.options.Description;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PortablePipelineOptions;

/**
 * The options of {@link FlareRunner}, which also honours those of {@link PortablePipelineOptions}.
 * It does not extend them because they make the endpoint mandatory.
 */
public interface FlarePipelineOptions extends PipelineOptions {
  @Description(
      "HOST:PORT of a FlareDB server. By default the job goes to the server that `flare up`"
          + " started, or else to an embedded one.")
  String getJobEndpoint();

  void setJobEndpoint(String endpoint);

  @Description(
      "A jar with the pipeline and all its dependencies, flaredb-runner included. Workers run from"
          + " it instead of this program's classpath.")
  String getUberJar();

  void setUberJar(String path);
}
