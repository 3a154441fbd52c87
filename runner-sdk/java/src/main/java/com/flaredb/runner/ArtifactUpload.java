package com.flaredb.runner;

import static java.util.stream.Collectors.toSet;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Set;
import org.apache.beam.model.jobmanagement.v1.ArtifactApi.ArtifactRequestWrapper;
import org.apache.beam.model.jobmanagement.v1.ArtifactApi.ArtifactResponseWrapper;
import org.apache.beam.model.jobmanagement.v1.ArtifactApi.GetArtifactResponse;
import org.apache.beam.model.jobmanagement.v1.ArtifactApi.ResolveArtifactsResponse;
import org.apache.beam.model.jobmanagement.v1.ArtifactStagingServiceGrpc;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.model.pipeline.v1.RunnerApi.ArtifactInformation;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.ByteString;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.UnsafeByteOperations;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.Channel;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.Status;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.stub.ClientCallStreamObserver;
import org.apache.beam.vendor.grpc.v1p69p0.io.grpc.stub.ClientResponseObserver;

/**
 * Answers the server's requests for the artifacts that are not in its cache. gRPC's thread only
 * signals; the submitting thread reads the files, as fast as the server takes them.
 */
final class ArtifactUpload
    implements ClientResponseObserver<ArtifactResponseWrapper, ArtifactRequestWrapper> {
  static final String FILE_URN = "beam:artifact:type:file:v1";
  private static final int CHUNK_BYTES = 1 << 20;

  private final Set<ByteString> offeredFiles;
  private ClientCallStreamObserver<ArtifactResponseWrapper> responses;
  private ArtifactRequestWrapper request;
  private Status end;

  private ArtifactUpload(RunnerApi.Pipeline pipeline) {
    offeredFiles =
        pipeline.getComponents().getEnvironmentsMap().values().stream()
            .flatMap(environment -> environment.getDependenciesList().stream())
            .filter(artifact -> artifact.getTypeUrn().equals(FILE_URN))
            .map(ArtifactInformation::getTypePayload)
            .collect(toSet());
  }

  /** Returns once the server has everything that the pipeline's environments depend on. */
  static void offer(Channel channel, String token, RunnerApi.Pipeline pipeline) {
    ArtifactUpload upload = new ArtifactUpload(pipeline);
    ArtifactStagingServiceGrpc.newStub(channel).reverseArtifactRetrievalService(upload);
    try {
      upload.serve(token);
    } catch (IOException e) {
      throw new FlareException("Cannot stage a file: " + e, e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new FlareException("Interrupted while staging files", e);
    }
  }

  private void serve(String token) throws IOException, InterruptedException {
    send(ArtifactResponseWrapper.newBuilder().setStagingToken(token));
    for (ArtifactRequestWrapper next = nextRequest(); next != null; next = nextRequest()) {
      if (next.hasResolveArtifact()) {
        send(
            ArtifactResponseWrapper.newBuilder()
                .setResolveArtifactResponse(
                    ResolveArtifactsResponse.newBuilder()
                        .addAllReplacements(next.getResolveArtifact().getArtifactsList())));
      } else {
        sendFile(next.getGetArtifact().getArtifact());
      }
      responses.request(1);
    }
    responses.onCompleted();
  }

  private void sendFile(ArtifactInformation artifact) throws IOException, InterruptedException {
    if (!offeredFiles.contains(artifact.getTypePayload())) {
      throw new FlareException(
          "The server asked for an artifact that is not one of the pipeline's files: " + artifact);
    }
    String path = RunnerApi.ArtifactFilePayload.parseFrom(artifact.getTypePayload()).getPath();
    try (InputStream file = Files.newInputStream(Path.of(path))) {
      byte[] chunk;
      do {
        chunk = file.readNBytes(CHUNK_BYTES);
        send(
            ArtifactResponseWrapper.newBuilder()
                .setIsLast(chunk.length == 0)
                .setGetArtifactResponse(
                    GetArtifactResponse.newBuilder()
                        .setData(UnsafeByteOperations.unsafeWrap(chunk))));
      } while (chunk.length > 0);
    }
  }

  private void send(ArtifactResponseWrapper.Builder response) throws InterruptedException {
    synchronized (this) {
      while (end == null && !responses.isReady()) {
        wait();
      }
      throwIfFailed();
    }
    responses.onNext(response.build());
  }

  /** Null once the server has no more to ask. */
  private synchronized ArtifactRequestWrapper nextRequest() throws InterruptedException {
    while (end == null && request == null) {
      wait();
    }
    throwIfFailed();
    ArtifactRequestWrapper next = request;
    request = null;
    return next;
  }

  private void throwIfFailed() {
    if (end != null && !end.isOk()) {
      throw end.asRuntimeException();
    }
  }

  private synchronized void wake() {
    notifyAll();
  }

  @Override
  public void beforeStart(ClientCallStreamObserver<ArtifactResponseWrapper> stream) {
    responses = stream;
    stream.disableAutoRequestWithInitial(1);
    stream.setOnReadyHandler(this::wake);
  }

  @Override
  public synchronized void onNext(ArtifactRequestWrapper next) {
    request = next;
    wake();
  }

  @Override
  public synchronized void onError(Throwable error) {
    end = Status.fromThrowable(error);
    wake();
  }

  @Override
  public synchronized void onCompleted() {
    end = Status.OK;
    wake();
  }
}
