"""A new model beside an old one on the same rows: what changed, and whether it is a regression."""

import numpy as np
from msgspec import Struct

from fenlei._util.arrays import Bools
from fenlei.data import Dataset
from fenlei.evaluation.metrics import Outcome, sign_test

# Of two equally good models, one is called worse at most this often. Half goes to the overall
# test, and half is shared among the labels (Bonferroni's correction).
SIGNIFICANCE_LEVEL = 0.05


class Change(Struct, frozen=True):
    """How one label fares in the new model against the old."""

    old_f1: float
    new_f1: float
    lost: int  # rows of this label that only the old model finds
    gained: int
    regressed: bool


class Flip(Struct, frozen=True):
    """A row that the two models answer differently."""

    row: int
    text: str
    truth: list[str]
    old: list[str]
    new: list[str]


class Comparison(Struct, frozen=True):
    """`regressed` if the new model is significantly worse, overall or on any label."""

    old_accuracy: float
    lost: int  # rows that only the old model gets right
    gained: int
    regressed: bool
    labels: dict[str, Change]
    flips: list[Flip]  # rows whose answer changed; the newly wrong come first


def compare(new: Outcome, old: Outcome, data: Dataset) -> Comparison:
    """Compare two models' outcomes on the rows of `data`, with sign tests."""
    before, after = old.evaluate(), new.evaluate()
    present = [name for name, score in after.labels.items() if score.rows]
    labels = {}
    for name in present:
        lost, gained = _changes(_found(old, name), _found(new, name))
        regressed = sign_test(lost, gained) < SIGNIFICANCE_LEVEL / 2 / len(present)
        labels[name] = Change(
            before.labels[name].f1, after.labels[name].f1, lost, gained, regressed
        )

    flips = []
    for row in np.argsort(new.right.astype(int) - old.right, kind="stable"):
        answers = [sorted(side.labels_of(side.chosen[row])) for side in (old, new)]
        if answers[0] != answers[1]:
            flips.append(
                Flip(int(data.rows[row]), data.texts[row], list(data.labels[row]), *answers)
            )
    lost, gained = _changes(old.right, new.right)
    regressed = sign_test(lost, gained) < SIGNIFICANCE_LEVEL / 2
    regressed |= any(change.regressed for change in labels.values())
    return Comparison(before.accuracy, lost, gained, regressed, labels, flips)


def _found(outcome: Outcome, name: str) -> Bools:
    column = outcome.names.index(name)
    return outcome.truth[:, column] & outcome.chosen[:, column]


def _changes(old: Bools, new: Bools) -> tuple[int, int]:
    return int((old & ~new).sum()), int((new & ~old).sum())
