"""From chunks of texts to the columns of results that `fenlei predict` writes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fenlei._util.arrays import Floats, regroup
from fenlei.data.table import Chunk, Columns

if TYPE_CHECKING:
    from fenlei.classifier import Classifier

Rows = Iterable[tuple[Chunk, list[str]]]

_CHUNK_SCORES = 2_000_000  # bounds a chunk's memory when labels are many
_CHEAP_CHUNK_ROWS = 20_000  # enough that threads seldom wait for the GIL
_HEAVY_CHUNK_ROWS = 512  # few enough to keep the progress bar moving
_CHUNKS_AHEAD = 3


@dataclass
class Labeller:
    """Turns texts into columns of results: `label`, `score`, and those that are asked for.

    Attributes:
        top_k: Also give this many best labels, as `top_labels` and `top_scores`.
        explain: Also give the `spans` of each text that speak most for its label.
        counts: How many `rows` were labelled so far, and how many were `empty`, `unsure` or `cut`.
    """

    model: "Classifier"
    top_k: int | None = None
    explain: bool = False
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def chunk_rows(self) -> int:
        """How many rows a chunk should have for this model."""
        cheap = self.model.backend.inline and not self.explain
        most = _CHEAP_CHUNK_ROWS if cheap else _HEAVY_CHUNK_ROWS
        return min(most, _CHUNK_SCORES // len(self.model.labels))

    def stream(self, rows: Rows, *, read_ahead: bool) -> Iterator[tuple[Chunk, list[str], Columns]]:
        """Each chunk with its results, in order.

        Backends score without the GIL, so the next chunks are scored while this one is written.
        """
        waiting: deque[tuple[Chunk, list[str], Future[Floats]]] = deque()

        def finished(keep: int) -> Iterator[tuple[Chunk, list[str], Columns]]:
            while len(waiting) > keep:
                chunk, texts, scores = waiting.popleft()
                yield chunk, texts, self._results(texts, scores.result())

        # A heavy backend has threads of its own.
        with ThreadPoolExecutor(2 if self.model.backend.inline else 1) as pool:
            for chunk, texts in rows:
                waiting.append((chunk, texts, pool.submit(self.model.predict_proba, texts)))
                yield from finished(_CHUNKS_AHEAD if read_ahead else 0)
            yield from finished(0)

    def label(self, texts: list[str]) -> Columns:
        """The results for one chunk, with a row for each text."""
        return self._results(texts, self.model.predict_proba(texts))

    def _results(self, texts: list[str], scores: Floats) -> Columns:
        model, decider = self.model, self.model.space
        best = decider.ranked(scores, 1)[1].ravel()
        empty = np.flatnonzero(best == 0).tolist()
        labels: list[Any] = decider.answers(scores)
        results: Columns = {"label": labels}
        if decider.multi_label:
            results["score"] = regroup(_rounded(scores[decider.chosen(scores)]), map(len, labels))
            unlabelled = labels.count([])
        else:
            results["score"] = _with(_rounded(best), None, at=empty)
            unlabelled = labels.count(None)
        if self.top_k:
            places, top_scores = decider.ranked(scores, self.top_k)
            names = np.array(model.labels, object).take(places).tolist()
            results["top_labels"] = _with(names, [], at=empty)
            results["top_scores"] = _with(_rounded(top_scores), [], at=empty)
        if self.explain:
            results["spans"] = [model.explain(text) for text in texts]
        if model.info.max_length is not None:
            results["cut"] = model.was_cut(texts).tolist()
            self.counts["cut"] += sum(results["cut"])
        self.counts.update(rows=len(texts), empty=len(empty), unsure=unlabelled - len(empty))
        return results


def _rounded(scores: Floats) -> list[Any]:
    rounded: list[Any] = scores.astype(np.float64).round(4).tolist()
    return rounded


def _with(cells: list[Any], value: Any, *, at: Iterable[int]) -> list[Any]:
    for index in at:
        cells[index] = value
    return cells
