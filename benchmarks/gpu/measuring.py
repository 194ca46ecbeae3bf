"""The rows of the GPU report: precision, training and inference."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch.nn import functional

import fenlei
from benchmarks.common.tables import Rows
from benchmarks.common.timing import median_seconds
from fenlei import text
from fenlei.backends import profiles
from fenlei.backends.nvml import GpuPeak
from fenlei.data import Dataset
from fenlei_bench.texts import make_batches
from fenlei_export.exporting import PRECISIONS, Converter
from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.rows.examples import Examples
from fenlei_train.runs import run as runs
from fenlei_train.settings import Settings

PROFILE = "edge-4gb"
BATCHES = (1, 256)


def exported(folder: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    """The run in each precision. No tolerance applies, since a loss is a result here."""
    converter = None
    for precision in PRECISIONS:
        path = scratch / f"{abs(hash(folder))}-{precision}.onnx"
        if not path.exists():
            converter = converter or Converter(runs.load(folder), path)
            path.write_bytes(converter.convert(precision).content)
        yield precision, path


def precision_rows(folder: Path, scratch: Path, data: Dataset) -> Rows:
    accuracies = []
    for precision, path in exported(folder, scratch):
        model = fenlei.load(path, "onnx")
        right = [(a,) == b for a, b in zip(model.predict(data.texts), data.labels, strict=True)]
        accuracies.append(100 * np.mean(right))
        figures = path.stat().st_size / 1e6, accuracies[-1]
        change = f"{accuracies[-1] - accuracies[0]:+.2f}"
        yield model.info.architecture, precision, *(f"{n:.2f}" for n in figures), change


def isolated(measure: Callable[..., Any], *arguments: object) -> tuple[Any, str]:
    """A result and the peak GPU memory, from a process of its own; or None and the error."""
    spawn = multiprocessing.get_context("spawn")
    with GpuPeak() as peak, ProcessPoolExecutor(1, spawn) as process:
        try:
            result = process.submit(measure, *arguments).result()
        except Exception as error:  # a refusal's exact words belong in the report
            return None, f"{type(error).__name__}: {error}"
    return result, "no NVML" if peak.bytes is None else f"{peak.bytes / 1e6:.0f}"


def variant(scratch: Path, key: str) -> str:
    """The profile, with one switch turned on."""
    path = scratch / f"{key}.toml"
    path.write_text(f"memory_mb = {profiles.find(PROFILE).memory_mb}\n{key} = true\n", "utf-8")
    return str(path)


def training_rows(folder: Path, scratch: Path, device: str) -> Rows:
    architecture = runs.load(folder).info.architecture
    if architecture == "fold":  # it trains as another network than the one that is stored
        return
    loops = {"plain eager": None, "fenlei": PROFILE}
    shape = (8, 100)
    if device == "cuda":
        loops["fenlei, compile = true"], shape = variant(scratch, "compile"), (128, 1000)
    eager = None
    for name, profile in loops.items():
        rate, peak = isolated(steps_per_second, folder, profile, device, *shape)
        eager = eager if profile else rate
        ratio = f"{rate / eager:.2f}x" if rate and eager else ""
        yield architecture, shape, name, f"{rate:.1f}" if rate else "failed", ratio, peak


def steps_per_second(
    folder: Path, profile: str | None, device: str, rows: int, length: int
) -> float:
    trained, count = runs.load(folder), 20
    model = trained.network
    model.shape = msgspec.structs.replace(model.shape, max_length=length)
    (texts,) = make_batches(length, rows * count)[:1]
    labels = trained.info.labels
    examples = Examples.of(
        texts, [[labels[row % len(labels)]] for row in range(len(texts))], labels
    )
    recipe = loop.Recipe(epochs=1, batch_size=rows)
    encoded, groups = loop.shuffle(examples.encoded, recipe, np.random.default_rng(0))

    if profile:
        task = loop.Task(examples, examples, Settings.of({"device": device, "profile": profile}))
        feed, _, stepper = loop.prepare(model, task, recipe)

        def epoch() -> float:
            return stepper.epoch(lambda: ((batch, 1e-3) for batch in feed.batches(encoded, groups)))
    else:
        optimiser = torch.optim.Adam(model.to(device).train().parameters())
        inputs, targets = (
            torch.from_numpy(encoded.padded()),
            torch.from_numpy(examples.dense_targets()),
        )

        def epoch() -> float:
            for group in groups:
                logits = model(inputs[group].to(device))
                loss = functional.cross_entropy(logits, targets[group].to(device))
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            return loss.item()

    return count / median_seconds({"epoch": epoch}, rounds=3)["epoch"]


def inference_rows(
    folder: Path, scratch: Path, data: Dataset, engines: list[str], device: str
) -> Rows:
    architecture, texts = runs.load(folder).info.architecture, data.texts[:1024]
    cases: dict[str, tuple[object, ...]] = {"eager PyTorch": (folder, device, None)}
    for precision, path in exported(folder, scratch):
        for name in engines if device == "cuda" or precision == "fp32" else ():
            cases[f"{name}, {precision}"] = path, name, PROFILE
        if "tensorrt" in engines and precision == "fp16":
            cases["tensorrt, fp16, CUDA graphs"] = path, "tensorrt", variant(scratch, "cuda_graphs")
        if architecture == "fold" and precision == "int8":
            cases["native, int8, on the CPU"] = path, "native", PROFILE
    eager = None
    for name, arguments in cases.items():
        result, peak = isolated(labels_and_rates, *arguments, texts)
        if result is None:
            yield architecture, name, "failed", "", "", peak
            continue
        eager = result if name == "eager PyTorch" else eager
        labels, rates = result
        same = f"{np.mean(labels == eager[0]):.1%}" if eager else ""
        ratios = ", ".join(f"{ratio:.1f}x" for ratio in rates / eager[1]) if eager else ""
        yield architecture, name, same, ", ".join(f"{rate:.0f}" for rate in rates), ratios, peak


def labels_and_rates(path: Path, where: str, profile: str | None, texts: list[str]) -> Any:
    """From strings to scores. With no profile, `path` is a run and `where` is PyTorch's device."""
    if profile:
        score: Callable[[list[str]], Any] = fenlei.load(path, where, profile=profile).predict_proba
    else:
        model = runs.load(path).network.to(where)

        def score(batch: list[str]) -> Any:
            code_points = torch.from_numpy(text.encode(batch).padded()).to(where)
            with torch.inference_mode():
                return network.probabilities(model(code_points), False).cpu().numpy()

    def rate(size: int) -> float:
        calls = [texts[start : start + size] for start in range(0, len(texts), size)][:200]
        seconds = median_seconds({"all": lambda: list(map(score, calls))}, rounds=3)["all"]
        return sum(map(len, calls)) / seconds

    return score(texts).argmax(axis=1), np.array([rate(size) for size in BATCHES])
