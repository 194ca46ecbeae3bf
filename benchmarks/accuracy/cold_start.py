"""FewCLUE's sets, from label names alone, from a few rows, and with unlabelled texts too."""

from statistics import mean
from typing import Any

import fenlei
import fenlei_export
import fenlei_train
from benchmarks.accuracy.models import FOLDER, Figures
from benchmarks.common.data_sets import DataSet
from benchmarks.common.peers import micro_f1, tuned_fasttext, tuned_svm
from benchmarks.common.timing import timed
from fenlei.data import read_texts

TRAINING_FILES = {"tnews": 3, "eprstmt": 3, "iflytek": 1}


def training_sets(name: str) -> list[DataSet]:
    return [DataSet(name, f"train-{number}") for number in range(TRAINING_FILES[name])]


def unlabelled_texts(name: str) -> list[str]:
    whole = DataSet(name).path("train")
    return read_texts(whole if whole.exists() else whole.with_name("unlabelled.txt"))


def cold_start(name: str) -> Figures:
    """Ours get no dev file. The peers are tuned on it."""
    sets, more = training_sets(name), unlabelled_texts(name)
    dev, test = sets[0].read("dev"), sets[0].read("test")
    names, seconds = sorted({label for (label,) in sets[0].read("train").labels}), []

    def accuracy(source: DataSet | None, **options: Any) -> float:
        def train() -> fenlei.Classifier:
            folder = FOLDER / f"cold-start-{name}"
            fenlei_train.train(source and source.path("train"), folder, force=True, **options)
            return fenlei.load(fenlei_export.export(folder).path)

        taken, model = timed(train)
        seconds.append(taken)
        return 100 * micro_f1([[str(one)] for one in model.predict(test.texts)], test)

    peers = {"TF-IDF SVM": tuned_svm, "fastText": tuned_fasttext}
    return {
        "names": accuracy(None, labels=names),
        "names and unlabelled": accuracy(None, labels=names, unlabelled=more),
        "rows": mean(accuracy(one) for one in sets),
        "rows and unlabelled": mean(accuracy(one, unlabelled=more) for one in sets),
        "longest run, seconds": max(seconds),
    } | {
        peer: mean(100 * micro_f1(fit(one.read("train"), dev)(test.texts), test) for one in sets)
        for peer, fit in peers.items()
    }
