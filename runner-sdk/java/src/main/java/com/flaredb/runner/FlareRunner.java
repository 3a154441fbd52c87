package com.flaredb.runner;

import java.util.concurrent.CompletableFuture;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineRunner;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.util.construction.PipelineOptionsTranslation;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.Struct;

/**
 * Runs a pipeline on FlareDB: {@code --runner=FlareRunner [--jobEndpoint=HOST:PORT]}.
 *
 * <p>With no endpoint the job goes to the server that {@code flare up} started, or else to an
 * embedded one. Both need the {@code flare} binary, in {@code FLARE_BIN} or on the {@code PATH}.
 *
 * <p>Unless {@code --defaultEnvironmentType} says otherwise, the server starts the worker, with
 * this program's classpath, {@code java}, working directory and environment variables.
 */
public final class FlareRunner extends PipelineRunner<FlarePipelineResult> {
  private final FlarePipelineOptions options;

  private FlareRunner(FlarePipelineOptions options) {
    this.options = options;
  }

  /** Called by Beam to make the runner that {@code --runner} names. */
  public static FlareRunner fromOptions(PipelineOptions options) {
    return new FlareRunner(options.as(FlarePipelineOptions.class));
  }

  /**
   * Submits the pipeline and returns once the server has accepted it.
   *
   * @throws FlareException if the server cannot be reached or refuses the pipeline
   */
  @Override
  public FlarePipelineResult run(Pipeline pipeline) {
    // Each of these takes a cold JVM hundreds of milliseconds: reaching the server, hashing the
    // classpath and translating the pipeline. So they run side by side.
    CompletableFuture<JobServer> connecting = JobServer.connect(options);
    WorkerEnvironment environment = new WorkerEnvironment(options);
    try {
      RunnerApi.Pipeline proto = environment.translate(pipeline);
      String name = options.getJobName();
      Struct optionsProto = PipelineOptionsTranslation.toProto(options);
      JobServer server = Background.join(connecting);
      String jobId = server.submit(name, proto, optionsProto);
      return FlarePipelineResult.watch(jobId, server, environment);
    } catch (RuntimeException | Error e) {
      connecting.thenAccept(JobServer::close);
      environment.close();
      throw e;
    } finally {
      environment.deleteTemporaryFiles();
    }
  }
}
