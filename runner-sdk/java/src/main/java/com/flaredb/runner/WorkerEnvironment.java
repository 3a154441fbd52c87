package com.flaredb.runner;

import static java.util.stream.Collectors.toList;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.beam.fn.harness.ExternalWorkerService;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.model.pipeline.v1.RunnerApi.ArtifactInformation;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.fn.server.GrpcFnServer;
import org.apache.beam.sdk.fn.server.ServerFactory;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PortablePipelineOptions;
import org.apache.beam.sdk.options.SdkHarnessOptions;
import org.apache.beam.sdk.util.common.ReflectHelpers;
import org.apache.beam.sdk.util.construction.Environments;
import org.apache.beam.sdk.util.construction.PipelineOptionsTranslation;
import org.apache.beam.sdk.util.construction.PipelineTranslation;
import org.apache.beam.sdk.util.construction.SdkComponents;

/** Where a job's Java code runs: in this program (LOOPBACK), or in a worker given staged files. */
final class WorkerEnvironment implements AutoCloseable {
  /** Stands for the staged files during translation, while they are still being hashed. */
  private static final String PENDING_FILES_URN = "flaredb:artifact:type:pending:v1";

  private final PortablePipelineOptions options;
  private final CompletableFuture<List<StagedFile>> files;
  private GrpcFnServer<ExternalWorkerService> loopbackPool;

  WorkerEnvironment(FlarePipelineOptions flareOptions) {
    options = flareOptions.as(PortablePipelineOptions.class);
    ClassLoader loader = ReflectHelpers.findClassLoader();
    files =
        isLoopback()
            ? CompletableFuture.completedFuture(List.of())
            : Background.start("classpath", () -> readFiles(flareOptions.getUberJar(), loader));
  }

  boolean isLoopback() {
    return "LOOPBACK".equals(options.getDefaultEnvironmentType());
  }

  /** The pipeline's proto, with this as its default environment. */
  RunnerApi.Pipeline translate(Pipeline pipeline) {
    List<ArtifactInformation> pending =
        List.of(ArtifactInformation.newBuilder().setTypeUrn(PENDING_FILES_URN).build());
    RunnerApi.Environment.Builder environment =
        Environments.createOrGetDefaultEnvironment(options).toBuilder()
            .clearDependencies()
            .addAllDependencies(pending);
    if (isLoopback()) {
      loopbackPool = startLoopbackPool();
      environment.setPayload(
          RunnerApi.ExternalPayload.newBuilder()
              .setEndpoint(loopbackPool.getApiServiceDescriptor())
              .build()
              .toByteString());
    }
    RunnerApi.Pipeline translated =
        PipelineTranslation.toProto(pipeline, SdkComponents.create(options, environment.build()));

    List<ArtifactInformation> staged =
        Background.join(files).stream().map(StagedFile::toProto).distinct().collect(toList());
    RunnerApi.Components.Builder components = translated.getComponents().toBuilder();
    // Resource hints make copies of the default environment, and other SDKs bring their own.
    translated
        .getComponents()
        .getEnvironmentsMap()
        .forEach(
            (id, each) -> {
              if (each.getDependenciesList().equals(pending)) {
                components.putEnvironments(
                    id, each.toBuilder().clearDependencies().addAllDependencies(staged).build());
              }
            });
    return translated.toBuilder().setComponents(components).build();
  }

  /** To be called once the server has the files. */
  void deleteTemporaryFiles() {
    files
        .exceptionally(reportedByTranslate -> List.of())
        .join()
        .forEach(StagedFile::deleteIfTemporary);
  }

  /** To be called once the job has ended. */
  @Override
  public void close() {
    if (loopbackPool != null) {
      loopbackPool.getServer().shutdownNow();
    }
  }

  private List<StagedFile> readFiles(String uberJar, ClassLoader loader) {
    List<StagedFile> chosen = new ArrayList<>();
    if (uberJar != null && !uberJar.isEmpty()) {
      chosen.add(new StagedFile(Path.of(uberJar), null));
    }
    if (options.getFilesToStage() != null) {
      for (String entry : options.getFilesToStage()) {
        // Beam's form is PATH or NAME=PATH.
        int equals = entry.indexOf('=');
        String name = equals < 0 ? null : entry.substring(0, equals);
        chosen.add(new StagedFile(Path.of(entry.substring(equals + 1)), name));
      }
    }
    if (chosen.isEmpty()) {
      Classpath.of(loader, options).forEach(entry -> chosen.add(new StagedFile(entry, null)));
    }
    try {
      Background.forEach("hash", chosen, StagedFile::read);
    } catch (RuntimeException e) {
      chosen.forEach(StagedFile::deleteIfTemporary);
      throw e;
    }
    return chosen;
  }

  private GrpcFnServer<ExternalWorkerService> startLoopbackPool() {
    PipelineOptions workerOptions =
        PipelineOptionsTranslation.fromProto(PipelineOptionsTranslation.toProto(options));
    // The worker would take over this program's logging, and send the job's messages back to the
    // server that they came from.
    workerOptions.as(SdkHarnessOptions.class).setEnableLogViaFnApi(false);
    try {
      return GrpcFnServer.allocatePortAndCreateFor(
          new ExternalWorkerService(workerOptions), ServerFactory.createDefault());
    } catch (IOException e) {
      throw new FlareException("Cannot start the LOOPBACK worker pool: " + e.getMessage(), e);
    }
  }
}
