"""Training rows held on the device, so that a step neither copies from the host nor waits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fenlei.text import Encoded, Indices
from fenlei_train.rows.examples import Examples


class Batch(NamedTuple):
    code_points: Tensor  # (rows, length)
    targets: Tensor  # (rows, labels)
    weights: Tensor  # (rows,)

    def share(self, rank: int, size: int) -> "Batch":
        """One of `size` parts, weighted so that the mean of their losses is the whole's loss."""
        if size == 1:
            return self
        total = len(self.weights)
        # Every process must take the step, so one with no row of its own takes one for nothing.
        rows = slice(rank, None, size) if rank < total else slice(1)
        scale = len(range(rank, total, size)) * size / total
        return Batch(self.code_points[rows], self.targets[rows], self.weights[rows] * scale)


class Feed:
    def __init__(self, examples: Examples, device: torch.device, room: float) -> None:
        """Rows that would take more than `room` bytes of the device stay on the host."""
        weights, targets = examples.row_weights(), examples.targets
        # Each row's labels, padded to the same number: all labels for all rows could be huge.
        counts = np.diff(targets.indptr)
        used = np.arange(counts.max()) < counts[:, None]
        labels, shares = np.zeros(used.shape, np.int64), np.zeros(used.shape, np.float32)
        labels[used], shares[used] = targets.indices, targets.data
        code_points = np.pad(examples.encoded.code_points, (0, 1))  # padding reads the last
        arrays = code_points, labels, shares, weights / weights.mean()

        self._device, self._label_count = device, examples.label_count
        fits = sum(array.nbytes for array in arrays) <= room
        self._home = device if fits else torch.device("cpu")
        self._code_points, self._labels, self._shares, self._weights = map(self._hold, arrays)

    def _hold(self, array: object) -> Tensor:
        return torch.as_tensor(array, device=self._home)

    def batches(self, texts: Encoded, groups: list[Indices]) -> Iterator[Batch]:
        """A batch for each group of rows. `texts` are the examples' own, cut or cropped."""
        starts, lengths = self._hold(texts.starts), self._hold(texts.lengths)
        held = self._hold(np.concatenate(groups)).split([len(group) for group in groups])
        for group, rows in zip(groups, held, strict=True):
            columns = torch.arange(int(texts.lengths[group].max(initial=1)), device=self._home)
            places = torch.where(columns < lengths[rows, None], starts[rows, None] + columns, -1)
            targets = torch.zeros(len(group), self._label_count, device=self._home)
            targets.scatter_add_(1, self._labels[rows], self._shares[rows])
            parts = self._code_points[places], targets, self._weights[rows]
            yield Batch(*(part.to(self._device, non_blocking=True) for part in parts))
