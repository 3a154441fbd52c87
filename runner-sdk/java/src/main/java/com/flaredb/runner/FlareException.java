package com.flaredb.runner;

/** A job could not be submitted, has failed, or has lost its server. The message says why. */
public final class FlareException extends RuntimeException {
  FlareException(String message) {
    super(message);
  }

  FlareException(String message, Throwable cause) {
    super(message, cause);
  }
}
