package com.flaredb.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.PipelineResult.State;
import org.apache.beam.sdk.metrics.BoundedTrieResult;
import org.apache.beam.sdk.metrics.DelegatingHistogram;
import org.apache.beam.sdk.metrics.DistributionResult;
import org.apache.beam.sdk.metrics.MetricName;
import org.apache.beam.sdk.metrics.MetricNameFilter;
import org.apache.beam.sdk.metrics.MetricQueryResults;
import org.apache.beam.sdk.metrics.MetricResult;
import org.apache.beam.sdk.metrics.Metrics;
import org.apache.beam.sdk.metrics.MetricsFilter;
import org.apache.beam.sdk.metrics.StringSetResult;
import org.apache.beam.sdk.transforms.Combine;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.ParDo;
import org.apache.beam.sdk.transforms.WithKeys;
import org.apache.beam.sdk.util.HistogramData;
import org.joda.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A failed attempt counts as attempted and never as committed, whatever the kind of metric. */
class MetricsTest {
  @Test
  void retriedBundleIsCommittedOnce(@TempDir File dir) throws Exception {
    File gate = new File(dir, "gate");
    Pipeline pipeline = Server.shared().pipeline();
    pipeline
        .apply(Create.of(100L))
        .apply("Claim offsets", ParDo.of(new Offsets()))
        .apply("Measure all", ParDo.of(new Measure(new File(dir, "failed"), gate)))
        .apply(WithKeys.of("k"))
        .apply("Add up", Combine.perKey(new CountingSum()));
    PipelineResult result = pipeline.run();

    // The doomed attempt waits until its metrics show in the running job's.
    Jobs.await(
        () ->
            query(result, "doomed").getCounters().iterator().hasNext()
                || result.waitUntilFinish(Duration.millis(100)) != null);
    assertTrue(gate.createNewFile());
    assertEquals(State.DONE, result.waitUntilFinish());

    MetricResult<Long> doomed = only("Measure all", query(result, "doomed").getCounters());
    assertEquals(List.of(1L, 0L), List.of(doomed.getAttempted(), doomed.getCommitted()));
    assertEquals(100, only("Claim offsets", query(result, "claimed").getCounters()).getCommitted());
    assertEquals(100, only("Add up", query(result, "added").getCounters()).getCommitted());

    MetricResult<Long> counter = only("Measure all", query(result, "count").getCounters());
    assertEquals(100, counter.getCommitted());
    assertTrue(counter.getAttempted() > 100, counter::toString);

    MetricResult<DistributionResult> distribution =
        only("Measure all", query(result, "sizes").getDistributions());
    assertEquals(DistributionResult.create(4950, 100, 0, 99), distribution.getCommitted());
    assertEquals(-1, distribution.getAttempted().getMin());

    assertEquals(
        42, only("Measure all", query(result, "level").getGauges()).getCommitted().getValue());

    MetricResult<StringSetResult> set = only("Measure all", query(result, "kinds").getStringSets());
    assertEquals(Set.of("even", "odd"), set.getCommitted().getStringSet());
    assertEquals(Set.of("even", "odd", "doomed"), set.getAttempted().getStringSet());

    MetricResult<BoundedTrieResult> trie =
        only("Measure all", query(result, "paths").getBoundedTries());
    assertEquals(
        Set.of(List.of("kind", "even", "false"), List.of("kind", "odd", "false")),
        trie.getCommitted().getResult());
    assertTrue(trie.getAttempted().getResult().contains(List.of("kind", "doomed", "false")));

    assertEquals(
        100,
        only("Measure all", query(result, "buckets").getHistograms())
            .getCommitted()
            .getTotalCount());
  }

  private static MetricQueryResults query(PipelineResult result, String name) {
    return result
        .metrics()
        .queryMetrics(
            MetricsFilter.builder().addNameFilter(MetricNameFilter.named("test", name)).build());
  }

  private static <T> MetricResult<T> only(String step, Iterable<MetricResult<T>> results) {
    List<MetricResult<T>> all = new ArrayList<>();
    results.forEach(all::add);
    assertEquals(1, all.size(), () -> step + " has " + all);
    assertEquals(step, all.get(0).getKey().stepName().split("/", -1)[0]);
    return all.get(0);
  }

  private static final class Measure extends DoFn<Long, Long> {
    private final File failed;
    private final File gate;

    Measure(File failed, File gate) {
      this.failed = failed;
      this.gate = gate;
    }

    @ProcessElement
    public void process(@Element Long offset, OutputReceiver<Long> output) throws Exception {
      if (offset == 50 && Jobs.isFirst(failed)) {
        record(-1, "doomed");
        Metrics.counter("test", "doomed").inc();
        Jobs.await(gate::exists);
        throw new IllegalStateException("the first attempt fails");
      }
      record(offset, offset % 2 == 0 ? "even" : "odd");
      output.output(offset);
    }

    private static void record(long value, String kind) {
      Metrics.counter("test", "count").inc();
      Metrics.distribution("test", "sizes").update(value);
      Metrics.gauge("test", "level").set(value < 0 ? 0 : 42);
      Metrics.stringSet("test", "kinds").add(kind);
      Metrics.boundedTrie("test", "paths").add("kind", kind);
      new DelegatingHistogram(
              MetricName.named("test", "buckets"), HistogramData.LinearBuckets.of(0, 10, 10), false)
          .update((double) value);
    }
  }

  /** Counts inputs, and not the merging of partial sums, whose number is the runner's choice. */
  private static final class CountingSum extends Combine.CombineFn<Long, Long, Long> {
    @Override
    public Long createAccumulator() {
      return 0L;
    }

    @Override
    public Long addInput(Long sum, Long input) {
      Metrics.counter("test", "added").inc();
      return sum + input;
    }

    @Override
    public Long mergeAccumulators(Iterable<Long> sums) {
      long total = 0;
      for (long sum : sums) {
        total += sum;
      }
      return total;
    }

    @Override
    public Long extractOutput(Long sum) {
      return sum;
    }
  }
}
