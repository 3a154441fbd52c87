package com.flaredb.runner;

import org.apache.beam.sdk.Pipeline.PipelineExecutionException;

/**
 * A job could not be submitted, has failed, or has lost its server. The message says why.
 *
 * <p>If the job's own Java code threw, {@link #getCause} is a copy of what it threw: the same
 * class, message, stack frames and causes, but no other fields.
 */
public final class FlareException extends PipelineExecutionException {
  private final String message;

  FlareException(String message) {
    this(message, null);
  }

  FlareException(String message, Throwable cause) {
    super(cause);
    this.message = message;
  }

  @Override
  public String getMessage() {
    return message;
  }
}
