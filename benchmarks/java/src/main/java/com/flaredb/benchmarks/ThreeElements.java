package com.flaredb.benchmarks;

import org.apache.beam.sdk.Pipeline;
import org.apache.beam.sdk.PipelineResult;
import org.apache.beam.sdk.metrics.MetricNameFilter;
import org.apache.beam.sdk.metrics.MetricResult;
import org.apache.beam.sdk.metrics.Metrics;
import org.apache.beam.sdk.metrics.MetricsFilter;
import org.apache.beam.sdk.transforms.Create;
import org.apache.beam.sdk.transforms.DoFn;
import org.apache.beam.sdk.transforms.ParDo;

/** Adds 1, 2 and 3 to a counter: the cost of a job that has nothing to do. */
final class ThreeElements implements Workload {
  @Override
  public void build(Pipeline pipeline) {
    pipeline.apply(Create.of(1, 2, 3)).apply(ParDo.of(new Add()));
  }

  @Override
  public boolean isRight(PipelineResult result) {
    MetricsFilter filter =
        MetricsFilter.builder().addNameFilter(MetricNameFilter.named(Add.class, "sum")).build();
    long sum = 0;
    for (MetricResult<Long> counter : result.metrics().queryMetrics(filter).getCounters()) {
      sum += counter.getAttempted();
    }
    return sum == 1 + 2 + 3;
  }

  private static final class Add extends DoFn<Integer, Void> {
    @ProcessElement
    public void process(@Element Integer number) {
      Metrics.counter(Add.class, "sum").inc(number);
    }
  }
}
