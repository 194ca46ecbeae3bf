"""From scores to labels: the one place where thresholds are applied."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fenlei._util.arrays import Bools, Floats, Ints
from fenlei._util.compiling import compile_for
from fenlei.errors import InputError
from fenlei.spec import ModelInfo
from fenlei.text import Indices

Answer = str | list[str] | None
NO_LABEL = -1

_MOST_INSERTED = 128  # for more places than this, a full sort is quicker


def _find_best(scores: Floats, thresholds: Floats, best: Indices) -> None:
    """Compiled, because NumPy's overhead here would cost more than the model does on one text."""
    if scores.shape[1] != len(thresholds):
        raise ValueError("there must be one score for each label")
    for row in range(len(scores)):
        leader, top = 0, scores[row, 0]
        for label in range(1, len(thresholds)):
            leader = label if scores[row, label] > top else leader
            top = max(top, scores[row, label])
        best[row] = leader if top >= thresholds[leader] else NO_LABEL


def _find_top(scores: Floats, labels: Ints, values: Floats) -> None:
    """An insertion sort that keeps only the first places. Of equal scores, the earlier wins."""
    last = labels.shape[1] - 1
    for row in range(len(scores)):
        for label in range(scores.shape[1]):
            score, place = scores[row, label], min(label, last)
            if label <= last or score > values[row, last]:
                while place and score > values[row, place - 1]:
                    labels[row, place] = labels[row, place - 1]
                    values[row, place] = values[row, place - 1]
                    place -= 1
                labels[row, place], values[row, place] = label, score


def _find_chosen(scores: Floats, thresholds: Floats, best: Indices, chosen: Bools) -> None:
    for row in range(len(scores)):
        for label in range(len(thresholds)):
            chosen[row, label] = scores[row, label] >= thresholds[label]
        if best[row] != NO_LABEL:
            chosen[row, best[row]] = True


class Decider:
    """The arguments are those of `spec.ModelInfo`."""

    def __init__(
        self,
        labels: Sequence[str],
        thresholds: Sequence[float],
        multi_label: bool,
        best_threshold: float | None = None,
    ) -> None:
        self.labels, self.thresholds = list(labels), list(thresholds)
        self.multi_label, self.best_threshold = multi_label, best_threshold
        # Above zero, so that the all-zero scores of an empty text choose nothing.
        for_best = np.minimum(thresholds, np.inf if best_threshold is None else best_threshold)
        for_others = thresholds if multi_label else [np.inf] * len(labels)
        self._for_best, self._for_others = np.clip([for_best, for_others], 1e-30, None).astype(
            np.float32
        )
        self._names = np.array([*labels, None], dtype=object)  # NO_LABEL indexes the None
        scores, best = np.empty((0, 0), np.float32), np.empty(0, np.intp)
        self._find_best = compile_for(_find_best, scores, self._for_best, best)
        self._find_chosen = compile_for(_find_chosen, scores, self._for_others, best, scores > 0)
        self._find_top = compile_for(_find_top, scores, scores.view(np.int32), scores)

    @classmethod
    def of(cls, info: ModelInfo) -> "Decider":
        return cls(info.labels, info.thresholds, info.multi_label, info.best_threshold)

    def best(self, scores: Floats) -> Indices:
        """Each row's highest label, or NO_LABEL if that one is under its threshold."""
        best = np.empty(len(scores), np.intp)
        self._find_best(np.ascontiguousarray(scores, np.float32), self._for_best, best)
        return best

    def chosen(self, scores: Floats) -> Bools:
        """Which labels each row is given, as (rows, labels)."""
        scores, chosen = np.ascontiguousarray(scores, np.float32), np.empty(scores.shape, np.bool_)
        self._find_chosen(scores, self._for_others, self.best(scores), chosen)
        return chosen

    def answers(self, scores: Floats) -> list[Answer]:
        if not self.multi_label:
            return self._names[self.best(scores)].tolist()  # type: ignore[no-any-return]
        labels, width = self.labels, len(self.labels)
        answers: list[Any] = [[] for _ in range(len(scores))]
        for cell in self.chosen(scores).ravel().nonzero()[0].tolist():
            answers[cell // width].append(labels[cell % width])
        return answers

    def ranked(self, scores: Floats, k: int) -> tuple[Ints, Floats]:
        """Each row's `k` highest labels and their scores, best first, whatever the thresholds."""
        if k < 1:
            raise InputError(f"top-k must be 1 or more, not {k}.")
        shape = len(scores), min(k, scores.shape[1])
        if shape[1] > _MOST_INSERTED:
            order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
            return order.astype(np.int32), np.take_along_axis(scores, order, axis=1)
        labels, values = np.empty(shape, np.int32), np.empty(shape, np.float32)
        self._find_top(np.ascontiguousarray(scores, np.float32), labels, values)
        return labels, values

    def top(self, scores: Floats, k: int) -> list[list[tuple[str, float]]]:
        labels, values = self.ranked(scores, k)
        names, k = self.labels, labels.shape[1]
        pairs = list(zip(map(names.__getitem__, labels.ravel().tolist()), values.ravel().tolist()))  # noqa: B905
        return [pairs[at : at + k] if pairs[at][1] > 0 else [] for at in range(0, len(pairs), k)]
