package com.flaredb.runner;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import org.apache.beam.sdk.util.UserCodeException;
import org.junit.jupiter.api.Test;

class WorkerTraceTest {
  private static final String PREFACE = "Parse failed 4 times. The last error was:\n";

  @Test
  void rebuildsTheUsersExceptionWithoutTheWorkersWrappers() {
    Throwable thrown = new AssertionError("two\nlines", new IOException());
    Throwable wrapped = new IllegalStateException(UserCodeException.wrap(thrown));
    StackTraceElement[] frames = {new StackTraceElement("a.B$C", "<init>", "B.java", 7)};
    thrown.setStackTrace(frames);
    thrown.getCause().setStackTrace(new StackTraceElement[0]);
    StringWriter trace = new StringWriter();
    wrapped.printStackTrace(new PrintWriter(trace));

    Throwable copy = WorkerTrace.userException(PREFACE + trace);

    assertEquals(thrown.toString(), copy.toString());
    assertArrayEquals(frames, copy.getStackTrace());
    assertEquals("java.io.IOException", copy.getCause().toString());
    assertNull(copy.getCause().getCause());
  }

  @Test
  void keepsTheNameOfAClassThatItCannotMake() {
    for (String name : new String[] {"com.example.Missing", "java.lang.StringBuilder"}) {
      Throwable copy = WorkerTrace.userException(PREFACE + name + ": why\n\tat a.B.c(B.java:1)");
      assertEquals("java.lang.RuntimeException: " + name + ": why", copy.toString());
    }
  }

  @Test
  void findsNoneInOtherFailures() {
    assertNull(WorkerTrace.userException(PREFACE + "Traceback:\n  File x\njson.Error: no\n"));
  }
}
