"""A server's answers, unpacked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fenlei._util.arrays import Floats, regroup
from fenlei.spec import LEVEL_SEPARATOR
from fenlei.v1 import classifier_pb2 as pb

# As in fenlei.labels, which would make every client import Numba.
Answer = str | list[str] | None


@dataclass(frozen=True, slots=True)
class Reply:
    """What one version of a model said. From `answers` on, each field has a row for each text."""

    model: str
    version: str
    labels: list[str]
    answers: list[Answer]
    best_scores: list[float]  # 0 for a text with nothing to read
    cut: list[bool]  # the text is longer than the model reads
    top: list[list[tuple[str, float]]]  # no rows unless top_k was given
    scores: Floats  # (texts, labels); no rows unless all_scores was asked for
    chosen_scores: list[list[float]]  # of each of a text's labels; no rows unless multi-label
    level_scores: list[list[list[float]]]  # of each of its answers, from the top; only in a tree

    def part(self, rows: slice) -> "Reply":
        """The same reply for some of its texts."""
        columns = self.answers[rows], self.best_scores[rows], self.cut[rows], self.top[rows]
        return Reply(
            self.model,
            self.version,
            [*self.labels],
            *columns,
            self.scores[rows].copy(),
            self.chosen_scores[rows],
            self.level_scores[rows],
        )


def unpack(responses: Sequence[pb.ClassifyBatchResponse]) -> Reply:
    """Join the replies to the parts of one input."""
    first = responses[0]
    labels = first.label_names[:]
    every = [*labels, *first.parent_names]
    names = [*every, None]  # the id -1 picks the None
    answers: list[Answer] = []
    best_scores: list[float] = []
    cut: list[bool] = []
    top: list[list[tuple[str, float]]] = []
    chosen_scores: list[list[float]] = []
    for response in responses:
        # A slice of a repeated field is a list, which is far quicker to go through than the field.
        if response.multi_label:
            chosen = [every[i] for i in response.chosen_ids[:]]
            answers += regroup(chosen, response.chosen_counts[:])
            chosen_scores += regroup(response.chosen_scores[:], response.chosen_counts[:])
        else:
            answers += [names[i] for i in response.label_ids[:]]
        best = response.scores[:]
        best_scores += best
        flags = [False] * len(best)
        for position in response.cut_texts:
            flags[position] = True
        cut += flags
        if ranked := [labels[i] for i in response.top_ids[:]]:
            pairs = list(zip(ranked, response.top_scores[:], strict=True))
            k = len(pairs) // len(best)
            top += [pairs[k * row : k * row + k] if s > 0 else [] for row, s in enumerate(best)]
    packed = bytearray().join(response.all_scores for response in responses)
    scores = np.frombuffer(packed, "<f4").reshape(-1, len(labels))
    levels = (
        _by_answer([s for response in responses for s in response.level_scores[:]], answers)
        if first.hierarchy
        else []
    )
    columns = answers, best_scores, cut, top, scores, chosen_scores, levels
    return Reply(first.model, first.model_version, labels, *columns)


def _by_answer(scores: list[float], answers: list[Answer]) -> list[list[list[float]]]:
    rows = [[one] if isinstance(one, str) else one or [] for one in answers]
    depths = (len(path.split(LEVEL_SEPARATOR)) for row in rows for path in row)
    return regroup(regroup(scores, depths), map(len, rows))
