"""From Python strings to the code points that every model takes, in training and in serving."""

from codecs import utf_32_le_decode, utf_32_le_encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fenlei import spec
from fenlei._util.arrays import Ints
from fenlei.errors import InputError

Indices = NDArray[np.intp]


_NON_BLANK = np.ones(0x10000, np.bool_)  # the last entry stands for all higher code points
_NON_BLANK[[code for first, last in spec.BLANK_RANGES for code in range(first, last + 1)]] = False
INVISIBLE = [code for first, last in spec.INVISIBLE_RANGES for code in range(first, last + 1)]


def as_list(texts: Iterable[str]) -> list[str]:
    if type(texts) is list:
        return texts
    if isinstance(texts, str | bytes):
        raise InputError("Expected a list of texts, but got one string. Write [text].")
    # Going through these would give their keys or their columns, not their texts.
    if isinstance(texts, Mapping) or hasattr(texts, "columns") or not hasattr(texts, "__iter__"):
        raise InputError(
            f"Expected a list of texts, but got a {type(texts).__name__}. "
            'Pass the texts alone, such as table["text"].'
        )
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

    def decode(self) -> list[str]:
        whole = utf_32_le_decode(self.code_points.tobytes(), "surrogatepass")[0]
        spans = zip(self.starts.tolist(), (self.starts + self.lengths).tolist(), strict=True)
        return [whole[start:end] for start, end in spans]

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


def encode(texts: list[str], rules: spec.Rules = spec.NO_CLEANING) -> Encoded:
    """The texts after the cleaning `rules`, without white space at their ends."""
    from fenlei.text.cleaning import clean  # a client needs this module, but not Numba

    joined = np.frombuffer(join(texts, "\0"), np.uint32)
    if len(joined) - np.count_nonzero(joined) >= max(len(texts), 1):
        return encode([one.replace("\0", "") for one in texts], rules)
    code_points, lengths = clean(rules, joined, len(texts))
    return _trimmed(Encoded(code_points.view(np.int32), lengths.cumsum() - lengths, lengths))


def _trimmed(texts: Encoded) -> Encoded:
    starts, ends = texts.starts, texts.starts + texts.lengths
    edges = np.concatenate([starts, ends - 1])[np.tile(texts.lengths > 0, 2)]
    if _NON_BLANK.take(texts.code_points[edges], mode="clip").all():
        return texts
    non_blank = np.flatnonzero(np.append(_NON_BLANK.take(texts.code_points, mode="clip"), True))
    first, stop = non_blank.searchsorted(starts), non_blank.searchsorted(ends)
    lengths = np.where(stop > first, non_blank[stop - 1] + 1 - non_blank[first], 0)
    return Encoded(texts.code_points, np.where(lengths, non_blank[first], starts), lengths)
