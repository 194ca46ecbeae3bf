"""Timing a model file, from Python strings to labels."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from itertools import cycle
from pathlib import Path

import fenlei
from fenlei import modelfile
from fenlei._util.files import StrPath
from fenlei._util.machine import peak_memory
from fenlei.backends import ON_GPU, automatic, working
from fenlei.backends.nvml import GpuPeak
from fenlei.modelfile import versions
from fenlei_bench.rows import Grid, Row, Sample, summarise
from fenlei_bench.texts import make_batches


def measure_model(
    path: StrPath, backend: str, grid: Grid, *, profile: str | None = None
) -> list[Row]:
    """One model on one backend, in a new process, so that load time and memory are its own."""
    work = [make_batches(length, batch) for length, batch in grid.cells()]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, Path(path), backend, profile, work, grid.seconds).result()


def _measure(
    path: Path,
    backend: str,
    profile: str | None,
    work: list[list[list[str]]],
    seconds: float,
) -> list[Row]:
    gpu = GpuPeak()
    with gpu if backend in ON_GPU or profile else nullcontext():
        started = time.perf_counter()
        model = fenlei.load(path, backend, profile=profile)
        load_seconds = time.perf_counter() - started
        return [
            summarise(
                _time(model, batches, seconds),
                target=str(path),
                backend=model.backend.name,
                precision=model.info.precision,
                length=len(batches[0][0]),
                batch=len(batches[0]),
                load_seconds=load_seconds,
                peak_memory=peak_memory(),
                peak_gpu=gpu.bytes if model.backend.name in ON_GPU else None,
            )
            for batches in work
        ]


def backends_for(path: StrPath, choice: str) -> list[str]:
    """`choice`, or for "all" every backend that can run the model here, the usual one first."""
    if choice != "all":
        return [choice]
    file = modelfile.read(versions.newest(Path(path)))
    return list(dict.fromkeys([automatic(file), *working(file)]))


def _time(model: "fenlei.Classifier", batches: list[list[str]], seconds: float) -> Sample:
    model.predict(batches[-1])  # the first call of a new shape pays for its buffers
    sample = Sample()
    for texts in cycle(batches):
        started = time.perf_counter()
        model.predict(texts)
        latency = time.perf_counter() - started
        sample.latencies.append(latency)
        sample.seconds += latency
        if sample.seconds >= seconds:
            break
    return sample
