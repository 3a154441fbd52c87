package com.flaredb.benchmarks;

import static org.apache.beam.sdk.values.TypeDescriptors.kvs;
import static org.apache.beam.sdk.values.TypeDescriptors.longs;
import static org.apache.beam.sdk.values.TypeDescriptors.strings;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.io.GenerateSequence;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.MapElements;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.Sum;
import org.apache.beam.sdk.transforms.join.CoGbkResult;
import org.apache.beam.sdk.transforms.join.CoGroupByKey;
import org.apache.beam.sdk.transforms.join.KeyedPCollectionTuple;
import org.apache.beam.sdk.values.KV;
import org.apache.beam.sdk.values.PCollection;
import org.apache.beam.sdk.values.TupleTag;

/** Joins customers with their orders, four each on average, and adds up the amounts by region. */
final class Join extends TotalsWorkload<String> {
  private static final TupleTag<String> REGION = new TupleTag<>("region");
  private static final TupleTag<Long> AMOUNTS = new TupleTag<>("amounts");

  private final int customers;
  private final int orders;

  Join(Path dir, int rows) {
    super(dir);
    customers = rows / 5;
    orders = rows - customers;
  }

  @Override
  PCollection<KV<String, Long>> totals(Pipeline pipeline) {
    int buyers = customers;
    PCollection<KV<Long, String>> regions =
        pipeline
            .apply("CustomerIds", GenerateSequence.from(0).to(customers))
            .apply(
                "Customers",
                MapElements.into(kvs(longs(), strings())).via(id -> KV.of(id, region(id))));
    PCollection<KV<Long, Long>> amounts =
        pipeline
            .apply("OrderIds", GenerateSequence.from(0).to(orders))
            .apply("Orders", MapElements.into(kvs(longs(), longs())).via(id -> order(id, buyers)));
    return KeyedPCollectionTuple.of(REGION, regions)
        .and(AMOUNTS, amounts)
        .apply("Join", CoGroupByKey.create())
        .apply("AmountsByRegion", ParDo.of(new AmountsByRegion()))
        .apply("Sum", Sum.longsPerKey());
  }

  @Override
  Map<String, Long> totalsWithoutBeam() {
    Map<String, Long> totals = new HashMap<>();
    for (long id = 0; id < orders; id++) {
      KV<Long, Long> order = order(id, customers);
      totals.merge(region(order.getKey()), order.getValue(), Long::sum);
    }
    return totals;
  }

  private static String region(long customer) {
    return "region" + customer % 100;
  }

  /** The order's customer, scattered by a multiplicative hash, and its amount. */
  private static KV<Long, Long> order(long id, int customers) {
    return KV.of((id * 2_654_435_761L >>> 8) % customers, id % 1000);
  }

  private static final class AmountsByRegion extends DoFn<KV<Long, CoGbkResult>, KV<String, Long>> {
    @ProcessElement
    public void process(
        @Element KV<Long, CoGbkResult> customer, OutputReceiver<KV<String, Long>> output) {
      String region = customer.getValue().getOnly(REGION);
      for (long amount : customer.getValue().getAll(AMOUNTS)) {
        output.output(KV.of(region, amount));
      }
    }
  }
}
