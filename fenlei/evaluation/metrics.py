"""How good a model's answers are on labelled rows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fenlei._util.arrays import Bools, Floats
from fenlei._util.files import StrPath
from fenlei.data import Dataset, ReadOptions, read_labelled
from fenlei.labels import LabelSpace
from fenlei.spec import ModelInfo

_BINS = 15  # of equal width, for the expected calibration error


class LabelScore(Struct, frozen=True):
    """One label's scores, from 0 to 1. `rows` is its support: the rows that truly have it."""

    rows: int
    precision: float
    recall: float
    f1: float


class Bin(Struct, frozen=True):
    """Answers of like score: how many, their mean score, and the share that was right."""

    rows: int
    score: float
    accuracy: float


class Evaluation(Struct, frozen=True):
    """A model's scores on labelled rows, each from 0 to 1.

    A row counts towards `accuracy` if all its labels are right, which an unsure answer is not.
    `answered` is the share of rows that were given a label, and `precision` the share of given
    labels that were right. `unknown_labels` counts the rows of each label that the data has and
    the model has not; those are errors.
    """

    rows: int
    accuracy: float
    macro_f1: float
    micro_f1: float
    answered: float
    precision: float
    calibration_error: float
    labels: dict[str, LabelScore]
    unknown_labels: dict[str, int]
    reliability: list[Bin]


class Outcome:
    """A model's answers beside the true labels.

    `truth` and `chosen` are (rows, names), where `names` is the model's labels and then those that
    only the data has. `right` says for each row whether they are equal.

    Args:
        space: The model's `space`.
        scores: What its `predict_proba` gave, as (rows, labels).
        labels: Each row's true labels.
    """

    def __init__(self, space: LabelSpace, scores: Floats, labels: Sequence[Sequence[str]]) -> None:
        self.space, self.scores = space, scores
        # Rows have few distinct sets of labels, so the slow work is done once for each set.
        label_sets: dict[tuple[str, ...], int] = defaultdict(count().__next__)
        set_of_row = np.fromiter(
            map(label_sets.__getitem__, map(tuple, labels)), np.intp, len(labels)
        )
        unknown = sorted(set(chain(*label_sets)) - set(space.names))
        self.names = space.names + unknown
        column = {name: index for index, name in enumerate(self.names)}
        truths = np.zeros((len(label_sets), len(self.names)), np.bool_)
        for truth, label_set in zip(truths, label_sets, strict=True):
            truth[[column[name] for name in label_set]] = True
        self.truth: Bools = truths.take(set_of_row, axis=0)
        self.chosen = space.chosen(scores)
        if unknown:
            self.chosen = np.pad(self.chosen, [(0, 0), (0, len(unknown))])
        self.right: Bools = _sums(self.truth != self.chosen, axis=1) == 0

    def labels_of(self, row: Bools) -> list[str]:
        """The names in one row of `truth` or `chosen`."""
        return [self.names[index] for index in np.flatnonzero(row)]

    def candidates(self) -> tuple[Floats, Bools]:
        """The score of each candidate answer, before thresholds, and whether it is right."""
        truth = self.truth[:, : self.scores.shape[1]]
        if self.space.multi_label:
            # The many near-zero scores would outweigh the ones that matter.
            likely = self.scores >= 1 / _BINS
            return self.scores[likely], truth[likely]
        best, scores = self.space.ranked(self.scores, 1)
        return scores.ravel(), np.take_along_axis(truth, best, axis=1).ravel()

    def evaluate(self) -> Evaluation:
        """The scores over all rows, and for each label."""
        tables = self.truth & self.chosen, self.truth, self.chosen
        hits, actual, given = (_sums(table, axis=0).tolist() for table in tables)
        labels = {
            name: _label_score(*counts)
            for name, *counts in zip(self.names, hits, actual, given, strict=True)
            if any(counts)
        }
        overall = _label_score(sum(hits), sum(actual), sum(given))
        bins = _reliability(*self.candidates())
        gaps = sum(part.rows * abs(part.score - part.accuracy) for part in bins)
        return Evaluation(
            rows=len(self.truth),
            accuracy=float(self.right.mean()),
            macro_f1=sum(score.f1 for score in labels.values()) / max(len(labels), 1),
            micro_f1=overall.f1,
            answered=float(np.mean(_sums(self.chosen, axis=1) > 0)),
            precision=overall.precision,
            calibration_error=gaps / max(sum(part.rows for part in bins), 1),
            labels=labels,
            unknown_labels={
                name: labels[name].rows for name in self.names[len(self.space.names) :]
            },
            reliability=bins,
        )


def read_for(info: ModelInfo, paths: StrPath | Sequence[StrPath], read: ReadOptions) -> Dataset:
    """Labelled rows to judge a model on, read from the columns that it was trained on."""
    return read_labelled(
        paths,
        read,
        multi_label=info.multi_label,
        hierarchy=info.hierarchy or None,
        remembered=info.text_columns,
        remembered_labels=info.label_columns,
    )


def _sums(table: Bools, axis: int) -> NDArray[np.intp]:
    """As `table.sum(axis)`, and many times as fast where few cells are true."""
    rows, columns = np.divmod(np.flatnonzero(table), table.shape[1])
    return np.bincount(rows if axis else columns, minlength=table.shape[1 - axis])


def _label_score(hits: int, actual: int, given: int) -> LabelScore:
    return LabelScore(
        actual, hits / max(given, 1), hits / max(actual, 1), 2 * hits / max(actual + given, 1)
    )


def _reliability(scores: Floats, right: Bools) -> list[Bin]:
    index = np.minimum(scores * _BINS, _BINS - 1).astype(int)
    sums = zip(*(np.bincount(index, of).tolist() for of in (None, scores, right)), strict=True)
    return [Bin(rows, score / rows, hits / rows) for rows, score, hits in sums if rows]


def sign_test(losses: int, gains: int) -> float:
    """The one-sided p-value: how often chance alone makes so many of the changed rows worse."""
    changed = losses + gains
    whole = math.lgamma(changed + 1) - changed * math.log(2)
    terms = (whole - math.lgamma(k + 1) - math.lgamma(changed - k + 1) for k in range(gains + 1))
    return min(sum(map(math.exp, terms)), 1.0)
