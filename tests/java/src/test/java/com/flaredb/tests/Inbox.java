package com.flaredb.tests;

import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.util.List;
import org.apache.beam.sdk.coders.Coder;
import org.apache.beam.sdk.coders.SerializableCoder;
import org.apache.beam.sdk.coders.VarIntCoder;
import org.apache.beam.sdk.io.UnboundedSource;
import org.apache.beam.sdk.options.PipelineOptions;
import org.joda.time.Instant;

/** A queue of the numbers from 0, a second apart, that the test posts and the job acknowledges. */
final class Inbox extends UnboundedSource<Integer, Inbox.Receipt> {
  private final File dir;

  Inbox(File dir) {
    this.dir = dir;
  }

  void post(int from, int to) throws IOException {
    for (int number = from; number < to; number++) {
      new File(dir, "posted-" + number).createNewFile();
    }
  }

  boolean isAcknowledged(int count) {
    return new File(dir, "acknowledged-" + count).exists();
  }

  @Override
  public List<Inbox> split(int desired, PipelineOptions options) {
    return List.of(this);
  }

  @Override
  public UnboundedReader<Integer> createReader(PipelineOptions options, Receipt receipt) {
    return new Reader(receipt == null ? 0 : receipt.count);
  }

  @Override
  public Coder<Receipt> getCheckpointMarkCoder() {
    return SerializableCoder.of(Receipt.class);
  }

  @Override
  public Coder<Integer> getOutputCoder() {
    return VarIntCoder.of();
  }

  /** How many numbers have been read. */
  static final class Receipt implements CheckpointMark, Serializable {
    private final File dir;
    private final int count;

    Receipt(File dir, int count) {
      this.dir = dir;
      this.count = count;
    }

    @Override
    public void finalizeCheckpoint() throws IOException {
      new File(dir, "acknowledged-" + count).createNewFile();
    }
  }

  private final class Reader extends UnboundedReader<Integer> {
    private int count;

    Reader(int count) {
      this.count = count;
    }

    @Override
    public boolean start() {
      return advance();
    }

    @Override
    public boolean advance() {
      boolean posted = new File(dir, "posted-" + count).exists();
      count += posted ? 1 : 0;
      return posted;
    }

    @Override
    public Integer getCurrent() {
      return count - 1;
    }

    @Override
    public Instant getCurrentTimestamp() {
      return Instant.ofEpochSecond(getCurrent());
    }

    @Override
    public Instant getWatermark() {
      return getCurrentTimestamp();
    }

    @Override
    public Receipt getCheckpointMark() {
      return new Receipt(dir, count);
    }

    @Override
    public Inbox getCurrentSource() {
      return Inbox.this;
    }

    @Override
    public void close() {}
  }
}
