package com.flaredb.runner;

import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.beam.sdk.util.UserCodeException;
import org.apache.beam.sdk.util.common.ReflectHelpers;

/** Rebuilds what a worker threw from its printed stack trace, all that the Fn API carries. */
final class WorkerTrace {
  private static final Pattern HEADING =
      Pattern.compile("(?ms)^([\\w$]+\\.[\\w$.]+)(?:: (.*?))?(?:\n\t(?:at |\\.\\.\\. )|\\z)");
  private static final Pattern FRAME =
      Pattern.compile("(?m)^\tat (?:\\S*/)?(\\S+)\\.([^.(]+)\\(([^:)]*)(?::(\\d{1,9}))?\\)");

  private WorkerTrace() {}

  /** The exception that user code threw, with its causes; null if there is no Java trace. */
  static Throwable userException(String failure) {
    if (!FRAME.matcher(failure).find()) {
      return null;
    }
    String[] sections = failure.strip().split("\nCaused by: ");
    Throwable thrown = null;
    for (int i = sections.length - 1; i >= 0; i--) {
      Matcher heading = HEADING.matcher(sections[i]);
      if (!heading.find()) {
        continue;
      }
      if (thrown != null && heading.group(1).equals(UserCodeException.class.getName())) {
        break;
      }
      thrown = create(heading.group(1), heading.group(2), thrown);
      thrown.setStackTrace(
          FRAME
              .matcher(sections[i])
              .results()
              .map(WorkerTrace::frame)
              .toArray(StackTraceElement[]::new));
    }
    return thrown;
  }

  private static StackTraceElement frame(MatchResult frame) {
    int line = frame.group(4) == null ? -1 : Integer.parseInt(frame.group(4));
    return new StackTraceElement(frame.group(1), frame.group(2), frame.group(3), line);
  }

  private static Throwable create(String className, String message, Throwable cause) {
    try {
      Class<? extends Throwable> type =
          Class.forName(className, /* initialize= */ false, ReflectHelpers.findClassLoader())
              .asSubclass(Throwable.class);
      try {
        return type.getConstructor(String.class, Throwable.class).newInstance(message, cause);
      } catch (NoSuchMethodException e) {
        return type.getConstructor(String.class).newInstance(message).initCause(cause);
      }
    } catch (ReflectiveOperationException | RuntimeException | LinkageError unavailable) {
      String text = message == null ? className : className + ": " + message;
      return new RuntimeException(text, cause);
    }
  }
}
