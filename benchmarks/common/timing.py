"""The one timing loop: contestants take turns, so that a slow spell falls on all of them."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import psutil

Result = TypeVar("Result")

# For timed processes: an installed program does not compile its source on every start.
AS_INSTALLED = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONUNBUFFERED": ""}


def in_turns(trials: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    """Each trial's result in each round. A warm-up round comes first, and is left out."""
    results: dict[str, list[Result]] = {name: [] for name in trials}
    for _ in range(1 + rounds):
        for name, trial in trials.items():
            results[name].append(trial())
    return {name: found[1:] for name, found in results.items()}


def timed(call: Callable[[], Result]) -> tuple[float, Result]:
    """The seconds that one call takes, and what it returns."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def median_seconds(calls: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    def seconds(call: Callable[[], object]) -> float:
        # Freeing the result is part of a call's cost, so it must not outlive the timing.
        return timed(lambda: call() is None)[0]

    times = in_turns({name: partial(seconds, call) for name, call in calls.items()}, rounds)
    return {name: statistics.median(taken) for name, taken in times.items()}


def use_one_core() -> None:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has none
        process.cpu_affinity(process.cpu_affinity()[:1])
