"""From chunks of texts to the columns of results that `fenlei predict` writes."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fenlei._util.arrays import Floats, regroup
from fenlei.data.table import Chunk, Columns
from fenlei.labels import NO_LABEL, Decisions
from fenlei.spec import LEVEL_SEPARATOR
from fenlei.text import Indices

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

    A tree's model also gives `level_1`, `level_1_score` and so on.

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
        model, space = self.model, self.model.space
        found = space.decide(scores)
        empty = np.flatnonzero(found.scores == 0).tolist()
        results: Columns = {"label": space.named(found)}
        if space.multi_label:
            results["score"] = regroup(_rounded(found.chosen_scores), found.counts.tolist())
            unlabelled = int(np.count_nonzero(found.counts == 0))
        else:
            results["score"] = _with(_rounded(found.scores), None, at=empty)
            unlabelled = int(np.count_nonzero(found.best == NO_LABEL))
        if space.hierarchy:
            results |= self._level_columns(found, scores)
        if self.top_k:
            places, top_scores = space.ranked(scores, self.top_k)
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

    @cached_property
    def _levels(self) -> list[tuple[Indices, NDArray[Any]]]:
        """For each level, every answer's node there and that node's own name, or NO_LABEL and None.

        A last entry stands for no answer, so that NO_LABEL indexes it.
        """
        space = self.model.space
        own = np.array([*(name.split(LEVEL_SEPARATOR)[-1] for name in space.names), None], object)
        levels = map(np.array, zip_longest(*space.paths, [], fillvalue=NO_LABEL))
        return [(nodes, own[nodes]) for nodes in levels]

    def _level_columns(self, found: Decisions, scores: Floats) -> Columns:
        """With several labels a text, each cell is a list with an item for each of them."""
        space = self.model.space
        totals = space.totals(scores)
        columns: Columns = {}
        rows, ids = (
            space.pairs(found) if space.multi_label else (np.arange(len(scores)), found.best)
        )
        for depth, (nodes, names) in enumerate(self._levels, 1):
            stopped = np.flatnonzero(nodes[ids] == NO_LABEL).tolist()
            node_scores = _with(_rounded(totals[rows, nodes[ids]]), None, at=stopped)
            columns |= {f"level_{depth}": names[ids].tolist(), f"level_{depth}_score": node_scores}
        if not space.multi_label:
            return columns
        return {name: regroup(cells, found.counts.tolist()) for name, cells in columns.items()}


def _rounded(scores: Floats) -> list[Any]:
    rounded: list[Any] = scores.astype(np.float64).round(4).tolist()
    return rounded


def _with(cells: list[Any], value: Any, *, at: Iterable[int]) -> list[Any]:
    for index in at:
        cells[index] = value
    return cells
