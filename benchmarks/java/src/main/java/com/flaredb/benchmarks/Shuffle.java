package com.flaredb.benchmarks;

import static org.apache.beam.sdk.values.TypeDescriptors.kvs;
import static org.apache.beam.sdk.values.TypeDescriptors.longs;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.zip.CRC32;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.transforms.GroupByKey;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.TypeDescriptor;

/** Groups random 100-byte values, 20 to a key, and adds up each group's checksums. */
final class Shuffle extends TotalsWorkload<Long> {
  private static final int VALUE_BYTES = 100;
  private static final int VALUES_PER_KEY = 20;

  private final int values;

  Shuffle(Path dir, int values) {
    super(dir);
    this.values = values;
  }

  @Override
  PCollection<KV<Long, Long>> totals(Pipeline pipeline) {
    int keys = values / VALUES_PER_KEY;
    return pipeline
        .apply("Ids", GenerateSequence.from(0).to(values))
        .apply(
            "Values",
            MapElements.into(kvs(longs(), TypeDescriptor.of(byte[].class)))
                .via(id -> KV.of(id % keys, value(id))))
        .apply("Group", GroupByKey.create())
        .apply("Checksum", MapElements.into(kvs(longs(), longs())).via(Shuffle::total));
  }

  @Override
  Map<Long, Long> totalsWithoutBeam() {
    Map<Long, Long> totals = new HashMap<>();
    for (long id = 0; id < values; id++) {
      totals.merge(id % (values / VALUES_PER_KEY), checksum(value(id)), Long::sum);
    }
    return totals;
  }

  private static KV<Long, Long> total(KV<Long, Iterable<byte[]>> group) {
    long total = 0;
    for (byte[] value : group.getValue()) {
      total += checksum(value);
    }
    return KV.of(group.getKey(), total);
  }

  private static byte[] value(long id) {
    byte[] value = new byte[VALUE_BYTES];
    new SplittableRandom(id).nextBytes(value);
    return value;
  }

  private static long checksum(byte[] value) {
    CRC32 crc = new CRC32();
    crc.update(value);
    return crc.getValue();
  }
}
