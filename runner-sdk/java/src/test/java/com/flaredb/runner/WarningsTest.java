package com.flaredb.runner;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class WarningsTest {
  private static final String RETRY = "Stage 'Parse' failed on attempt 1 of 4 and is retried:";

  @Test
  void retriesLoseOnlyTheirStackTraces() {
    String thrown = RETRY + "\njava.io.IOException: no\n\tat Main.parse(Main.java:3)\n";
    String died = RETRY + "\njava-1 was killed. Its last output:\nlast words";

    assertEquals(RETRY + " java.io.IOException: no", Warnings.shorten(thrown));
    assertEquals(died, Warnings.shorten(died));
  }

  @Test
  void onlyBeamsOwnReportsAreRepeats() {
    assertTrue(Warnings.isRepeated("[java-1] Failed to process element for bundle \"2\"\nmore"));
    assertFalse(Warnings.isRepeated("[java-1] Failed to process order 7"));
  }
}
