"""What a model said. Every protocol writes its reply from here."""

from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from fenlei._util.arrays import Floats, regroup
from fenlei.evaluation.explanation import Span
from fenlei.labels import NO_LABEL, LabelSpace


class ScoredLabel(Struct, gc=False):
    label: str
    score: float


class Result(Struct, omit_defaults=True, gc=False):
    """The answer for one text.

    `label` is null if the model is `unsure` or the text has nothing to read, and `score` is the
    best label's all the same. A multi-label model lists all that it gives in `labels`. `cut` says
    that the text is longer than the model reads. `top` and `spans` are there on request.
    """

    label: str | None
    score: float
    unsure: bool = False
    cut: bool = False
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
        if self.cut:
            result.cut = row in self._cut_rows
        if top_k:
            (pairs,) = self.space.top(self.scores[row : row + 1], top_k)
            result.top = [ScoredLabel(*pair) for pair in pairs]
        if self.spans:
            result.spans = self.spans[row]
        return result

    @cached_property
    def _chosen_by_row(self) -> list[list[ScoredLabel]]:
        names = [self.space.names[label] for label in self.chosen]
        return regroup(list(map(ScoredLabel, names, self.chosen_scores)), self.chosen_counts)

    @cached_property
    def _cut_rows(self) -> set[int]:
        return set(self.cut)
