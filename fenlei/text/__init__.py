"""From Python strings to the code points that every model takes, in training and in serving."""

from codecs import utf_32_le_encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fenlei import spec
from fenlei._util.arrays import Bools, Ints
from fenlei.errors import InputError

Indices = NDArray[np.intp]


def _outside(ranges: Sequence[tuple[int, int]]) -> Bools:
    table = np.ones(0x10000, np.bool_)  # the last entry stands for all higher code points
    for first, last in ranges:
        table[first : last + 1] = False
    return table


_VISIBLE, _INKED = _outside(spec.INVISIBLE_RANGES), _outside(spec.BLANK_RANGES)
INVISIBLE: list[int] = np.flatnonzero(~_VISIBLE).tolist()


def as_list(texts: Sequence[str]) -> list[str]:
    if type(texts) is list:
        return texts
    if isinstance(texts, str | bytes):
        raise InputError("Expected a list of texts, but got one string. Write [text].")
    return list(texts)


def join(texts: list[str], separator: str = "") -> bytes:
    """The texts end to end, as UTF-32."""
    try:
        return utf_32_le_encode(separator.join(texts), "surrogatepass")[0]
    except TypeError:
        row, value = next(pair for pair in enumerate(texts) if not isinstance(pair[1], str))
        raise InputError(f"Text {row} is a {type(value).__name__}, not a string.") from None


@dataclass(frozen=True)
class Encoded:
    """Texts as stretches of one run of visible code points."""

    code_points: Ints
    starts: Indices
    lengths: Indices

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Indices) -> "Encoded":
        return Encoded(self.code_points, self.starts[rows], self.lengths[rows])

    def cut(self, max_length: int | None) -> "Encoded":
        if max_length is None:
            return self
        return Encoded(self.code_points, self.starts, np.minimum(self.lengths, max_length))

    def padded(self) -> Ints:
        """(texts, longest), padded with zeros, and at least one column wide."""
        columns = np.arange(self.lengths.max(initial=1))
        inside = columns < self.lengths[:, None]
        batch = np.zeros(inside.shape, np.int32)
        batch[inside] = self.code_points[(self.starts[:, None] + columns)[inside]]
        return batch

    def batches(self, budget: int, max_rows: int = 1024) -> Iterator[tuple[Indices, Ints]]:
        """(rows, padded batch) pairs of like lengths: `budget` positions at most, or one text."""
        order = np.argsort(-self.lengths, kind="stable")
        start = 0
        while start < len(order):
            count = budget // max(1, int(self.lengths[order[start]]))
            rows = order[start : start + min(max(1, count), max_rows)]
            yield rows, self.take(rows).padded()
            start += len(rows)


def encode(texts: list[str]) -> Encoded:
    code_points = np.frombuffer(join(texts), np.int32)
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    visible = _VISIBLE.take(code_points, mode="clip")
    if not visible.all():
        owners = np.searchsorted(lengths.cumsum(), np.flatnonzero(~visible), side="right")
        lengths -= np.bincount(owners, minlength=len(texts))
        code_points = code_points[visible]
    return _trimmed(Encoded(code_points, lengths.cumsum() - lengths, lengths))


def _trimmed(texts: Encoded) -> Encoded:
    starts, ends = texts.starts, texts.starts + texts.lengths
    edges = np.concatenate([starts, ends - 1])[np.tile(texts.lengths > 0, 2)]
    if _INKED.take(texts.code_points[edges], mode="clip").all():
        return texts
    inked = np.flatnonzero(np.append(_INKED.take(texts.code_points, mode="clip"), True))
    first, stop = inked.searchsorted(starts), inked.searchsorted(ends)
    lengths = np.where(stop > first, inked[stop - 1] + 1 - inked[first], 0)
    return Encoded(texts.code_points, np.where(lengths, inked[first], starts), lengths)
