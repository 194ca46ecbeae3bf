"""Run every GPU test and benchmark that this host allows, and write one report."""

import os
import platform
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import torch

import fenlei_train
from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.script import remark, run
from benchmarks.common.tables import Rows, markdown
from benchmarks.gpu.measuring import BATCHES, PROFILE, inference_rows, precision_rows, training_rows
from fenlei import backends
from fenlei._util.files import write_whole
from fenlei.data import read_labelled
from fenlei_train import SAMPLE

ROOT = Path(__file__).parents[2]
GPU_TESTS = [
    "tests/core/backends",
    "tests/export/test_precision.py",
    "tests/train/test_stepping.py",
]
ARCHITECTURES = ("fold", "char-cnn", "falcon")


def main(
    *runs: Path,
    output: Path = Path("results/gpu-check.md"),
    tests: bool = True,
    rehearse: bool = False,
) -> None:
    """With FENLEI_DATA set it uses thucnews, and otherwise the bundled sample.

    Args:
        runs: Run folders to measure. By default fold, char-cnn and falcon are trained.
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

    def section(title: str, columns: str, rows: Rows, missing: str = "") -> None:
        remark(f"{title}...")
        body = f"Not run: {missing}.\n" if missing else markdown(columns.split(" | "), rows)
        report.append(f"## {title}\n\n{body}")
        write_whole(output, "\n".join(report).encode())

    section("Backends", "backend | works | details", ([n, *v] for n, v in verdicts.items()))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if tests:
            passed, outcomes = run_tests(scratch)
            section("Tests", "file | outcome | tests | reason", outcomes)
        folders = list(runs) or [scratch / arch for arch in ARCHITECTURES]
        for folder in folders if not runs and (public or hardware or engines) else ():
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


if __name__ == "__main__":
    run(main)
