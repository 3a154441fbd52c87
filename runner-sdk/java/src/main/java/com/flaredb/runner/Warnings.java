package com.flaredb.runner;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Keeps a failed attempt at a bundle to one line. {@code flare logs} has every stack trace. */
final class Warnings {
  private static final Pattern REPEATED_FAILURE =
      Pattern.compile(
          "\\[[\\w-]+] (Failed to process element for bundle "
              + "|Exception while trying to handle InstructionRequest )");
  private static final Pattern RETRY = Pattern.compile("(Stage .* is retried:)\n(.*)\n\tat ");

  private Warnings() {}

  /** Whether a worker is logging a failure that the server reports too. */
  static boolean isRepeated(String warning) {
    return REPEATED_FAILURE.matcher(warning).lookingAt();
  }

  /** Leaves the stack trace out of a retry's warning. */
  static String shorten(String warning) {
    Matcher retry = RETRY.matcher(warning);
    return retry.lookingAt() ? retry.group(1) + " " + retry.group(2) : warning;
  }
}
