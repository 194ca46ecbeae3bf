"""Which texts of a pool are most worth labelling: unsure, varied, and likely of a rare label."""

import re
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar
from unicodedata import normalize

import numpy as np

from fenlei import spec, text
from fenlei._util.arrays import Floats
from fenlei.errors import InputError

Item = TypeVar("Item")

MOST_CHOSEN = 10_000  # the time to choose grows with the square of the number

_CANDIDATES_EACH = 5  # for each text that is wanted, to leave room for variety
_RARITY_POWER = 0.25  # a label with a sixteenth of the rows is worth twice as much
_CHANCE = 0.05  # the spread of the noise on a priority, so that no one kind of text fills the list

_LEAST_CANDIDATES = 1000
_SKETCH_BITS = 9  # 512 buckets give a cosine to within about 0.05
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing
_NOT_WORDS = re.compile(r"[\W_]+")


class _Candidate(NamedTuple):
    priority: float
    label: int  # the likeliest


class Chooser(Generic[Item]):
    """Is shown a pool chunk by chunk, and keeps only a few times as many texts as are wanted.

    Args:
        count: How many texts are wanted.
        label_rows: How many labelled rows each label has, in the order of the scores.
        labelled: Texts that must not be chosen.
        multi_label: Whether each score stands by itself.
        cleaning: The model's rules. Texts that they make equal are repeats.
    """

    def __init__(
        self,
        count: int,
        label_rows: Sequence[int],
        labelled: Iterable[str] = (),
        *,
        multi_label: bool = False,
        cleaning: spec.Rules = spec.NO_CLEANING,
    ) -> None:
        if not 1 <= count <= MOST_CHOSEN:
            raise InputError(f"Ask for between 1 and {MOST_CHOSEN:,} texts, not {count:,}.")
        self._count, self._multi_label, self._cleaning = count, multi_label, cleaning
        self._room = max(_CANDIDATES_EACH * count, _LEAST_CANDIDATES)
        self._rows = np.array(label_rows, np.float32) + 1
        self._labelled = {"", *self._fingerprints(text.as_list(labelled))}
        self._kept: dict[str, tuple[_Candidate, Item]] = {}
        self._random = np.random.default_rng(0)

    def add(self, texts: list[str], scores: Floats, items: Sequence[Item]) -> None:
        """`scores` are (texts, labels). `items` are what `chosen` gives back for each text."""
        rarity = scores @ self._rows**-_RARITY_POWER / scores.sum(axis=1).clip(1e-9)
        chance = self._random.lognormal(0, _CHANCE, len(texts))
        priorities = self._doubts(scores) * rarity * chance
        labels = scores.argmax(axis=1)
        found = zip(self._fingerprints(texts), priorities.tolist(), labels.tolist(), strict=True)
        for row, (fingerprint, priority, label) in enumerate(found):
            if fingerprint not in self._labelled and scores[row, label]:
                self._kept.setdefault(fingerprint, (_Candidate(priority, label), items[row]))
        ranked = sorted(self._kept.items(), key=lambda pair: -pair[1][0].priority)
        self._kept = dict(ranked[: self._room])

    def chosen(self) -> list[Item]:
        """The best first. Each choice makes texts like it, and of its label, worth less."""
        if not self._kept:
            return []
        candidates, items = zip(*self._kept.values(), strict=True)
        priorities, labels = map(np.array, zip(*candidates, strict=True))
        sketches = np.stack(list(map(_sketch, self._kept)))  # (candidates, buckets)
        likeness, rows = np.zeros(len(items)), self._rows.copy()
        order: list[int] = []
        for _ in range(min(self._count, len(items))):
            worth = priorities * (1 - likeness) * ((self._rows / rows) ** _RARITY_POWER)[labels]
            worth[order] = -np.inf
            order.append(best := int(worth.argmax()))
            likeness = np.maximum(likeness, sketches @ sketches[best])
            rows[labels[best]] += 1
        return [items[index] for index in order]

    def _doubts(self, scores: Floats) -> Floats:
        """From 0 to 1: how near the model is to another answer."""
        rest = 1 - (scores.max(axis=1) if self._multi_label else scores.sum(axis=1))
        if self._multi_label:
            return np.asarray(np.maximum(1 - np.abs(2 * scores - 1).min(axis=1), rest))
        second, first = np.partition(np.column_stack([scores, rest]), -2, axis=1)[:, -2:].T
        return np.asarray(1 - (first - second))

    def _fingerprints(self, texts: list[str]) -> list[str]:
        """Equal for texts that differ only in width, case, spaces, marks or what is cleaned."""
        cleaned = text.encode(texts, self._cleaning).decode()
        return [_NOT_WORDS.sub("", normalize("NFKC", one).casefold()) for one in cleaned]


def _sketch(fingerprint: str) -> Floats:
    """A unit vector of a text's characters and their pairs, by the hashing trick."""
    codes = np.frombuffer(text.join([fingerprint]), np.uint32).astype(np.uint64)
    hashes = np.union1d(codes, codes[:-1] << np.uint64(32) | codes[1:]) * _GOLDEN_RATIO
    signs, buckets = np.divmod(
        (hashes >> np.uint64(63 - _SKETCH_BITS)).astype(int), 2**_SKETCH_BITS
    )
    sketch = np.bincount(buckets, 2 * signs - 1, 2**_SKETCH_BITS).astype(np.float32)
    return sketch / max(float(np.linalg.norm(sketch)), 1)
