"""Labelled texts in the form that training uses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fenlei import spec, text
from fenlei._util.arrays import Floats
from fenlei.text import Indices
from fenlei_train import lexicon

_RARE = 1 / 3  # of a label's even share of the rows


@dataclass(frozen=True)
class Examples:
    texts: list[str]  # as they were given
    targets: sparse.csr_array  # (texts, labels): ones, or a teacher's probabilities
    cleaning: spec.Rules = spec.NO_CLEANING

    @classmethod
    def of(
        cls,
        texts: list[str],
        names: Sequence[Sequence[str]],
        labels: list[str],
        cleaning: spec.Rules = spec.NO_CLEANING,
    ) -> "Examples":
        index = {label: position for position, label in enumerate(labels)}
        rows = [sorted({index[name] for name in row}) for row in names]
        columns = np.fromiter((column for row in rows for column in row), np.int32)
        ends = np.cumsum([0, *map(len, rows)])
        ones = np.ones(len(columns), np.float32)
        targets = sparse.csr_array((ones, columns, ends), shape=(len(texts), len(labels)))
        return cls(texts, targets, cleaning)

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Examples") -> "Examples":
        targets = sparse.vstack([self.targets, other.targets], format="csr")
        return replace(self, texts=self.texts + other.texts, targets=sparse.csr_array(targets))

    def take(self, rows: Indices) -> "Examples":
        return replace(self, texts=[self.texts[row] for row in rows], targets=self.targets[rows])

    def unlabelled(self, texts: list[str]) -> "Examples":
        """Other texts, cleaned as these are."""
        targets = sparse.csr_array((len(texts), self.label_count), dtype=np.float32)
        return replace(self, texts=texts, targets=targets)

    @cached_property
    def encoded(self) -> text.Encoded:
        return text.encode(self.texts, self.cleaning)

    @cached_property
    def fingerprints(self) -> list[str]:
        """Equal for texts that differ only in script, width, case, spaces or what is cleaned."""
        folding = lexicon.load().folding
        return [one.translate(folding).replace(" ", "") for one in self.encoded.decode()]

    @property
    def label_count(self) -> int:
        return int(self.targets.shape[1])

    @property
    def counts(self) -> Floats:
        """Rows of each label."""
        return np.asarray(self.targets.sum(axis=0), np.float32)

    def dense_targets(self) -> Floats:
        return np.asarray(self.targets.toarray(), np.float32)

    def label_names(self, labels: Sequence[str]) -> list[list[str]]:
        """Of each row. Columns past `labels` are left out."""
        rows = self.targets[:, : len(labels)].tolil().rows
        return [[labels[index] for index in row] for row in rows]

    def row_weights(self) -> Floats:
        """1, or more for rows of a rare label.

        So a rare class is not traded away for a little accuracy, while ordinary imbalance leaves
        the scores calibrated.
        """
        counts = np.maximum(self.counts, 1)
        extra = np.maximum(counts.mean() * _RARE / counts, 1) - 1
        return np.asarray(1 + self.targets @ extra, np.float32)

    def duplicate_groups(self) -> list[list[int]]:
        groups = defaultdict(list)
        for row, fingerprint in enumerate(self.fingerprints):
            groups[fingerprint].append(row)
        return list(groups.values())
