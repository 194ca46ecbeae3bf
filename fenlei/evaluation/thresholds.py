"""How many rows are answered, and how many rightly, as the threshold rises."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from fenlei.evaluation.metrics import Outcome

THRESHOLDS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


class Coverage(Struct, frozen=True):
    """Counts of rows at one threshold. Each answered row is right, partly right or wrong.

    A partly right answer holds nothing false, but stops at a parent or lacks one of the labels.
    """

    threshold: float
    answered: int
    right: int
    partly_right: int
    wrong: int


def coverage(outcome: Outcome, thresholds: Iterable[float] = THRESHOLDS) -> list[Coverage]:
    """What `outcome`'s model would do with each threshold in place of its own."""
    return [_coverage_at(outcome, threshold) for threshold in thresholds]


def _coverage_at(outcome: Outcome, threshold: float) -> Coverage:
    space = outcome.space.at(threshold)
    found = space.decide(outcome.scores)
    rows, ids = space.pairs(found)
    cells = rows * len(outcome.names) + ids
    exact = outcome.truth.take(cells)
    on_path = outcome.truth_paths.take(cells) if space.hierarchy else exact
    if space.multi_label:
        hits = np.bincount(rows[exact], minlength=len(found.counts))
        is_right = (hits > 0) & (hits == found.counts) & (hits == outcome.label_counts)
        answered, right = int(np.count_nonzero(found.counts)), int(np.count_nonzero(is_right))
        wrong = int(np.count_nonzero(np.bincount(rows[~on_path])))
    else:
        answered, right = len(rows), int(np.count_nonzero(exact))
        wrong = answered - int(np.count_nonzero(on_path))
    return Coverage(threshold, answered, right, answered - right - wrong, wrong)
