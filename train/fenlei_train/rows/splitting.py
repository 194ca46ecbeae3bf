"""Which rows train a model and which judge it. Duplicates always stay on one side."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fenlei._util.arrays import Bools
from fenlei.data import Dataset
from fenlei.errors import DataError
from fenlei.text import Indices
from fenlei_train.rows.examples import Examples

Say = Callable[[str], None]

DEV_SHARE = 0.1
MAX_DEV_ROWS = 5000  # more would steady no estimate that matters, and cost training rows
MIN_ROWS_TO_SPARE_ONE = 5
FOLDS = 5
NO_FOLD = -1
_ENOUGH_DEV_ROWS = 200  # once the folds that have run hold this many, the rest are left out


class Split(NamedTuple):
    train: Examples
    dev: Examples  # may be empty


def _groups_by_label(examples: Examples, seed: int) -> list[list[list[int]]]:
    """Groups of duplicates, shuffled, and filed under the rarest label that any of them has."""
    counts = examples.counts.tolist()
    ends, columns = examples.targets.indptr.tolist(), examples.targets.indices.tolist()
    groups = examples.duplicate_groups()
    strata = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(groups)):
        labels = (label for row in groups[index] for label in columns[ends[row] : ends[row + 1]])
        strata[min(labels, key=counts.__getitem__, default=-1)].append(groups[index])
    return list(strata.values())


def _apart(examples: Examples, held_out: Bools) -> Split:
    return Split(examples.take(np.flatnonzero(~held_out)), examples.take(np.flatnonzero(held_out)))


def hold_out(examples: Examples, seed: int) -> Split:
    """A stratified split, in which every label keeps training rows."""
    share = min(DEV_SHARE, MAX_DEV_ROWS / len(examples))
    held_out = np.zeros(len(examples), np.bool_)
    for groups in _groups_by_label(examples, seed):
        if len(groups) >= MIN_ROWS_TO_SPARE_ONE:
            quota = max(1, round(share * sum(map(len, groups))))
            left = quota
            for group in groups:
                if len(group) <= min(left, max(quota // 2, 2)):  # no one text may fill it
                    held_out[group] = True
                    left -= len(group)
    return _apart(examples, held_out)


def fold_of_rows(examples: Examples, seed: int, folds: int, *, keep_lone: bool = False) -> Indices:
    """Stratified folds. With `keep_lone`, a label's only text is in NO_FOLD, and always trains."""
    strata = _groups_by_label(examples, seed)
    groups = (group for groups in strata if len(groups) > keep_lone for group in groups)
    assigned = np.full(len(examples), NO_FOLD, np.intp)
    for index, group in enumerate(groups):
        assigned[group] = index % folds
    return assigned


def cross_validate(examples: Examples, seed: int, *, every_fold: bool) -> list[Split]:
    """Splits that each hold out one fold, and last one that trains on all rows."""
    assigned, splits = fold_of_rows(examples, seed, FOLDS, keep_lone=True), list[Split]()
    for fold in range(assigned.max() + 1):
        splits.append(_apart(examples, assigned == fold))
        # Counted without repeats, which tell nothing new.
        if not every_fold and sum(len(set(s.dev.fingerprints)) for s in splits) >= _ENOUGH_DEV_ROWS:
            break
    return [*splits, _apart(examples, np.zeros(len(examples), np.bool_))]


def given_dev(given: Dataset, train: Examples, labels: list[str], say: Say) -> Examples:
    """The dev rows that can judge the model: of its labels, and not among its training rows."""
    known = set(labels)
    usable = [row for row, names in enumerate(given.labels) if known.issuperset(names)]
    if unknown_labels := sorted({name for names in given.labels for name in names} - known):
        say(
            f"{given.source}: {len(given.texts) - len(usable)} rows are left out, because no "
            f"training row has their label: {', '.join(unknown_labels)}"
        )
    texts, names = [given.texts[row] for row in usable], [given.labels[row] for row in usable]
    dev, seen = Examples.of(texts, names, labels, train.cleaning), set(train.fingerprints)
    dev = dev.take(np.flatnonzero([one not in seen for one in dev.fingerprints]))
    if len(dev) < len(usable):
        say(f"{given.source}: {len(usable) - len(dev)} repeats of training rows are left out.")
    if not dev.counts.any():
        raise DataError(f"{given.source}: has no new rows with the training rows' labels.")
    if absent := [labels[index] for index in np.flatnonzero(dev.counts == 0) if labels[index]]:
        say(f"{given.source}: has no rows of {', '.join(absent)}, so those scores are not tuned.")
    return dev
