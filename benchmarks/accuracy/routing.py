"""Trees of labels, and texts that belong to no label."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from statistics import mean

import numpy as np
from sklearn.metrics import f1_score

import fenlei
from benchmarks.accuracy.models import NEWS, SEEDS, Figures, default_model, saved, trained
from benchmarks.common.data_sets import DATA_SETS, subset
from benchmarks.common.peers import micro_f1, tuned_svm
from benchmarks.common.timing import median_seconds
from fenlei.data import Dataset
from fenlei.spec import LEVEL_SEPARATOR

EVENTS = DATA_SETS["events"]
JUNK = [
    *("你好", "您好！", "在吗", "谢谢", "好的", "早上好", "晚安", "嗯嗯", "哈哈哈哈", "收到"),
    *("1", "123", "666", "2026", "13800001234", "0000000", "3.14159", "110"),
    *("aaa", "bbb", "test", "asdf", "qwerty", "sdhfnjdasjsdf", "zxcvbnm", "jkl;", "hhhhh", "xswl"),
    *("？", "？？？", "。。。", "！！！！", "……", "@#$%", "——", "（）", "~~~", "，"),
]
_OTHER_TOPICS, _GIVEN = ("waimai", "intents"), 200


def _as_tree(data: Dataset) -> Dataset:
    paths = [tuple(one.replace("-", LEVEL_SEPARATOR, 1) for one in row) for row in data.labels]
    return replace(data, labels=paths)


def _parents(data: Dataset) -> Dataset:
    return replace(data, labels=[_tops(row) for row in data.labels])


def _tops(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple({path.partition(LEVEL_SEPARATOR)[0] for path in paths})


def tree() -> Figures:
    """events, whose labels are parent-child, as a tree and as flat labels."""
    train, test = (_as_tree(EVENTS.read(part)) for part in ("train", "test"))
    file, found = saved("tree", train), []
    for seed in SEEDS:
        model = fenlei.load(
            trained(f"tree-{seed}", EVENTS, file, hierarchy=True, seed=seed), threads=1
        )
        found.append([list(row or ()) for row in model.predict(test.texts)])
    leaves = [[[one for one in row if LEVEL_SEPARATOR in one] for row in rows] for rows in found]
    flat = fenlei.load(default_model("events", seed=SEEDS[-1]), threads=1)
    seconds = median_seconds(
        {"tree": lambda: model.predict(test.texts), "flat": lambda: flat.predict(test.texts)}, 15
    )
    rows, parents = np.arange(len(train.texts)), _parents(train)
    svm = tuned_svm(
        *(subset(parents, rows[part]) for part in (rows % 10 > 0, rows % 10 == 0)), multi_label=True
    )
    nodes = {name for row in (*train.labels, *parents.labels) for name in row}
    return {
        "answers outside the tree": sum(
            one not in nodes for rows in found for row in rows for one in row
        ),
        "leaf micro-F1": 100 * mean(micro_f1(rows, test) for rows in leaves),
        "parent micro-F1": 100
        * mean(micro_f1(list(map(_tops, rows)), _parents(test)) for rows in found),
        "TF-IDF SVM on the parents": 100 * micro_f1(svm(test.texts), _parents(test)),
        "time against flat": seconds["tree"] / seconds["flat"],
    }


def rare_leaves() -> Figures:
    """The rows of events that have one label, with every other leaf cut to ten training rows."""
    train, test = (_as_tree(EVENTS.read(part)) for part in ("train", "test"))
    train, test = (
        subset(d, [i for i, row in enumerate(d.labels) if len(row) == 1]) for d in (train, test)
    )
    rare, seen, kept = set(sorted(set(train.labels))[::2]), Counter[object](), []
    for index, row in enumerate(train.labels):
        seen[row] += 1
        if row not in rare or seen[row] <= 10:
            kept.append(index)
    file, truth, figures = saved("rare-leaves", subset(train, kept)), np.ravel(test.labels), {}
    for name, hierarchy in (("tree", True), ("flat", False)):
        options = {"multi_label": False, "hierarchy": hierarchy}
        paths = (trained(f"rare-leaves-{name}-{n}", EVENTS, file, seed=n, **options) for n in SEEDS)
        answers = (fenlei.load(path).predict(test.texts) for path in paths)
        scores = (f1_score(truth, one, labels=np.unique(truth), average="macro") for one in answers)
        figures[f"{name} macro-F1"] = 100 * mean(scores)
    return figures


def off_topic() -> Figures:
    """Texts that the headlines model turns away, at the threshold that turns away 5% of its own."""
    given = [one for name in _OTHER_TOPICS for one in DATA_SETS[name].read("train").texts[:_GIVEN]]
    own, figures = NEWS.read("test"), {}
    for name, path in (
        ("default", default_model("thucnews-10k")),
        ("off_topic", trained("off-topic", NEWS, off_topic=given)),
    ):
        model = fenlei.load(path)
        found = model.space.decide(model.predict_proba(own.texts))
        threshold = float(np.quantile(found.scores * (found.best >= 0), 0.05))
        strict = fenlei.load(path, threshold=threshold)
        figures[f"{name}: accuracy"] = 100 * micro_f1(
            [[str(a)] for a in model.predict(own.texts)], own
        )
        for topic in _OTHER_TOPICS:
            answers = strict.predict(DATA_SETS[topic].read("test").texts)
            figures[f"{name}: {topic} turned away"] = 100 * answers.count(None) / len(answers)
        figures[f"{name}: highest junk score"] = float(model.predict_proba(JUNK).max())
    return figures
