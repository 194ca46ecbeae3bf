"""Labelled texts in the form that training uses, and their split into train and dev."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fenlei import text
from fenlei._util.arrays import Floats
from fenlei.text import Indices
from fenlei_train import lexicon

DEV_SHARE = 0.1
MAX_DEV_ROWS = 5000  # more would steady no estimate that matters, and cost training rows
MIN_ROWS_TO_SPARE_ONE = 5

_DROPPED = dict.fromkeys([*text.INVISIBLE, ord(" ")])


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    targets: sparse.csr_array  # (texts, labels): ones, or a teacher's probabilities

    @classmethod
    def of(cls, texts: list[str], names: Sequence[Sequence[str]], labels: list[str]) -> "Examples":
        index = {label: position for position, label in enumerate(labels)}
        rows = [sorted({index[name] for name in row}) for row in names]
        columns = np.fromiter((column for row in rows for column in row), np.int32)
        ends = np.cumsum([0, *map(len, rows)])
        ones = np.ones(len(columns), np.float32)
        return cls(texts, sparse.csr_array((ones, columns, ends), shape=(len(texts), len(labels))))

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Examples") -> "Examples":
        targets = sparse.vstack([self.targets, other.targets], format="csr")
        return Examples(self.texts + other.texts, sparse.csr_array(targets))

    def take(self, rows: Indices) -> "Examples":
        return Examples([self.texts[row] for row in rows], self.targets[rows])

    @cached_property
    def encoded(self) -> text.Encoded:
        return text.encode(self.texts)

    @property
    def label_count(self) -> int:
        return int(self.targets.shape[1])

    @property
    def counts(self) -> Floats:
        """Rows of each label."""
        return np.asarray(self.targets.sum(axis=0), np.float32)

    def dense_targets(self) -> Floats:
        return np.asarray(self.targets.toarray(), np.float32)

    def row_weights(self) -> Floats:
        """1, or more for rows of a label with under a third of its even share.

        So a rare class is not traded away for a sliver of accuracy, while ordinary imbalance
        leaves the scores calibrated.
        """
        counts = np.maximum(self.counts, 1)
        extra = np.maximum(counts.mean() / 3 / counts, 1) - 1
        return np.asarray(1 + self.targets @ extra, np.float32)


def fingerprint(one_text: str) -> str:
    """Equal for texts that differ only in script, width, case or spaces."""
    return one_text.translate(lexicon.load().folding).translate(_DROPPED)


def duplicate_groups(texts: list[str]) -> list[list[int]]:
    groups = defaultdict(list)
    for row, one_text in enumerate(texts):
        groups[fingerprint(one_text)].append(row)
    return list(groups.values())


def groups_by_label(examples: Examples, seed: int) -> list[list[list[int]]]:
    """Groups of duplicates, shuffled, and filed under the rarest label that any of them has."""
    counts = examples.counts.tolist()
    ends, columns = examples.targets.indptr.tolist(), examples.targets.indices.tolist()
    groups = duplicate_groups(examples.texts)
    strata = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(groups)):
        labels = (label for row in groups[index] for label in columns[ends[row] : ends[row + 1]])
        strata[min(labels, key=counts.__getitem__, default=-1)].append(groups[index])
    return list(strata.values())


def split(examples: Examples, seed: int) -> tuple[Examples, Examples]:
    """A stratified split. Duplicates stay on one side, and every label keeps training rows."""
    share = min(DEV_SHARE, MAX_DEV_ROWS / len(examples))
    held_out = np.zeros(len(examples), np.bool_)
    for groups in groups_by_label(examples, seed):
        if len(groups) >= MIN_ROWS_TO_SPARE_ONE:
            quota = max(1, round(share * sum(map(len, groups))))
            left = quota
            for group in groups:
                if len(group) <= min(left, max(quota // 2, 2)):  # no one text may fill it
                    held_out[group] = True
                    left -= len(group)
    return examples.take(np.flatnonzero(~held_out)), examples.take(np.flatnonzero(held_out))
