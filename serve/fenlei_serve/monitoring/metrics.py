"""What a server counts.

Counts are plain numbers in a dictionary, and take Prometheus's form only when they are scraped.
prometheus_client's own counters and histograms cost 1.7 µs for a lone call's counts where these
cost 0.5, and would need shared files to add up over workers.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np

# A series is a metric's name and then its label values. A histogram's series end with one more
# part: the position of a bucket, or "sum".
Series = tuple[str | int, ...]
Counts = dict[Series, float]


class Metric(NamedTuple):
    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str
    buckets: tuple[float, ...] = ()


_SECONDS = (*(step * 10.0**power for power in range(-4, 1) for step in (1, 2.5, 5)), 10)
_SECONDS = tuple(round(bound, 6) for bound in _SECONDS)
_SIZES = tuple(2**power for power in range(14))
_MODEL = ("model",)
_MOST_WAITING = 1024

METRICS = {
    "calls": Metric("counter", ("method", "status"), "Calls, and messages of streams."),
    "call_seconds": Metric("histogram", ("method",), "Time from request to reply.", _SECONDS),
    "calls_in_progress": Metric("gauge", (), "Calls and streams that have not ended."),
    "queued_calls": Metric("gauge", _MODEL, "Calls waiting for a heavy model."),
    "queue_seconds": Metric("histogram", _MODEL, "Wait for a heavy model's first batch.", _SECONDS),
    "batch_texts": Metric("histogram", _MODEL, "Texts in each run of a model.", _SIZES),
    "texts": Metric("counter", _MODEL, "Texts answered."),
    "labels": Metric("counter", ("model", "label"), "Texts given each label."),
    "unsure_texts": Metric("counter", _MODEL, "Texts that were read but given no label."),
    "sampled_characters": Metric("counter", _MODEL, "Characters checked for being unknown."),
    "unknown_characters": Metric("counter", _MODEL, "Sampled characters that have no symbol."),
    "model_loads": Metric("counter", ("model", "result"), "Model files loaded or rejected."),
    "model_workers": Metric("gauge", ("model", "version"), "Processes serving each version."),
    "worker_restarts": Metric("counter", (), "Workers that died or hung, and were replaced."),
}


class Metrics:
    def __init__(self) -> None:
        self._counts: Counts = defaultdict(float)
        self._waiting: dict[tuple[str, str], list[float]] = {}
        self._lock = threading.Lock()

    def count(self, *series: str) -> None:
        self.add((series, 1))

    def add(self, *amounts: tuple[Series, float]) -> None:
        with self._lock:
            for series, amount in amounts:
                self._counts[series] += amount

    def histogram(self, name: str, label: str) -> Callable[[float], None]:
        """What records a value. Values wait in a list, and are put in buckets many at a time."""
        waiting = self._waiting.setdefault((name, label), [])

        def observe(value: float) -> None:
            waiting.append(value)
            if len(waiting) >= _MOST_WAITING:
                self._put_in_buckets(name, label)

        return observe

    def _put_in_buckets(self, name: str, label: str) -> None:
        with self._lock:
            waiting = self._waiting[name, label]
            if values := waiting[:]:
                del waiting[: len(values)]  # other threads may have added more
                buckets = np.bincount(np.searchsorted(METRICS[name].buckets, values))
                for bucket, count in enumerate(buckets.tolist()):
                    self._counts[name, label, bucket] += count
                self._counts[name, label, "sum"] += sum(values)

    def snapshot(self) -> Counts:
        for histogram in list(self._waiting):
            self._put_in_buckets(*histogram)
        with self._lock:
            counts = dict(self._counts)
        # A call that succeeds is counted once, when it is timed.
        succeeded: Iterable[Counts] = (
            {("calls", series[1], "OK"): calls}
            for series, calls in counts.items()
            if series[0] == "call_seconds" and series[2] != "sum"
        )
        return added_up([counts, *succeeded])


def added_up(parts: Iterable[Counts]) -> Counts:
    total: Counts = defaultdict(float)
    for counts in parts:
        for series, value in counts.items():
            total[series] += value
    return total


def without_gauges(counts: Counts) -> Counts:
    return {s: value for s, value in counts.items() if METRICS[str(s[0])].kind != "gauge"}
