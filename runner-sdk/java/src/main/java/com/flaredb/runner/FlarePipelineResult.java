package com.flaredb.runner;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;
import org.apache.beam.model.jobmanagement.v1.JobApi;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.metrics.MetricResults;
import org.joda.time.Duration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A job on FlareDB, followed through its message stream. Messages go to this class's SLF4J logger.
 *
 * <p>A job on an embedded server or with a LOOPBACK worker cannot outlive this program. The JVM
 * then stays until the job has ended, even if {@code main} returns without waiting. Ctrl-C and
 * {@link System#exit} cancel such a job, and say so.
 */
public final class FlarePipelineResult implements PipelineResult {
  private static final Logger LOG = LoggerFactory.getLogger(FlarePipelineResult.class);

  private final String jobId;
  private final JobServer server;
  private final WorkerEnvironment environment;
  private final Thread exitHook = new Thread(this::onExit, "flaredb-exit");
  private final CountDownLatch ended = new CountDownLatch(1);
  private final CompletableFuture<JobApi.MetricResults> finalMetrics = new CompletableFuture<>();
  private volatile State state = State.RUNNING;
  private volatile String lastError = "the server gave no reason";
  private volatile String lostServer;

  private FlarePipelineResult(String jobId, JobServer server, WorkerEnvironment environment) {
    this.jobId = jobId;
    this.server = server;
    this.environment = environment;
  }

  /** Follows a submitted job, and closes the connection and the environment when it has ended. */
  static FlarePipelineResult watch(String jobId, JobServer server, WorkerEnvironment environment) {
    FlarePipelineResult result = new FlarePipelineResult(jobId, server, environment);
    boolean needsThisProgram = server.isEmbedded() || environment.isLoopback();
    if (needsThisProgram) {
      Runtime.getRuntime().addShutdownHook(result.exitHook);
    }
    // Waiting in the hook instead would leave the JVM deaf to Ctrl-C.
    Thread watcher = new Thread(result::follow, "flaredb-job-" + jobId);
    watcher.setDaemon(!needsThisProgram);
    watcher.start();
    return result;
  }

  /** The id by which {@code flare logs}, {@code flare graph} and {@code flare cancel} know it. */
  public String getJobId() {
    return jobId;
  }

  /**
   * {@inheritDoc}
   *
   * @throws FlareException if the server went away before the job had ended
   */
  @Override
  public State getState() {
    if (hasEnded()) {
      removeExitHook();
    }
    if (lostServer != null) {
      throw new FlareException(lostServer);
    }
    return state;
  }

  /**
   * {@inheritDoc}
   *
   * @throws FlareException if the job failed, with the cause's stack trace in its message
   */
  @Override
  public State waitUntilFinish() {
    return waitUntilFinish(Duration.ZERO);
  }

  /**
   * {@inheritDoc}
   *
   * @throws FlareException if the job failed, with the cause's stack trace in its message
   */
  @Override
  public State waitUntilFinish(Duration duration) {
    if (!awaitEnd(duration.getMillis() < 1 ? Long.MAX_VALUE : duration.getMillis())) {
      return null;
    }
    if (getState() == State.FAILED) {
      throw new FlareException(describeFailure(), WorkerTrace.userException(lastError));
    }
    return state;
  }

  /** Cancels the job and returns the state that it ended in, which may be an earlier end's. */
  @Override
  public State cancel() throws IOException {
    return stop(server::cancel);
  }

  /** Stops the job's unbounded sources, lets it finish, and returns the state that it ended in. */
  @Override
  public State drain() throws IOException {
    return stop(server::drain);
  }

  private State stop(Consumer<String> call) throws IOException {
    try {
      request(call);
      awaitEnd(Long.MAX_VALUE);
      return getState();
    } catch (FlareException e) {
      throw new IOException(e.getMessage(), e);
    }
  }

  /** The job's metrics: each query sees the current values, or the last once it has ended. */
  @Override
  public MetricResults metrics() {
    return new JobMetrics(this::fetchMetrics);
  }

  private void follow() {
    try (server;
        environment) {
      try {
        server.follow(jobId, this::accept);
      } catch (FlareException e) {
        lostServer = e.getMessage();
        throw e;
      } finally {
        ended.countDown();
      }
      if (state != State.FAILED) {
        removeExitHook();
      }
      // An embedded server may be gone by the time they are asked for.
      finalMetrics.complete(server.metrics(jobId));
    } catch (RuntimeException e) {
      finalMetrics.completeExceptionally(e);
    }
  }

  /** Returns whether the job has ended. */
  private boolean accept(JobApi.JobMessagesResponse response) {
    if (response.hasStateResponse()) {
      state = toState(response.getStateResponse().getState());
      return state.isTerminal();
    }
    String text = response.getMessageResponse().getMessageText();
    switch (response.getMessageResponse().getImportance()) {
      case JOB_MESSAGE_ERROR:
        lastError = text;
        LOG.error("{}", text);
        break;
      case JOB_MESSAGE_WARNING:
        if (Warnings.isRepeated(text)) {
          LOG.debug("{}", text);
        } else {
          LOG.warn("{}", Warnings.shorten(text));
        }
        break;
      case JOB_MESSAGE_BASIC:
        LOG.info("{}", text);
        break;
      default:
        LOG.debug("{}", text);
    }
    return false;
  }

  private static State toState(JobApi.JobState.Enum state) {
    switch (state) {
      case STARTING:
      case CANCELLING:
      case UPDATING:
        return State.RUNNING;
      case UNSPECIFIED:
        return State.UNKNOWN;
      default:
        return State.valueOf(state.name());
    }
  }

  private boolean hasEnded() {
    return state.isTerminal() || lostServer != null;
  }

  private boolean awaitEnd(long millis) {
    try {
      return ended.await(millis, MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new FlareException("Interrupted while waiting for job " + jobId, e);
    }
  }

  // The connection closes when the job ends, which can be in the middle of either of these calls.

  private void request(Consumer<String> call) {
    try {
      call.accept(jobId);
    } catch (FlareException e) {
      if (!hasEnded()) {
        throw e;
      }
    }
  }

  private JobApi.MetricResults fetchMetrics() {
    try {
      return hasEnded() ? Background.join(finalMetrics) : server.metrics(jobId);
    } catch (FlareException e) {
      if (!hasEnded()) {
        throw e;
      }
      return Background.join(finalMetrics);
    }
  }

  private String describeFailure() {
    return "Job " + jobId + " failed: " + lastError;
  }

  /** Reports an end that the program has not seen. Logging shuts down at the same time. */
  private void onExit() {
    if (lostServer != null) {
      System.err.println(lostServer);
    } else if (state == State.FAILED) {
      System.err.println(describeFailure());
    } else if (!hasEnded()) {
      System.err.println("Cancelling job " + jobId + ", which cannot run without this program.");
      // An embedded server cancels the job by itself when the lease ends.
      if (!server.isEmbedded()) {
        request(server::cancel);
      }
    }
  }

  private void removeExitHook() {
    try {
      Runtime.getRuntime().removeShutdownHook(exitHook);
    } catch (IllegalStateException alreadyExiting) {
      LOG.debug("Job {} ended while the JVM was exiting", jobId);
    }
  }
}
