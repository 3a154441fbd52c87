package com.flaredb.runner;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.file.Path;
import java.util.Iterator;
import java.util.concurrent.CompletableFuture;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.apache.beam.model.jobmanagement.v1.JobApi;
import org.apache.beam.model.jobmanagement.v1.JobServiceGrpc;
import org.apache.beam.model.jobmanagement.v1.JobServiceGrpc.JobServiceBlockingStub;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.sdk.options.PortablePipelineOptions;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.Struct;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.Value;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.ManagedChannel;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.Status;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.StatusRuntimeException;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.netty.NettyChannelBuilder;

/** One job's connection to a FlareDB server. Every failed call is a {@link FlareException}. */
final class JobServer implements AutoCloseable {
  private static final String CLIENT_OPTION = "beam:option:flare_client:v1";

  private final String endpoint;
  private final Attachment attachment;
  private final int timeoutSeconds;
  private final ManagedChannel channel;

  private JobServer(String endpoint, Attachment attachment, int timeoutSeconds) {
    this.endpoint = endpoint;
    this.attachment = attachment;
    this.timeoutSeconds = timeoutSeconds;
    channel =
        NettyChannelBuilder.forTarget("dns:///" + endpoint)
            .usePlaintext()
            .directExecutor()
            .disableRetry()
            .maxInboundMessageSize(Integer.MAX_VALUE)
            // Notices a host that vanished without closing the connection.
            .keepAliveTime(60, SECONDS)
            .keepAliveTimeout(60, SECONDS)
            .build();
    channel.getState(/* requestConnection= */ true);
  }

  /** Starts connecting to {@code --jobEndpoint}, or to the server that {@code flare} offers. */
  static CompletableFuture<JobServer> connect(FlarePipelineOptions options) {
    String endpoint = options.getJobEndpoint();
    boolean named = endpoint != null && !endpoint.isEmpty();
    if (named && !endpoint.matches("[^/\\s]+:\\d{1,5}")) {
      throw new FlareException("--jobEndpoint must be HOST:PORT, not " + endpoint);
    }
    Attachment attachment = named ? null : Attachment.start();
    int timeout = options.as(PortablePipelineOptions.class).getJobServerTimeout();
    return Background.start(
        "connect",
        () -> {
          if (named) {
            return new JobServer(endpoint, null, timeout);
          }
          try {
            return new JobServer(attachment.awaitEndpoint(), attachment, timeout);
          } catch (RuntimeException e) {
            attachment.close();
            throw e;
          }
        });
  }

  /** Whether the server cancels the job once this connection is closed. */
  boolean isEmbedded() {
    return lease() != null;
  }

  /** Returns the job's id. */
  String submit(String name, RunnerApi.Pipeline pipeline, Struct options) {
    Value client = Value.newBuilder().setStringValue(describeClient()).build();
    JobApi.PrepareJobRequest request =
        JobApi.PrepareJobRequest.newBuilder()
            .setJobName(name)
            .setPipeline(pipeline)
            .setPipelineOptions(options.toBuilder().putFields(CLIENT_OPTION, client))
            .build();
    return call(
        "refused the pipeline",
        () -> {
          JobApi.PrepareJobResponse prepared = unary().prepare(request);
          // FlareDB stages on its job port, and the address we reached it by is known to work.
          ArtifactUpload.offer(channel, prepared.getStagingSessionToken(), pipeline);
          return unary()
              .run(
                  JobApi.RunJobRequest.newBuilder()
                      .setPreparationId(prepared.getPreparationId())
                      .build())
              .getJobId();
        });
  }

  /** Hands over the job's messages and states, until the listener answers that it has ended. */
  void follow(String jobId, Predicate<JobApi.JobMessagesResponse> hasEnded) {
    Status lost = Status.UNAVAILABLE.withDescription("it closed the job's message stream");
    try {
      Iterator<JobApi.JobMessagesResponse> stream =
          JobServiceGrpc.newBlockingStub(channel)
              .getMessageStream(JobApi.JobMessagesRequest.newBuilder().setJobId(jobId).build());
      while (stream.hasNext()) {
        if (hasEnded.test(stream.next())) {
          return;
        }
      }
    } catch (StatusRuntimeException e) {
      lost = e.getStatus();
    }
    throw failure("went away before job " + jobId + " had ended", lost);
  }

  void cancel(String jobId) {
    JobApi.CancelJobRequest request = JobApi.CancelJobRequest.newBuilder().setJobId(jobId).build();
    call("did not cancel job " + jobId, () -> unary().cancel(request));
  }

  void drain(String jobId) {
    JobApi.DrainJobRequest request = JobApi.DrainJobRequest.newBuilder().setJobId(jobId).build();
    call("did not drain job " + jobId, () -> unary().drain(request));
  }

  JobApi.MetricResults metrics(String jobId) {
    JobApi.GetJobMetricsRequest request =
        JobApi.GetJobMetricsRequest.newBuilder().setJobId(jobId).build();
    return call("has no metrics of job " + jobId, () -> unary().getJobMetrics(request))
        .getMetrics();
  }

  @Override
  public void close() {
    channel.shutdownNow();
    if (attachment != null) {
      attachment.close();
    }
  }

  private String lease() {
    return attachment == null ? null : attachment.lease();
  }

  /** What the server needs to start workers as if they were this program's children. */
  private String describeClient() {
    ObjectNode client = JsonNodeFactory.instance.objectNode();
    client.put("working_dir", Path.of("").toAbsolutePath().toString());
    System.getenv().forEach(client.putObject("environment")::put);
    client.put("java", Path.of(System.getProperty("java.home"), "bin", "java").toString());
    client.putNull("python");
    client.put("lease", lease());
    return client.toString();
  }

  private JobServiceBlockingStub unary() {
    return JobServiceGrpc.newBlockingStub(channel).withDeadlineAfter(timeoutSeconds, SECONDS);
  }

  private <T> T call(String refusal, Supplier<T> call) {
    try {
      return call.get();
    } catch (StatusRuntimeException e) {
      Status status = e.getStatus();
      String what = refusal;
      if (status.getCode() == Status.Code.UNAVAILABLE) {
        what = "cannot be reached";
      } else if (status.getCode() == Status.Code.DEADLINE_EXCEEDED) {
        what = "did not answer within --jobServerTimeout";
      }
      throw failure(what, status);
    }
  }

  private FlareException failure(String what, Status status) {
    String why =
        status.getCause() == null ? status.getDescription() : status.getCause().getMessage();
    return new FlareException(
        String.format(
            "The FlareDB server at %s %s: %s",
            endpoint, what, why == null ? status.getCode() : why));
  }
}
