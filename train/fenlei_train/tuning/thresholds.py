"""Choose, on dev rows, the score that each label needs before it is given."""

import numpy as np

from fenlei._util.arrays import Bools, Floats
from fenlei.errors import DataError, option

_OWN_THRESHOLD_ROWS = 50  # a label's own best threshold counts for half at this many dev rows
_BEST_LABEL_THRESHOLDS = (0.3, 0.2, 0.1, 0.05)  # no lower: a text on another topic gets no label


def for_best_f1(scores: Floats, truth: Bools) -> Floats:
    """For multi-label data: each label's best threshold, drawn towards the best common one."""
    common = _best_f1(scores.ravel(), truth.ravel())
    own = np.array([_best_f1(*column) for column in zip(scores.T, truth.T, strict=True)])
    rows = truth.sum(axis=0)
    trust = rows / (rows + _OWN_THRESHOLD_ROWS)
    return np.asarray(trust * own + (1 - trust) * common, np.float32)


def for_best_label(scores: Floats, truth: Bools, thresholds: Floats) -> float | None:
    """For multi-label data: a lower threshold for each row's highest label, if that raises F1.

    Where few rows have no label, the highest is often right though its score is low.
    """
    chosen, best = scores >= thresholds, scores == scores.max(axis=1, keepdims=True)
    return max(
        [None, *_BEST_LABEL_THRESHOLDS],
        key=lambda least: _f1(chosen | best & (scores >= (least or np.inf)), truth),
    )


def _f1(chosen: Bools, truth: Bools) -> float:
    return float(2 * (chosen & truth).sum() / max(chosen.sum() + truth.sum(), 1))


def _best_f1(scores: Floats, truth: Bools) -> float:
    candidates = np.array(sorted(np.arange(0.1, 0.91, 0.02), key=lambda value: abs(value - 0.5)))
    return float(max(candidates, key=lambda least: _f1(scores >= least, truth)))


def for_precision(scores: Floats, right: Bools, precision: float) -> tuple[float, str | None]:
    """The lowest threshold at which the answers given are right at least this often.

    `scores` and `right` describe each answer that the model would give with no threshold. One
    imagined wrong answer is added to the count, so that a short lucky streak proves nothing.
    Also returns a warning if the dev rows cannot support the promise.
    """
    order = np.argsort(-scores, kind="stable")
    scores, given = scores[order], np.arange(1, len(scores) + 1)
    ends_a_tie = np.diff(scores, append=-1) < 0
    reached = np.where(ends_a_tie, right[order].cumsum() / (given + 1), 0)
    enough = np.flatnonzero(reached >= precision)
    if not len(enough):
        raise DataError(
            f"{option('min_precision', precision)} would leave every text unanswered: the dev "
            f"rows support {int(reached.max(initial=0) * 100) / 100} at most. Ask for less."
        )
    # With this many answers, one standard error is a third of the error rate that is allowed.
    needed = round(9 * precision / (1 - precision))
    count = int(enough[-1]) + 1
    # Between two scores, so that rounding on another backend does not tip the last answer.
    threshold = (
        float(scores[count - 1] + scores[count]) / 2
        if count < len(scores)
        else 0.99 * float(scores[-1])
    )
    if count >= needed:
        return threshold, None
    return threshold, (
        f"The dev rows are too few to support {option('min_precision', precision)}: {count} "
        f"answers reach it, and about {needed} are needed. Give more rows with {option('dev')}, "
        "or ask for less."
    )
