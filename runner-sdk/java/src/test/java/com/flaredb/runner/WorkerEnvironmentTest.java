package com.flaredb.runner;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.transforms.Create;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The environments that the end-to-end tests cannot start. */
class WorkerEnvironmentTest {
  @Test
  void dockerGetsItsImageAndTheClasspath() throws IOException {
    RunnerApi.Environment environment =
        translate("--defaultEnvironmentType=DOCKER", "--defaultEnvironmentConfig=mine:1");
    assertEquals("beam:env:docker:v1", environment.getUrn());
    assertEquals(
        "mine:1", RunnerApi.DockerPayload.parseFrom(environment.getPayload()).getContainerImage());
    assertTrue(environment.getDependenciesList().toString().contains("beam-sdks-java-harness"));
  }

  @Test
  void processGetsItsCommandAndOnlyTheChosenFiles(@TempDir Path dir) throws IOException {
    RunnerApi.Environment environment =
        translate(
            "--defaultEnvironmentType=PROCESS",
            "--defaultEnvironmentConfig={\"command\": \"/opt/boot\"}",
            "--filesToStage=renamed.jar=" + Files.createFile(dir.resolve("a.jar")));
    assertEquals("beam:env:process:v1", environment.getUrn());
    assertEquals(
        "/opt/boot", RunnerApi.ProcessPayload.parseFrom(environment.getPayload()).getCommand());
    assertEquals(1, environment.getDependenciesCount());
    assertEquals(
        "renamed.jar",
        RunnerApi.ArtifactStagingToRolePayload.parseFrom(
                environment.getDependencies(0).getRolePayload())
            .getStagedName());
  }

  private static RunnerApi.Environment translate(String... args) {
    FlarePipelineOptions options =
        PipelineOptionsFactory.fromArgs(args).as(FlarePipelineOptions.class);
    options.setRunner(FlareRunner.class);
    Pipeline pipeline = Pipeline.create(options);
    pipeline.apply(Create.of(1));
    try (WorkerEnvironment environment = new WorkerEnvironment(options)) {
      RunnerApi.Components components = environment.translate(pipeline).getComponents();
      environment.deleteTemporaryFiles();
      assertEquals(1, components.getEnvironmentsCount());
      return components.getEnvironmentsMap().values().iterator().next();
    }
  }
}
