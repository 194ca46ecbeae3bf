"""What a model said. Every protocol writes its reply from here."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from fenlei._util.arrays import Floats, regroup
from fenlei.evaluation.explanation import Span
from fenlei.labels import NO_LABEL, LabelSpace
from fenlei.spec import LEVEL_SEPARATOR


class ScoredLabel(Struct, omit_defaults=True, gc=False):
    label: str
    score: float
    levels: "list[ScoredLabel] | None" = None


class Result(Struct, omit_defaults=True, gc=False):
    """The answer for one text.

    `label` is null if the model is `unsure` or the text has nothing to read, and `score` is the
    best label's all the same. A multi-label model lists all that it gives in `labels`. `cut` says
    that the text is longer than the model reads. `top` and `spans` are there on request.
    In a tree, `levels` has each level of a label from the top, by its own name, with its score.
    """

    label: str | None
    score: float
    unsure: bool = False
    cut: bool = False
    levels: list[ScoredLabel] | None = None
    labels: list[ScoredLabel] | None = None
    top: list[ScoredLabel] | None = None
    spans: list[Span] | None = None


@dataclass
class Answers:
    """Columns, with a row for each text."""

    space: LabelSpace
    scores: Floats  # (texts, labels)
    best: list[int]  # ids in `space.names`. NO_LABEL if the text is empty or the model is unsure
    best_scores: list[float]  # 0 if the text is empty
    chosen: list[int]  # multi-label models only: the labels given, text after text
    chosen_scores: list[float]
    chosen_counts: list[int]  # and how many each text has
    cut: list[int]  # the rows that are longer than the model reads
    spans: list[list[Span]] | None = None

    def result(self, row: int, top_k: int) -> Result:
        names, best, score = self.space.names, self.best[row], self.best_scores[row]
        result = Result(None if best == NO_LABEL else names[best], score)
        if self.chosen_counts:
            result.labels = self._chosen_by_row[row]
        if best == NO_LABEL:
            result.unsure = score > 0 and not result.labels
        elif self.space.hierarchy:
            result.levels = self.levels(row, best)
        if self.cut:
            result.cut = row in self._cut_rows
        if top_k:
            (pairs,) = self.space.top(self.scores[row : row + 1], top_k)
            result.top = [ScoredLabel(*pair) for pair in pairs]
        if self.spans:
            result.spans = self.spans[row]
        return result

    def levels(self, row: int, answer: int) -> list[ScoredLabel]:
        names, totals = self.space.names, self._totals
        return [
            ScoredLabel(names[node].split(LEVEL_SEPARATOR)[-1], totals.item(row, node))
            for node in self.space.paths[answer]
        ]

    def given(self) -> list[list[int]]:
        """Each text's answers."""
        if self.space.multi_label:
            return regroup(self.chosen, self.chosen_counts)
        return [[] if best == NO_LABEL else [best] for best in self.best]

    def level_scores(self) -> list[float]:
        """Of every answer in turn, from the top."""
        paths, totals = self.space.paths, self._totals
        given = enumerate(self.given())
        return [totals.item(row, node) for row, ids in given for one in ids for node in paths[one]]

    @cached_property
    def _totals(self) -> Floats:
        return self.space.totals(self.scores)

    @cached_property
    def _chosen_by_row(self) -> list[list[ScoredLabel]]:
        names, scores, is_tree = self.space.names, iter(self.chosen_scores), self.space.hierarchy
        return [
            [
                ScoredLabel(names[one], next(scores), self.levels(row, one) if is_tree else None)
                for one in ids
            ]
            for row, ids in enumerate(self.given())
        ]

    @cached_property
    def _cut_rows(self) -> set[int]:
        return set(self.cut)
