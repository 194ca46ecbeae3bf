"""Each experiment: the trials on each row of its table, and what is measured of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.papers.baselines import BASELINES
from benchmarks.papers.lab import Lab, Trial, accuracy
from fenlei_train.rows.typos import Typist

# Columns that are numbers are plotted as a line, and columns that are names as points.
Cells = dict[Any, float]


def best_on_dev(lab: Lab, trials: list[Trial]) -> Cells:
    best = max(map(lab.result, trials), key=lambda result: result.dev)
    return {"dev": best.dev, "test": best.test}


def by_schedule(lab: Lab, trials: list[Trial]) -> Cells:
    names = ("half", "default", "twice")
    return {name: lab.result(trial).dev for name, trial in zip(names, trials, strict=True)}


def by_data_set(lab: Lab, trials: list[Trial]) -> Cells:
    return {trial.data: lab.result(trial).test for trial in trials}


def by_class(lab: Lab, trials: list[Trial]) -> Cells:
    return lab.result(trials[0]).f1


def by_typo_rate(lab: Lab, trials: list[Trial]) -> Cells:
    predict, test = lab.predictor(trials[0]), lab.read(trials[0], "test")
    typist = Typist(lab.read(Trial("fold"), "train").texts)  # the same slips for every model
    rates = (0, 5, 10, 15, 20)
    return {rate: accuracy(predict(typist.mistype(test.texts, rate / 100)), test) for rate in rates}


def by_rows(lab: Lab, trials: list[Trial]) -> Cells:
    return {trial.rows or 10_000: 100 - lab.result(trial).test for trial in trials}


def by_seconds(lab: Lab, trials: list[Trial]) -> Cells:
    result, epoch = lab.result(trials[0]), lab.epoch_seconds(trials[0])
    return {round(done * epoch, 3): 100 - dev for done, dev in enumerate(result.dev_by_epoch, 1)}


class Experiment(NamedTuple):
    title: str
    rows: dict[str, list[Trial]]
    measure: Callable[[Lab, list[Trial]], Cells] = best_on_dev
    unit: str = "accuracy, %"
    axis: str = ""  # what columns that are numbers stand for


def each(*architectures: str) -> dict[str, list[Trial]]:
    return {arch: [Trial(arch)] for arch in architectures}


def char_cnn(**options: Any) -> list[Trial]:
    return [Trial("char-cnn", options)]


def schedules(arch: str, epochs: int, **options: Any) -> list[Trial]:
    """Half of `epochs`, the default training, which takes that many, and twice as many."""
    changes: list[dict[str, int]] = [{"epochs": epochs // 2}, {}, {"epochs": epochs * 2}]
    return [Trial(arch, options | change) for change in changes]


def in_full(rows: dict[str, list[Trial]], *data_sets: str) -> dict[str, list[Trial]]:
    return {
        name: [Trial(trial.arch, trial.options, data) for data in data_sets]
        for name, (trial,) in rows.items()
    }


def falcon_inputs(alphabet: str, longest: int) -> dict[str, list[Trial]]:
    read = {} if alphabet == "hanzi" else {"alphabet": alphabet}
    return {
        f"{alphabet}, one-hot PCA": [
            Trial("falcon", {**read, "vectors": "one-hot-pca", "dimensions": dimensions})
            for dimensions in (50, 256, 1024, longest)
        ],
        f"{alphabet}, word2vec": [
            Trial("falcon", {**read, "vectors": "word2vec", "epochs": epochs})
            for epochs in (32, 64)
        ],
        f"{alphabet}, learned": [Trial("falcon", read)],
    }


PINYIN: dict[str, Any] = {"alphabet": "pinyin-a"}
TABLE_4_1 = each("char-cnn-1", "char-cnn-2", "char-cnn", "char-cnn-fc2")
SCRIPTS = {
    "hanzi": char_cnn(),
    "pinyin-a": char_cnn(alphabet="pinyin-a"),
    "pinyin-b": char_cnn(alphabet="pinyin-b"),
    "pinyin, augmented": char_cnn(alphabet="pinyin-a", augment=True),
}
FALCON_AND_RIVALS = each("falcon", "resnet", "densenet", "text-cnn", "rcnn")
PROPOSED_AND_TEXT_CNN = TABLE_4_1 | each("falcon", "text-cnn")
SIZES = (500, 2000, 5000, None)  # of the 10,000 rows

EXPERIMENTS = {
    "schedule": Experiment(
        "Does dev improve with more epochs?",
        {
            "char-cnn": schedules("char-cnn", 8),
            "char-cnn, pinyin-a": schedules("char-cnn", 12, alphabet="pinyin-a"),
            "convnet": schedules("convnet", 24),
            "convnet, pinyin-a": schedules("convnet", 24, alphabet="pinyin-a"),
            "convrec": schedules("convrec", 16),
            "falcon": schedules("falcon", 16),
            "falcon, word2vec": schedules("falcon", 16, vectors="word2vec"),
            "text-cnn": schedules("text-cnn", 8),
            "rcnn": schedules("rcnn", 8),
        },
        by_schedule,
        "dev accuracy, %",
    ),
    "depth": Experiment("Huang: depth and width, on hanzi", TABLE_4_1),
    "depth-pinyin": Experiment(
        "Huang: depth and width, on pinyin",
        {arch: [Trial(arch, PINYIN)] for arch in (*TABLE_4_1, "convrec")}
        # These two still gain at the end of their default training.
        | {arch: [Trial(arch, PINYIN | {"epochs": 48})] for arch in ("char-cnn-1", "convnet")},
    ),
    "rivals": Experiment(
        "Huang: earlier models",
        each("char-cnn", "convnet", "convrec", *BASELINES)
        | {"convnet-large, cut short": [Trial("convnet-large", {"epochs": 4})]},
    ),
    "alphabet": Experiment(
        "Huang: the size of the pinyin alphabet",
        {"42": SCRIPTS["pinyin-a"], "70": char_cnn(alphabet="pinyin-a", symbols=70)},
    ),
    "script": Experiment("Huang: hanzi against pinyin", SCRIPTS),
    "segmentation": Experiment(
        "Huang: word segmentation",
        {
            "hanzi": SCRIPTS["hanzi"],
            "hanzi, segmented": char_cnn(segment=True),
            "pinyin-a": SCRIPTS["pinyin-a"],
            "pinyin-a, segmented": char_cnn(alphabet="pinyin-a", segment=True),
        },
    ),
    "typos": Experiment(
        "Homophone typos",
        {
            "hanzi": SCRIPTS["hanzi"],
            "pinyin-a": SCRIPTS["pinyin-a"],
            "words": char_cnn(alphabet="words"),
            "hanzi, all rows": [Trial("char-cnn", data="thucnews")],
            "pinyin-a, all rows": [Trial("char-cnn", PINYIN, "thucnews")],
            "fold": [Trial("fold")],
            "fold --typos": [Trial("fold", {"typos": True})],
        },
        by_typo_rate,
        "test accuracy, %",
        "typos, % of characters",
    ),
    "inputs": Experiment(
        "Falcon: one-hot PCA against word2vec",
        falcon_inputs("hanzi", 2048) | falcon_inputs("words", 4096),
    ),
    "branches": Experiment(
        "Falcon: each branch, and both", each("resnet", "densenet", "falcon"), by_class, "F1, %"
    ),
    "shuffle": Experiment(
        "Falcon: the channel shuffle",
        {"on": [Trial("falcon")], "off": [Trial("falcon", {"no_shuffle": True})]},
    ),
    "size": Experiment(
        "Falcon: error against training size",
        {arch: [Trial(arch, rows=rows) for rows in SIZES] for arch in FALCON_AND_RIVALS},
        by_rows,
        "test error, %",
        "training rows",
    ),
    "time": Experiment(
        "Falcon: error against training time",
        FALCON_AND_RIVALS,
        by_seconds,
        "dev error, %",
        "seconds",
    ),
    "full": Experiment("All of thucnews", in_full(PROPOSED_AND_TEXT_CNN, "thucnews")),
    "full-sogou": Experiment("Sogou articles", in_full(PROPOSED_AND_TEXT_CNN, "sogou")),
    "full-script": Experiment(
        "Huang: hanzi against pinyin, on all rows",
        in_full(SCRIPTS, "thucnews", "sogou"),
        by_data_set,
        "test accuracy, %",
    ),
    "full-script-long": Experiment(
        "Huang: hanzi against pinyin, on all rows for twice the epochs",
        in_full(
            {"hanzi": char_cnn(epochs=12), "pinyin-a": char_cnn(epochs=12, **PINYIN)}, "thucnews"
        ),
    ),
}
