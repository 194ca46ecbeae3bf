"""Counts in Prometheus's form."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from fenlei_serve.monitoring.metrics import METRICS, Counts


class Collector:
    """A collector for prometheus_client."""

    def __init__(self, snapshot: Callable[[], Counts]) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        counts = self._snapshot()
        for name, (kind, labels, text, buckets) in METRICS.items():
            mine = {series[1:]: value for series, value in counts.items() if series[0] == name}
            if kind == "histogram":
                histogram = HistogramMetricFamily(f"fenlei_{name}", text, labels=labels)
                bounds = [*map(str, map(float, buckets)), "+Inf"]
                for label in dict.fromkeys(label for label, _ in mine):
                    below = accumulate(mine.get((label, i), 0) for i in range(len(bounds)))
                    pairs = list(zip(bounds, below, strict=True))
                    histogram.add_metric([str(label)], pairs, mine[label, "sum"])
                yield histogram
            else:
                make = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
                family = make(f"fenlei_{name}", text, labels=labels)
                for values, value in mine.items():
                    family.add_metric([*map(str, values)], value)
                yield family
