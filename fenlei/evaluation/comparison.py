"""A new model beside an old one on the same rows: what changed, and whether it is a regression."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from fenlei._util.arrays import Bools
from fenlei.evaluation.metrics import Outcome, sign_test

if TYPE_CHECKING:
    from fenlei.data import Dataset

# Of two equally good models, one is called worse at most this often. Half goes to the overall
# test, and half is shared among the labels and a tree's levels (Bonferroni's correction).
SIGNIFICANCE_LEVEL = 0.05


class Change(Struct, frozen=True):
    """How one label fares in the new model against the old."""

    old_f1: float
    new_f1: float
    lost: int  # rows of this label that only the old model finds
    gained: int
    regressed: bool


class LevelChange(Struct, frozen=True):
    """How one level of a tree fares. Rows are `lost` if only the old model is right down to it."""

    old_accuracy: float
    lost: int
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
    """`regressed` if the new model is significantly worse, overall or on any label or level."""

    old_accuracy: float
    lost: int  # rows that only the old model gets right
    gained: int
    regressed: bool
    labels: dict[str, Change]
    flips: list[Flip]  # rows whose answer changed; the newly wrong come first
    levels: list[LevelChange]  # from the top, if the outcomes are of trees


def compare(new: Outcome, old: Outcome, data: "Dataset") -> Comparison:
    """Compare two models' outcomes on the rows of `data`, with sign tests."""
    before, after = old.evaluate(), new.evaluate()
    present = [name for name, score in after.labels.items() if score.rows]
    # One model's tree may be the deeper. Its further levels count in the overall test.
    by_level = list(zip(old.right_by_level(), new.right_by_level(), strict=False))
    least_chance = SIGNIFICANCE_LEVEL / 2 / max(len(present) + len(by_level), 1)
    labels, levels = {}, []
    for was, now in by_level:
        lost, gained = _changes(was, now)
        regressed = sign_test(lost, gained) < least_chance
        levels.append(LevelChange(float(was.mean()), lost, gained, regressed))
    for name in present:
        lost, gained = _changes(_found(old, name), _found(new, name))
        regressed = sign_test(lost, gained) < least_chance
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
    regressed |= any(level.regressed for level in levels)
    return Comparison(before.accuracy, lost, gained, regressed, labels, flips, levels)


def _found(outcome: Outcome, name: str) -> Bools:
    column = outcome.names.index(name)
    return outcome.truth[:, column] & outcome.chosen[:, column]


def _changes(old: Bools, new: Bools) -> tuple[int, int]:
    return int((old & ~new).sum()), int((new & ~old).sum())
