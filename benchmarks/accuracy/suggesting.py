"""Rows that `fenlei suggest` chooses, against rows taken at random. True labels play the person."""

from statistics import mean

import numpy as np

from benchmarks.accuracy.models import SEEDS, Figures
from benchmarks.common.data_sets import DATA_SETS
from fenlei.bulk.choosing import Chooser
from fenlei_train import TextClassifier

ROUND, CHOSEN, AT_RANDOM = 200, 2000, 2800


def against_random(name: str) -> Figures:
    """The first round is taken at random, since there is no model yet."""
    pool, test = DATA_SETS[name].read("train"), DATA_SETS[name].read("test")
    texts, labels = np.array(pool.texts, object), np.ravel(pool.labels)

    def fitted(rows: list[int]) -> TextClassifier:
        return TextClassifier(preset="fast").fit(texts[rows], labels[rows])

    def suggested(rows: list[int]) -> list[int]:
        while len(rows) < CHOSEN:
            model = fitted(rows)
            label_rows = np.unique(labels[rows], return_counts=True)[1].tolist()
            chooser = Chooser[int](ROUND, label_rows, texts[rows])
            chooser.add(pool.texts, model.predict_proba(pool.texts), range(len(texts)))
            rows = rows + chooser.chosen()
        return rows

    orders = [np.random.default_rng(seed).permutation(len(texts)).tolist() for seed in SEEDS]
    choices = {
        f"{CHOSEN} suggested": [suggested(order[:ROUND]) for order in orders],
        **{f"{size} at random": [one[:size] for one in orders] for size in (CHOSEN, AT_RANDOM)},
    }
    return {
        how: 100 * mean(fitted(rows).score(test.texts, np.ravel(test.labels)) for rows in each)
        for how, each in choices.items()
    }
