"""Each experiment, and the figures that it gives."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
from sklearn.metrics import f1_score

import fenlei
import fenlei_export
from benchmarks.accuracy import cold_start, noise, routing, suggesting, taught
from benchmarks.accuracy.models import (
    ALL_NEWS,
    FOLDER,
    NEWS,
    SEEDS,
    Figures,
    default_model,
    kept,
    taught_model,
    trained,
)
from benchmarks.common.data_sets import DATA_SETS, subset
from benchmarks.common.peers import Answers, micro_f1, tuned_fasttext, tuned_svm
from fenlei.data import Dataset, read_labelled
from fenlei.evaluation.metrics import Evaluation, Outcome
from fenlei_train.audit import audit
from fenlei_train.rows import splitting


def evaluated(path: Path, data: Dataset) -> Evaluation:
    model = fenlei.load(path)
    return Outcome(model.space, model.predict_proba(data.texts), data.labels).evaluate()


def peers_alone(name: str) -> Figures:
    source = DATA_SETS[name]
    train, test = source.read("train"), source.read("test")
    if source.path("dev").exists():
        dev = source.read("dev")
    else:
        order = np.random.default_rng(0).permutation(len(train.texts)).tolist()
        held = int(len(order) * splitting.DEV_SHARE)
        train, dev = subset(train, order[held:]), subset(train, order[:held])
    peers = {"TF-IDF SVM": tuned_svm(train, dev, multi_label=source.multi_label)}
    if source.multi_label:
        peers["the same, never empty"] = tuned_svm(train, dev, multi_label=True, never_empty=True)
    else:
        peers["fastText"] = tuned_fasttext(train, dev)
    return {peer: 100 * micro_f1(predict(test.texts), test) for peer, predict in peers.items()}


def beside_peers(name: str) -> Figures:
    test = DATA_SETS[name].read("test")
    paths = [default_model(name, seed=seed) for seed in SEEDS]
    scores = [evaluated(path, test) for path in paths]
    return {
        "fenlei": 100 * mean(score.micro_f1 for score in scores),
        "fast preset": 100 * evaluated(default_model(name, "fast"), test).micro_f1,
        **kept(f"{name}-peers", partial(peers_alone, name)),
        "range of seeds": 100 * float(np.ptp([score.micro_f1 for score in scores])),
        "calibration error": mean(score.calibration_error for score in scores),
        "MB": max(path.stat().st_size for path in paths) / 1e6,
    }


def traditional() -> Figures:
    path = default_model("thucnews-10k")
    parts = ("test", "test-traditional")
    return {part: 100 * evaluated(path, NEWS.read(part)).accuracy for part in parts}


def agreement() -> Figures:
    """The 8-bit file on each backend, against the fp32 one, which export holds to PyTorch."""
    path, test = default_model("thucnews-10k"), NEWS.read("test")
    exact = fenlei_export.export(path.parent, FOLDER / "fp32.onnx", precision="fp32", force=True)
    reference = fenlei.load(exact.path, "onnx").predict(test.texts)
    figures = {"fp32 accuracy": 100 * evaluated(exact.path, test).accuracy}
    for backend in ("native", "onnx"):
        answers = fenlei.load(path, backend).predict(test.texts)
        figures[f"{backend} same labels"] = 100 * float(np.mean(np.array(answers) == reference))
        figures[f"{backend} accuracy"] = 100 * micro_f1([[str(one)] for one in answers], test)
    return figures


def min_precision() -> Figures:
    score = evaluated(trained("min-precision", NEWS, min_precision=0.95), NEWS.read("test"))
    return {"precision": 100 * score.precision, "answered": 100 * score.answered}


def flipped_labels() -> Figures:
    data, random = NEWS.read("train"), np.random.default_rng(0)
    labels, names = list(data.labels), sorted(set(data.labels))
    flipped = random.choice(len(labels), len(labels) // 20, replace=False)
    for row in flipped:
        labels[row] = names[
            (names.index(labels[row]) + random.integers(1, len(names))) % len(names)
        ]
    ranked = audit(replace(data, labels=labels, rows=range(len(labels)))).suspects
    top = {suspect.row for suspect in ranked[: len(labels) // 10]}
    return {"found in the top tenth": 100 * mean(row in top for row in flipped.tolist())}


def rare_classes() -> Figures:
    """Every other class keeps 1% of its training and dev rows. The test rows stay whole."""

    def thinned(part: str) -> Path:
        data, path = ALL_NEWS.read(part), FOLDER / f"rare-{part}.tsv"
        rare, random = sorted(set(data.labels))[::2], np.random.default_rng(0)
        lines = [
            f"{text}\t{labels[0]}\n"
            for text, labels in zip(data.texts, data.labels, strict=True)
            if labels not in rare or random.random() < 0.01
        ]
        path.write_text("text\tlabel\n" + "".join(lines), encoding="utf-8")
        return path

    def macro_f1(answers: Answers, data: Dataset) -> float:
        return float(f1_score(np.ravel(data.labels), np.ravel(answers), average="macro"))

    train, dev, test = thinned("train"), thinned("dev"), ALL_NEWS.read("test")
    svm = tuned_svm(read_labelled(train), read_labelled(dev), balanced=True, score=macro_f1)
    return {
        "fenlei": 100 * evaluated(trained("rare", ALL_NEWS, train, dev=dev), test).macro_f1,
        "class-weighted TF-IDF SVM": 100 * macro_f1(svm(test.texts), test),
    }


def one_megabyte(name: str) -> Figures:
    path = trained(f"{name}-1MB", DATA_SETS[name], max_size="1MB")
    accuracy = evaluated(path, DATA_SETS[name].read("test")).accuracy
    return {"fenlei": 100 * accuracy, "MB": path.stat().st_size / 1e6}


def teacher() -> Figures:
    return {"fenlei": 100 * evaluated(taught_model(), NEWS.read("test")).accuracy}


EXPERIMENTS: dict[str, Callable[[], Figures]] = {
    **{name: partial(beside_peers, name) for name in DATA_SETS},
    "traditional": traditional,
    "agreement": agreement,
    "min-precision": min_precision,
    "audit": flipped_labels,
    "rare-classes": rare_classes,
    **{f"{name}-1MB": partial(one_megabyte, name) for name in ("thucnews", "intents")},
    **{
        f"noise-{name}-{model}": partial(measure, name, model)
        for name in ("thucnews-10k", "intents", "waimai")
        for measure, models in (
            (noise.ours, ("accurate", "fast")),
            (noise.peer, ("SVM", "fastText")),
        )
        for model in models
    },
    **{f"cold-{name}": partial(cold_start.cold_start, name) for name in cold_start.TRAINING_FILES},
    "planted": noise.planted,
    "tree": routing.tree,
    "rare-leaves": routing.rare_leaves,
    "off-topic": routing.off_topic,
    "teacher": teacher,
    **{f"taught-{name}": partial(taught.taught, name) for name in cold_start.TRAINING_FILES},
    **{f"suggest-{n}": partial(suggesting.against_random, n) for n in ("thucnews", "intents")},
}
