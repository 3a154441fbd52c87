package com.flaredb.tests;

import org.apache.beam.sdk.io.range.OffsetRange;
import org.apache.beam.sdk.metrics.Metrics;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.splittabledofn.RestrictionTracker;

/** Emits and counts the offsets below each element, slowly enough to be split, with checkpoints. */
@DoFn.BoundedPerElement
final class Offsets extends DoFn<Long, Long> {
  private static final int CHECKPOINT_EVERY = 300;

  @GetInitialRestriction
  public OffsetRange restriction(@Element Long size) {
    return new OffsetRange(0, size);
  }

  @ProcessElement
  public ProcessContinuation process(
      RestrictionTracker<OffsetRange, Long> tracker, OutputReceiver<Long> output)
      throws InterruptedException {
    for (long offset = tracker.currentRestriction().getFrom(); tracker.tryClaim(offset); offset++) {
      Metrics.counter("test", "claimed").inc();
      output.output(offset);
      Thread.sleep(2);
      if (offset % CHECKPOINT_EVERY == CHECKPOINT_EVERY - 1) {
        return ProcessContinuation.resume();
      }
    }
    return ProcessContinuation.stop();
  }
}
