"""Run every GPU test and benchmark that this host allows, and write one report."""

import multiprocessing
import os
import platform
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cyclopts
import msgspec
import numpy as np
import torch
from torch.nn import functional

import fenlei
import fenlei_train
from benchmarks.common.data_sets import DATA_SETS, median_seconds
from fenlei import backends, text
from fenlei._util.files import write_whole
from fenlei._util.terminal import remark
from fenlei.backends import profiles
from fenlei.backends.nvml import GpuPeak
from fenlei.data import Dataset, read_labelled
from fenlei_bench.texts import make_batches
from fenlei_export.exporting import PRECISIONS, Converter
from fenlei_train import SAMPLE, loop
from fenlei_train.architectures import network
from fenlei_train.rows.examples import Examples
from fenlei_train.runs import run as runs
from fenlei_train.settings import Settings

ROOT = Path(__file__).parents[2]
GPU_TESTS = [
    "tests/core/backends",
    "tests/export/test_precision.py",
    "tests/train/test_stepping.py",
]
ARCHITECTURES = ("fold", "char-cnn", "falcon")
PROFILE = "edge-4gb"
BATCHES = (1, 256)

Rows = Iterator[Sequence[object]]


def main(
    *run: Path,
    output: Path = Path("results/gpu-check.md"),
    tests: bool = True,
    rehearse: bool = False,
) -> None:
    """With FENLEI_DATA set it uses thucnews, and otherwise the bundled sample.

    Args:
        run: Run folders to measure. By default fold, char-cnn and falcon are trained.
        output: The report.
        tests: Run the tests of backends, precisions and training steps.
        rehearse: Run the benchmarks small, on the CPU, to check this script. The report says so.
    """
    public = DATA_SETS["thucnews-10k"] if "FENLEI_DATA" in os.environ else None
    data = public.read("test") if public else read_labelled(SAMPLE)
    verdicts = {name: backends.examine(name) for name in backends.MODULES}
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    device = "cpu" if rehearse or not gpu else "cuda"
    hardware = "the CPU (a rehearsal, not a GPU run)" if rehearse else gpu
    engines = ["onnx"] if rehearse else [name for name in backends.ON_GPU if verdicts[name][0]]
    report = [f"# GPU check\n\n{platform.platform()}; PyTorch {torch.__version__}; GPU: {gpu}.\n"]
    passed = True

    def section(
        title: str, columns: str, rows: Iterable[Sequence[object]], missing: str = ""
    ) -> None:
        remark(f"{title}...")
        body = f"Not run: {missing}." if missing else table(columns.split(" | "), rows)
        report.append(f"## {title}\n\n{body}\n")
        write_whole(output, "\n".join(report).encode())

    section("Backends", "backend | works | details", ([n, *v] for n, v in verdicts.items()))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if tests:
            passed, outcomes = run_tests(scratch)
            section("Tests", "file | outcome | tests | reason", outcomes)
        folders = list(run) or [scratch / arch for arch in ARCHITECTURES]
        for folder in folders if not run and (public or hardware or engines) else ():
            remark(f"Training {folder.name}...")
            fenlei_train.train(public.path("train") if public else SAMPLE, folder, arch=folder.name)
        section(
            "Precision, on ONNX Runtime's CPU provider and the thucnews test set",
            "architecture | precision | MB | accuracy | change, points",
            (row for folder in folders for row in precision_rows(folder, scratch, data)),
            "" if public else "FENLEI_DATA is not set",
        )
        section(
            f"Training under {PROFILE}, on {hardware or 'a GPU'}",
            "architecture | batch | loop | steps/s | against eager | peak GPU MB",
            (row for folder in folders for row in training_rows(folder, scratch, device)),
            "" if hardware else "PyTorch finds no GPU",
        )
        section(
            f"Inference under {PROFILE}, on {hardware or 'a GPU'}",
            f"architecture | backend | same labels | texts/s in batches of {BATCHES} "
            f"| against eager PyTorch on {device} | peak GPU MB",
            (row for f in folders for row in inference_rows(f, scratch, data, engines, device)),
            "" if engines else "neither the cuda nor the tensorrt backend works here",
        )
    remark(f"Wrote {output}.")
    sys.exit(not passed)


def table(columns: list[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([" ".join(str(cell).replace("|", "/").split()) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def run_tests(scratch: Path) -> tuple[bool, list[Sequence[object]]]:
    results = scratch / "tests.xml"
    command = [sys.executable, "-m", "pytest", "-q", *GPU_TESTS, f"--junitxml={results}"]
    passed = subprocess.run(command, cwd=ROOT).returncode == 0
    outcomes = Counter(
        (case.get("classname"), "passed", "")
        if (fault := next(iter(case), None)) is None
        else (case.get("classname"), fault.tag, fault.get("message"))
        for case in ElementTree.parse(results).iter("testcase")
    )
    return passed, [(file, kind, count, why) for (file, kind, why), count in outcomes.items()]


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
        task = loop.Task(examples, examples, Settings(device=device, profile=profile))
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


if __name__ == "__main__":
    cyclopts.run(main)
