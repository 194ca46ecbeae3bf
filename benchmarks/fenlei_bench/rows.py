"""What a benchmark is asked to measure, and what it reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from fenlei.errors import InputError, option

MAX_BATCH_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Grid:
    """Every batch size at every text length, each for `seconds`."""

    batch: Sequence[int] = (1, 32, 256)
    length: Sequence[int] = (20, 300)
    seconds: float = 1

    def __post_init__(self) -> None:
        batch, length = option("batch"), option("length")
        if min(*self.batch, *self.length) < 1 or not 0 < self.seconds < math.inf:
            raise InputError(f"{batch}, {length} and {option('seconds')} must be more than 0.")
        if max(self.batch) * max(self.length) > MAX_BATCH_CHARACTERS:
            raise InputError(f"{batch} times {length} may be {MAX_BATCH_CHARACTERS:,} at most.")

    def cells(self) -> list[tuple[int, int]]:
        """(length, batch) pairs."""
        return list(product(self.length, self.batch))


@dataclass
class Sample:
    """The calls made for one row."""

    latencies: list[float] = field(default_factory=list)  # seconds, of the calls that succeeded
    failures: dict[str, list[float]] = field(default_factory=dict)  # the others', by status
    seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Row:
    """What was measured for one batch size, text length and load."""

    target: str
    backend: str
    precision: str
    length: int  # characters in each text
    batch: int  # texts in each call
    concurrency: int | None = None  # callers, each of which waits for its reply
    rate: float | None = None  # calls sent each second, whether or not replies keep up
    calls: int
    errors: dict[str, int]
    p50_ms: float | None  # None if no call succeeded
    p95_ms: float | None
    p99_ms: float | None
    texts_per_second: float
    load_seconds: float
    peak_memory_mb: float  # of the process that ran the model, up to the end of this row
    peak_gpu_mb: float | None = None


def summarise(
    sample: Sample,
    *,
    target: str,
    backend: str,
    precision: str,
    length: int,
    batch: int,
    load_seconds: float,
    peak_memory: int,
    peak_gpu: int | None = None,
    concurrency: int | None = None,
    rate: float | None = None,
) -> Row:
    """The percentiles and throughput of `sample`. Memory is given in bytes."""
    p50 = p95 = p99 = None
    if sample.latencies:
        p50, p95, p99 = (1000 * np.percentile(sample.latencies, [50, 95, 99])).round(4).tolist()
    return Row(
        target=target,
        backend=backend,
        precision=precision,
        length=length,
        batch=batch,
        concurrency=concurrency,
        rate=rate,
        calls=len(sample.latencies) + sum(map(len, sample.failures.values())),
        errors={status: len(calls) for status, calls in sample.failures.items()},
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        texts_per_second=round(len(sample.latencies) * batch / sample.seconds, 1),
        load_seconds=round(load_seconds, 3),
        peak_memory_mb=round(peak_memory / 1e6, 1),
        peak_gpu_mb=None if peak_gpu is None else round(peak_gpu / 1e6, 1),
    )
