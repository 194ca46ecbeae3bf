"""What the benchmark scripts share: the public data sets, and timing beside a peer."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from fenlei.data import Dataset, read_labelled
from fenlei.errors import InputError

# For timed processes: an installed program does not compile its source on every start.
AS_INSTALLED = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONUNBUFFERED": ""}


class DataSet(NamedTuple):
    folder: str
    train: str = "train"
    multi_label: bool = False

    def path(self, part: str) -> Path:
        """The file of `train`, `dev`, `test` or another part."""
        if "FENLEI_DATA" not in os.environ:
            raise InputError("Set FENLEI_DATA to the folder that holds the public data sets.")
        name = self.train if part == "train" else part
        return Path(os.environ["FENLEI_DATA"], self.folder, f"{name}.tsv")

    def read(self, part: str) -> Dataset:
        return read_labelled(self.path(part), multi_label=self.multi_label)


DATA_SETS = {
    "thucnews-2k": DataSet("thucnews", "train-2k"),
    "thucnews-10k": DataSet("thucnews", "train-10k"),
    "thucnews": DataSet("thucnews"),
    "waimai": DataSet("waimai"),
    "intents": DataSet("intents"),
    "sogou": DataSet("sogou"),
    "events": DataSet("events", multi_label=True),
}


def use_one_core() -> None:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):  # macOS has none
        process.cpu_affinity(process.cpu_affinity()[:1])


def median_seconds(calls: Mapping[str, Callable[[], object]], rounds: int = 9) -> dict[str, float]:
    """Each call's median time. They take turns, so that a slow spell falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}
