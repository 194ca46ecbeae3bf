"""From scores to answers, for flat labels, several labels a text, and trees.

This is the one place where thresholds are applied.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from fenlei._util.arrays import Bools, Floats, Ints, regroup
from fenlei._util.compiling import compile_for
from fenlei.errors import InputError
from fenlei.spec import LEVEL_SEPARATOR, ModelInfo, checked_threshold
from fenlei.text import Indices

Answer = str | list[str] | None
NO_LABEL = -1

_MOST_INSERTED = 128  # for more places than this, a full sort is quicker
_ABOVE_ZERO = 1e-30  # the least threshold, so that a blank text's zeros choose nothing
_OWN, _AS_BEST = range(2)  # rows of thresholds: for any label, and for a text's highest


class Decisions(NamedTuple):
    """The answers for some texts, as columns. An id is a position in `LabelSpace.names`."""

    best: Indices  # each text's answer, or its highest label if it may have several; or NO_LABEL
    scores: Floats  # of that answer. With none, of the highest label; 0 for a blank text
    # If a text may have several labels: those given, text after text, and how many each has.
    chosen: Indices
    chosen_scores: Floats
    counts: Indices


def ancestors(path: str) -> list[str]:
    """Of a path in a tree, from the top down: `a##b##c` has `a` and `a##b`."""
    levels = path.split(LEVEL_SEPARATOR)
    return [LEVEL_SEPARATOR.join(levels[:depth]) for depth in range(1, len(levels))]


def canonical_path(path: str) -> str:
    """Without empty levels, or spaces around one."""
    return LEVEL_SEPARATOR.join(filter(None, map(str.strip, path.split(LEVEL_SEPARATOR)))) or path


def with_threshold(info: ModelInfo, threshold: float | None) -> ModelInfo:
    """With one threshold for every label, in place of those that training chose."""
    if (threshold := checked_threshold(threshold)) is None:
        return info
    thresholds = [float(threshold)] * len(info.labels)
    return structs.replace(info, thresholds=thresholds, best_threshold=None)


def _find_best(
    scores: Floats, thresholds: Floats, off_topic: bool, best: Indices, tops: Floats
) -> None:
    """Compiled, because NumPy's overhead here would cost more than the model does on one text."""
    for row in range(len(scores)):
        leader, top, rest = 0, scores[row, 0], np.float32(0)
        for label in range(1, scores.shape[1]):
            leader = label if scores[row, label] > top else leader
            top = max(top, scores[row, label])
        if off_topic:
            rest = np.float32(1) - scores[row].sum()
        best[row] = leader if top >= max(thresholds[_AS_BEST, leader], rest) else NO_LABEL
        tops[row] = top


def _add_up(scores: Floats, parents: Indices, upwards: Indices, totals: Floats) -> None:
    """Each node's score in a tree: its own and its descendants'."""
    for row in range(len(scores)):
        for node in range(len(parents)):
            totals[row, node] = scores[row, node] if node < scores.shape[1] else 0
        for node in upwards:
            total = totals[row, parents[node]] + totals[row, node]
            totals[row, parents[node]] = min(total, np.float32(1))


def _climb(
    totals: Floats, thresholds: Floats, depths: Indices, rests: Floats, best: Indices, tops: Floats
) -> None:
    """A text with no label gets the deepest inner node that is sure enough. Leaves have depth 0."""
    for row in range(len(totals)):
        if best[row] == NO_LABEL:
            rank = 0.0
            for node in range(len(depths)):
                total = totals[row, node]
                passes = depths[node] and total >= max(thresholds[_OWN, node], rests[row])
                if passes and 2 * depths[node] + total > rank:
                    best[row], rank = node, 2 * depths[node] + total
        if best[row] != NO_LABEL:
            tops[row] = totals[row, best[row]]


def _find_chosen(
    totals: Floats,
    thresholds: Floats,
    parents: Indices,
    upwards: Indices,
    passing: Ints,
    found: Decisions,
) -> int:
    """Every node that reaches its threshold, unless a descendant does. Returns their number."""
    count = 0
    for row in range(len(totals)):
        for node in range(len(parents)):
            passing[node] = totals[row, node] >= thresholds[_OWN, node]
        if found.best[row] != NO_LABEL:
            passing[found.best[row]] = 1
        for node in upwards:
            if passing[node]:
                passing[parents[node]] = 2
        first = count
        for node in range(len(parents)):
            if passing[node] == 1:
                found.chosen[count], found.chosen_scores[count] = node, totals[row, node]
                count += 1
        found.counts[row] = count - first
    return count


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


