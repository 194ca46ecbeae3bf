"""Accuracy against speed, for models that learn from the same 10,000 labelled headlines.

    python -m benchmarks.speed.tradeoff PLOT.png

It uses the runs of benchmarks.accuracy, the teacher's among them, and trains any that are
not there. Speed is from Python strings to labels, on one core.
"""

import gc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import fenlei
from benchmarks.accuracy.models import (
    NEWS,
    TEACHER,
    default_model,
    kept,
    taught_model,
    trained,
)
from benchmarks.common.peers import tuned_fasttext, tuned_svm
from benchmarks.common.script import run
from benchmarks.common.tables import print_table
from benchmarks.common.timing import median_seconds, use_one_core
from fenlei import text
from fenlei_train.architectures import network
from fenlei_train.runs import storage
from fenlei_train.teacher.fine_tuning import WEIGHTS_NAME, Teacher

Predict = Callable[[list[str]], object]

_PAPERS = ("char-cnn", "text-cnn", "falcon")
_TIMED_ROWS = {"BERT": 128, **dict.fromkeys(_PAPERS, 2000)}  # the others label every test row


def bert() -> Predict:
    """The fine-tuned teacher itself, in PyTorch."""
    path = taught_model()
    labels = fenlei.load(path).labels
    teacher = Teacher(TEACHER, len(labels))
    teacher.load_state_dict(storage.read(next(path.parent.rglob(WEIGHTS_NAME)), str)[1])
    teacher.prepare_to_label(torch.device("cpu"))
    return lambda texts: np.take(labels, network.run(teacher, text.encode(texts)).argmax(1))


def models() -> dict[str, Predict]:
    files = {
        "fenlei": default_model("thucnews-10k"),
        "fenlei, fast": default_model("thucnews-10k", "fast"),
        "fenlei, taught": taught_model(),
        **{arch: trained(arch, NEWS, arch=arch) for arch in _PAPERS},
    }
    train, dev = NEWS.read("train"), NEWS.read("dev")
    return {
        **{name: fenlei.load(path, threads=1).predict for name, path in files.items()},
        "fastText": tuned_fasttext(train, dev),
        "TF-IDF SVM": tuned_svm(train, dev),
        "BERT": bert(),
    }


def plot(path: Path, rates: dict[str, float], accuracies: dict[str, float]) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, rate in rates.items():
        colour = "C3" if name.startswith("fenlei") else "C0" if name in _PAPERS else "C7"
        axes.plot(rate, accuracies[name], "o", color=colour)
        axes.annotate(
            name, (rate, accuracies[name]), (-6, -3), textcoords="offset points", ha="right"
        )
    axes.set(xscale="log", xlabel="headlines a second, on one core", ylabel="test accuracy, %")
    axes.margins(0.1)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main(path: Path) -> None:
    """Print accuracy and speed for each model, and plot them in the file PATH."""
    predictors, test = models(), NEWS.read("test")
    truth = np.ravel(test.labels)
    accuracies = kept(
        "tradeoff",
        lambda: {
            name: 100 * float(np.mean(np.ravel(predict(test.texts)) == truth))  # type: ignore[call-overload]
            for name, predict in predictors.items()
        },
    )
    gc.freeze()  # or searching BERT's objects for cycles would slow whoever makes most lists
    use_one_core()
    torch.set_num_threads(1)
    texts = {name: test.texts[: _TIMED_ROWS.get(name)] for name in predictors}
    seconds = median_seconds({name: partial(predictors[name], texts[name]) for name in texts}, 5)
    rates = {name: len(texts[name]) / taken for name, taken in seconds.items()}
    rows = [
        [name, f"{accuracies[name]:.2f}", f"{rate:,.0f}", f"{rate / rates['fastText']:.2g}x"]
        for name, rate in rates.items()
    ]
    print_table(["model", "accuracy, %", "texts/s", "against fastText"], rows)
    plot(path, rates, accuracies)


if __name__ == "__main__":
    run(main)
