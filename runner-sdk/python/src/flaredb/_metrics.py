"""A job's metrics, as Beam's portable runner reads them, and its histograms too."""

from typing import Any

from apache_beam.metrics import monitoring_infos
from apache_beam.metrics.cells import HistogramResult
from apache_beam.metrics.execution import MetricKey
from apache_beam.metrics.metricbase import MetricName
from apache_beam.runners.portability.portable_runner import PortableMetrics


class JobMetrics(PortableMetrics):
    def __init__(self, response: Any) -> None:
        super().__init__(response)
        self._committed_histograms = _histograms(response.metrics.committed)
        self._attempted_histograms = _histograms(response.metrics.attempted)

    def query(self, filter: Any = None) -> dict[str, Any]:
        histograms = self._combine(self._committed_histograms, self._attempted_histograms, filter)
        return {**super().query(filter), self.HISTOGRAMS: histograms}


def _histograms(infos: Any) -> dict[MetricKey, Any]:
    return {
        MetricKey(
            monitoring_infos.get_step_name(info),
            MetricName(*monitoring_infos.parse_namespace_and_name(info)),
        ): HistogramResult(monitoring_infos.extract_histogram_value(info))
        for info in infos
        if monitoring_infos.is_histogram(info)
    }