class LabelSpace:
    """A model's labels, and how its scores become answers.

    Attributes:
        labels: In the order of the model's scores.
        names: All that can be an answer: the labels, then a tree's other inner nodes.
        multi_label: Whether a text may have several answers.
        hierarchy: Whether names are paths of a tree.
        paths: For each name, the ids of its ancestors from the top, and then its own.
    """

    def __init__(self, info: ModelInfo, threshold: float | None = None) -> None:
        info = with_threshold(info, threshold)
        self.labels, self.multi_label = list(info.labels), info.multi_label
        self.hierarchy, self._off_topic = info.hierarchy, info.off_topic
        above = ancestors if info.hierarchy else lambda _: list[str]()
        inner = {name for label in self.labels for name in above(label)}
        self.names = self.labels + sorted(inner.difference(self.labels))
        ids = {name: index for index, name in enumerate(self.names)}
        self.paths = [[ids[one] for one in (*above(name), name)] for name in self.names]
        self._parents = np.array([[NO_LABEL, *path][-2] for path in self.paths], np.intp)
        lengths = np.array(list(map(len, self.paths)), np.intp)
        self._upwards = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths > 1)].copy()
        self._depths = lengths * [name in inner for name in self.names]
        self._answers = np.array([*self.names, None], dtype=object)  # NO_LABEL indexes the None

        # An inner node needs as much as the most demanding label below it.
        own = np.zeros(len(self.names), np.float32)
        for path, least in zip(self.paths, info.thresholds, strict=False):
            own[path] = np.maximum(own[path], least)
        as_best = own if info.best_threshold is None else np.minimum(own, info.best_threshold)
        self._thresholds = np.maximum([own, as_best], _ABOVE_ZERO).astype(np.float32)

        table, ids_, values = self._thresholds, self._parents, own
        self._no_ids, self._no_scores = ids_[:0], values[:0]
        self._find_best = compile_for(_find_best, table, table, False, ids_, values)
        self._find_top = compile_for(_find_top, table, table.view(np.int32), table)
        if self.hierarchy:
            self._add_up = compile_for(_add_up, table, ids_, ids_, table)
            self._climb = compile_for(_climb, table, table, ids_, values, ids_, values)
        if self.multi_label:
            found, flags = Decisions(ids_, values, ids_, values, ids_), values.view(np.int32)
            self._find_chosen = compile_for(_find_chosen, table, table, ids_, ids_, flags, found)

    def at(self, threshold: float | None) -> "LabelSpace":
        """The same labels with one other threshold for all; or with None, these."""
        if (threshold := checked_threshold(threshold)) is None:
            return self
        other = copy.copy(self)
        other._thresholds = np.full_like(self._thresholds, max(threshold, _ABOVE_ZERO))
        return other

    def _as_table(self, scores: Floats) -> Floats:
        scores = np.ascontiguousarray(scores, np.float32)
        if scores.ndim != 2 or scores.shape[1] != len(self.labels):
            raise InputError("There must be a row for each text, with one score for each label.")
        return scores

    def totals(self, scores: Floats) -> Floats:
        """Scores as (texts, names). That of a tree's node includes those of its descendants."""
        scores = self._as_table(scores)
        if not self.hierarchy:
            return scores
        totals = np.empty((len(scores), len(self.names)), np.float32)
        self._add_up(scores, self._parents, self._upwards, totals)
        return totals

    def decide(self, scores: Floats) -> Decisions:
        """The answers for scores of (texts, labels)."""
        totals = scores = self._as_table(scores)
        best, tops = np.empty(len(scores), np.intp), np.empty(len(scores), np.float32)
        self._find_best(scores, self._thresholds, self._off_topic, best, tops)
        if self.hierarchy:
            totals = self.totals(scores)
            rests = 1 - scores.sum(axis=1) if self._off_topic else np.zeros(len(best), np.float32)
            self._climb(totals, self._thresholds, self._depths, rests, best, tops)
        if not self.multi_label:
            return Decisions(best, tops, self._no_ids, self._no_scores, self._no_ids)
        ids, values = np.empty(totals.size, np.intp), np.empty(totals.size, np.float32)
        found = Decisions(best, tops, ids, values, np.empty(len(best), np.intp))
        flags = np.empty(len(self.names), np.int32)
        count = self._find_chosen(
            totals, self._thresholds, self._parents, self._upwards, flags, found
        )
        return Decisions(best, tops, ids[:count], values[:count], found.counts)

    def pairs(self, found: Decisions) -> tuple[Indices, Indices]:
        """Every answer that was given, as its text's row and its id."""
        if self.multi_label:
            return np.arange(len(found.best)).repeat(found.counts), found.chosen
        rows = np.flatnonzero(found.best != NO_LABEL)
        return rows, found.best[rows]

    def chosen(self, scores: Floats) -> Bools:
        """Which answers each text is given, as (texts, names)."""
        chosen = np.zeros((len(scores), len(self.names)), np.bool_)
        chosen[self.pairs(self.decide(scores))] = True
        return chosen

    def named(self, found: Decisions) -> list[Answer]:
        """For each text a name or None; or if it may have several, a list of names."""
        if not self.multi_label:
            return self._answers[found.best].tolist()  # type: ignore[no-any-return]
        answers: list[Any] = regroup(self._answers[found.chosen].tolist(), found.counts.tolist())
        return answers

    def answers(self, scores: Floats) -> list[Answer]:
        """As `Classifier.predict` gives them."""
        return self.named(self.decide(scores))

    def ranked(self, scores: Floats, k: int) -> tuple[Ints, Floats]:
        """Each row's `k` highest labels and their scores, best first, whatever the thresholds."""
        if k < 1:
            raise InputError(f"The number of best labels must be 1 or more, not {k}.")
        shape = len(scores), min(k, scores.shape[1])
        if shape[1] > _MOST_INSERTED:
            order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
            return order.astype(np.int32), np.take_along_axis(scores, order, axis=1)
        labels, values = np.empty(shape, np.int32), np.empty(shape, np.float32)
        self._find_top(np.ascontiguousarray(scores, np.float32), labels, values)
        return labels, values

    def top(self, scores: Floats, k: int) -> list[list[tuple[str, float]]]:
        """As `Classifier.predict_top` gives them."""
        labels, values = self.ranked(scores, k)
        names, k = self.labels, labels.shape[1]
        pairs = list(zip(map(names.__getitem__, labels.ravel().tolist()), values.ravel().tolist()))  # noqa: B905
        return [pairs[at : at + k] if pairs[at][1] > 0 else [] for at in range(0, len(pairs), k)]
