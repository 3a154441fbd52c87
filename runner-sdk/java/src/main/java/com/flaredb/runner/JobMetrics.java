package com.flaredb.runner;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.apache.beam.model.jobmanagement.v1.JobApi;
import org.apache.beam.model.pipeline.v1.MetricsApi.MonitoringInfo;
import org.apache.beam.runners.core.metrics.MonitoringInfoConstants.Labels;
import org.apache.beam.runners.core.metrics.MonitoringInfoConstants.TypeUrns;
import org.apache.beam.runners.core.metrics.MonitoringInfoEncodings;
import org.apache.beam.sdk.metrics.BoundedTrieResult;
import org.apache.beam.sdk.metrics.DistributionResult;
import org.apache.beam.sdk.metrics.GaugeResult;
import org.apache.beam.sdk.metrics.MetricFiltering;
import org.apache.beam.sdk.metrics.MetricKey;
import org.apache.beam.sdk.metrics.MetricName;
import org.apache.beam.sdk.metrics.MetricQueryResults;
import org.apache.beam.sdk.metrics.MetricResult;
import org.apache.beam.sdk.metrics.MetricResults;
import org.apache.beam.sdk.metrics.MetricsFilter;
import org.apache.beam.sdk.metrics.StringSetResult;
import org.apache.beam.sdk.util.HistogramData;
import org.apache.beam.vendor.grpc.v1p69p0.com.google.protobuf.ByteString;

/** A job's user metrics, attempted and committed, decoded from the server's monitoring infos. */
final class JobMetrics extends MetricResults {
  private final Supplier<JobApi.MetricResults> fetch;

  JobMetrics(Supplier<JobApi.MetricResults> fetch) {
    this.fetch = fetch;
  }

  @Override
  public MetricQueryResults queryMetrics(MetricsFilter filter) {
    return new Query(fetch.get(), filter);
  }

  /** Stands in for {@link MetricQueryResults#create}, which drops histograms. */
  private static final class Query extends MetricQueryResults {
    private final JobApi.MetricResults metrics;
    private final MetricsFilter filter;

    Query(JobApi.MetricResults metrics, MetricsFilter filter) {
      this.metrics = metrics;
      this.filter = filter;
    }

    @Override
    public Iterable<MetricResult<Long>> getCounters() {
      return results(
          TypeUrns.SUM_INT64_TYPE, MonitoringInfoEncodings::decodeInt64Counter, attempted -> 0L);
    }

    @Override
    public Iterable<MetricResult<DistributionResult>> getDistributions() {
      return results(
          TypeUrns.DISTRIBUTION_INT64_TYPE,
          payload -> MonitoringInfoEncodings.decodeInt64Distribution(payload).extractResult(),
          attempted -> DistributionResult.IDENTITY_ELEMENT);
    }

    @Override
    public Iterable<MetricResult<GaugeResult>> getGauges() {
      return results(
          TypeUrns.LATEST_INT64_TYPE,
          payload -> MonitoringInfoEncodings.decodeInt64Gauge(payload).extractResult(),
          attempted -> GaugeResult.empty());
    }

    @Override
    public Iterable<MetricResult<StringSetResult>> getStringSets() {
      return results(
          TypeUrns.SET_STRING_TYPE,
          payload -> MonitoringInfoEncodings.decodeStringSet(payload).extractResult(),
          attempted -> StringSetResult.empty());
    }

    @Override
    public Iterable<MetricResult<BoundedTrieResult>> getBoundedTries() {
      return results(
          TypeUrns.BOUNDED_TRIE_TYPE,
          payload -> MonitoringInfoEncodings.decodeBoundedTrie(payload).extractResult(),
          attempted -> BoundedTrieResult.empty());
    }

    @Override
    public Iterable<MetricResult<HistogramData>> getHistograms() {
      return results(
          TypeUrns.HISTOGRAM_TYPE,
          MonitoringInfoEncodings::decodeInt64Histogram,
          attempted -> new HistogramData(attempted.getBucketType()));
    }

    /** {@code nothingCommitted} gives the value of a metric that no finished bundle has touched. */
    private <T> List<MetricResult<T>> results(
        String type, Function<ByteString, T> decode, UnaryOperator<T> nothingCommitted) {
      Map<MetricKey, T> committed = select(metrics.getCommittedList(), type, decode);
      List<MetricResult<T>> results = new ArrayList<>();
      select(metrics.getAttemptedList(), type, decode)
          .forEach(
              (key, attempted) -> {
                T value = committed.getOrDefault(key, nothingCommitted.apply(attempted));
                results.add(MetricResult.create(key, value, attempted));
              });
      return results;
    }

    private <T> Map<MetricKey, T> select(
        List<MonitoringInfo> infos, String type, Function<ByteString, T> decode) {
      Map<MetricKey, T> selected = new LinkedHashMap<>();
      for (MonitoringInfo info : infos) {
        Map<String, String> labels = info.getLabelsMap();
        // The SDK's own metrics, such as element counts, have no name.
        if (info.getType().equals(type)
            && labels.containsKey(Labels.NAMESPACE)
            && labels.containsKey(Labels.NAME)) {
          MetricName name = MetricName.named(labels.get(Labels.NAMESPACE), labels.get(Labels.NAME));
          MetricKey key = MetricKey.create(labels.get(Labels.PTRANSFORM), name);
          if (MetricFiltering.matches(filter, key)) {
            selected.put(key, decode.apply(info.getPayload()));
          }
        }
      }
      return selected;
    }
  }
}
