"""How good a model's answers are on labelled rows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fenlei._util.arrays import Bools, Floats
from fenlei.evaluation.intervals import Interval, wilson_interval
from fenlei.labels import LabelSpace, ancestors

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


class Level(Struct, frozen=True):
    """One level of a tree, where a path counts as its node at that level.

    `rows` have a true node there. `accuracy` is the share of all rows that are right down to it.
    """

    rows: int
    accuracy: float
    accuracy_interval: Interval
    macro_f1: float
    micro_f1: float


class Evaluation(Struct, frozen=True):
    """A model's scores on labelled rows, each from 0 to 1.

    A row counts towards `accuracy` if all its labels are right, which an unsure answer is not.
    A row with no true label, of which there are `off_topic_rows`, is right if it is `turned_away`.
    `answered` is the share of rows that were given a label, and `precision` the share of given
    labels that were right. `unknown_labels` counts the rows of each label that the data has and
    the model has not; those are errors.

    In a tree, an answer that stops at the right parent misses its label but is no false one.
    `levels` starts at the top, and is empty for flat labels.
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
    accuracy_interval: Interval  # 95%
    levels: list[Level]
    off_topic_rows: int
    turned_away: int


class Outcome:
    """A model's answers beside the true labels.

    `truth` and `chosen` are (rows, names), where `names` is the model's and then those that only
    the data has. `right` says for each row whether they are equal. `truth_paths` and
    `chosen_paths` also hold the ancestors of each, in a tree.

    Args:
        space: The model's `space`.
        scores: What its `predict_proba` gave, as (rows, labels).
        labels: Each row's true labels. An off-topic row has none.
        chosen: The answers as (rows, `space.names`), if other thresholds decided them.
    """

    def __init__(
        self,
        space: LabelSpace,
        scores: Floats,
        labels: Sequence[Sequence[str]],
        chosen: Bools | None = None,
    ) -> None:
        self.space, self.scores = space, scores
        # Rows have few distinct sets of labels, so the slow work is done once for each set.
        label_sets: dict[tuple[str, ...], int] = defaultdict(count().__next__)
        set_of_row = np.fromiter(
            map(label_sets.__getitem__, map(tuple, labels)), np.intp, len(labels)
        )
        above = ancestors if space.hierarchy else lambda _: list[str]()
        named = {node for name in set(chain(*label_sets)) for node in (*above(name), name)}
        unknown = sorted(named - set(space.names))
        self.names = space.names + unknown
        column = {name: index for index, name in enumerate(self.names)}
        self._ancestors = [[column[node] for node in above(name)] for name in self.names]
        self._depths = np.array([len(nodes) + 1 for nodes in self._ancestors])
        truths = np.zeros((len(label_sets), len(self.names)), np.bool_)
        for truth, label_set in zip(truths, label_sets, strict=True):
            truth[[column[name] for name in label_set]] = True
        self.truth: Bools = truths.take(set_of_row, axis=0)
        self.label_counts: NDArray[np.intp] = truths.sum(axis=1).take(set_of_row)
        self.chosen = space.chosen(scores) if chosen is None else chosen
        if unknown:
            self.chosen = np.pad(self.chosen, [(0, 0), (0, len(unknown))])
        self.right: Bools = _sums(self.truth != self.chosen, axis=1) == 0
        self.truth_paths = self._with_ancestors(self.truth)
        self.chosen_paths = self._with_ancestors(self.chosen)

    def _with_ancestors(self, table: Bools) -> Bools:
        if not self.space.hierarchy:
            return table
        parents = np.array([[node, *above][-1] for node, above in enumerate(self._ancestors)])
        (rows, nodes), table = _cells(table), table.copy()
        for _ in range(self._depths.max() - 1):
            nodes = parents[nodes]
            table[rows, nodes] = True
        return table

    def labels_of(self, row: Bools) -> list[str]:
        """The names in one row of `truth` or `chosen`."""
        return [self.names[index] for index in np.flatnonzero(row)]

    def right_by_level(self) -> list[Bools]:
        """For each level of a tree from the top, which rows are right down to it."""
        if not self.space.hierarchy:
            return []
        rows, nodes = _cells(self.truth_paths != self.chosen_paths)
        return [
            np.bincount(rows[self._depths[nodes] <= depth], minlength=len(self.truth)) == 0
            for depth in range(1, self._depths.max() + 1)
        ]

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
        """The scores over all rows, for each label, and for each level of a tree."""
        rows, ids = _cells(self.chosen)
        exact = self.truth[rows, ids]
        on_path = self.truth_paths[rows, ids] if self.space.hierarchy else exact
        hits, false = (np.bincount(ids[of], minlength=len(self.names)) for of in (exact, ~on_path))
        counts = np.array([hits, _sums(self.truth, axis=0), hits + false])
        # An inner node is no class of its own just because an answer stopped there.
        is_class = (counts[1] > 0) | (np.arange(len(self.names)) < len(self.space.labels))
        labels = {
            self.names[index]: _label_score(*counts[:, index].tolist())
            for index in np.flatnonzero(is_class & counts.any(axis=0))
        }
        bins = _reliability(*self.candidates())
        gaps = sum(part.rows * abs(part.score - part.accuracy) for part in bins)
        accuracy, off_topic = float(self.right.mean()), self.label_counts == 0
        return Evaluation(
            rows=len(self.truth),
            accuracy=accuracy,
            macro_f1=_macro_f1(counts[:, is_class]),
            micro_f1=_micro_f1(counts),
            answered=int(np.count_nonzero(np.bincount(rows))) / len(self.truth),
            precision=int(on_path.sum()) / max(len(ids), 1),
            calibration_error=gaps / max(sum(part.rows for part in bins), 1),
            labels=labels,
            unknown_labels={
                name: labels[name].rows
                for name in self.names[len(self.space.names) :]
                if name in labels
            },
            reliability=bins,
            accuracy_interval=wilson_interval(accuracy, len(self.truth)),
            levels=self._levels() if self.space.hierarchy else [],
            off_topic_rows=int(off_topic.sum()),
            turned_away=int(self.right[off_topic].sum()),
        )

    def _levels(self) -> list[Level]:
        truth, chosen = self.truth_paths, self.chosen_paths
        counts = np.array([_sums(table, axis=0) for table in (truth & chosen, truth, chosen)])
        (rows, nodes), levels = _cells(truth), []
        for depth, right in enumerate(self.right_by_level(), 1):
            here, accuracy = self._depths == depth, float(right.mean())
            levels.append(
                Level(
                    rows=int(np.count_nonzero(np.bincount(rows[here[nodes]]))),
                    accuracy=accuracy,
                    accuracy_interval=wilson_interval(accuracy, len(right)),
                    macro_f1=_macro_f1(counts[:, here]),
                    micro_f1=_micro_f1(counts[:, here]),
                )
            )
        return levels


def _cells(table: Bools) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """As `np.nonzero(table)`, and many times as fast where few cells are true."""
    return np.divmod(np.flatnonzero(table), table.shape[1])


def _sums(table: Bools, axis: int) -> NDArray[np.intp]:
    return np.bincount(_cells(table)[1 - axis], minlength=table.shape[1 - axis])


def _macro_f1(counts: NDArray[np.intp]) -> float:
    """`counts` is (hits, actual and given; labels). Labels that never occur are left out."""
    scores = [_label_score(*column).f1 for column in counts.T.tolist() if any(column)]
    return sum(scores) / max(len(scores), 1)


def _micro_f1(counts: NDArray[np.intp]) -> float:
    return _label_score(*counts.sum(axis=1).tolist()).f1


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
