"""A fold model's sizes and training recipe, from the data and the size allowed."""

from dataclasses import dataclass

import numpy as np

from fenlei.errors import InputError, option
from fenlei_train.architectures.alphabet import MAX_CHARACTERS, Alphabet
from fenlei_train.loop import Recipe, Task

DEFAULT_SIZE = 11_800_000
# With more labels than a row has bytes to spare, it is packed into this rank and these entries.
_PACKED, _PACKED_TIGHTLY = (32, 24), (16, 8)
_TIGHT = 3_000_000  # bytes

_CROP = 512
_USUAL_LENGTH = 200  # longer texts teach more in an epoch, so they get fewer
_LEARNING_RATE = 3e-3
_DECAY_AN_EPOCH = 0.2  # so a small file, which is easier to learn by heart, forgets more a step
_GRAPH_BYTES = 36_000  # operations and metadata, but for what each label adds
_LABEL_BYTES = 70  # its threshold, its count of rows and its scores for the probes
_ALPHABET_BYTES = 150_000  # its pages, at most, for ordinary Chinese text
_CHARACTER_SHARE = 1 / 6


@dataclass(frozen=True)
class Plan:
    size: int
    labels: int
    name_bytes: int
    characters: int
    width: int
    maps: int  # 0 for no convolution
    rank: int
    entries: int  # 0 if rows are stored whole
    word_share: float  # of the room, at most, for the vectors of words that training rows hold
    recipe: Recipe

    def room(self, alphabet: Alphabet) -> int:
        """The bytes left for words and trie nodes."""
        tables = 4 * (alphabet.pages.numel() + alphabet.symbols.numel())
        symbols = alphabet.size.symbols * (self.word_bytes + self.node_bytes)
        room = self.size - self.fixed_bytes - tables - symbols
        # Thousands of labels make a head that fills the default size alone.
        return max(room, 6_000_000 if self.size == DEFAULT_SIZE else 0)

    @property
    def fixed_bytes(self) -> int:
        floats = self.maps * (4 * self.width + 1) + (self.maps + self.rank + 1) * self.labels
        return _GRAPH_BYTES + _LABEL_BYTES * self.labels + self.name_bytes + 4 * floats

    @property
    def word_bytes(self) -> int:
        return self.width + 1

    @property
    def node_bytes(self) -> int:
        return 3 * 4 + _row_bytes(self.rank, self.entries)


def _row_bytes(rank: int, entries: int) -> int:
    return rank + 1 + (3 * entries + 1 if entries else 0)


def make(task: Task) -> Plan:
    labels, rows = task.train.label_count, len(task.train)
    size = min(task.settings.max_size or DEFAULT_SIZE, DEFAULT_SIZE)
    tight = size < _TIGHT
    rank, entries = _PACKED_TIGHTLY if tight else _PACKED
    if labels <= 1.25 * _row_bytes(rank, entries):  # packing would save too little for its loss
        rank, entries = labels, 0
    width, maps = (16, 64) if tight else (64, 128 if labels <= 32 else 256)
    word_share = 0.1 if tight else 0.3
    if task.settings.preset == "fast" or not task.has_rows:
        width = maps = word_share = 0
    batch_size = int(np.clip(rows // 64, 16, 128))
    length = max(task.train.encoded.cut(_CROP).lengths.mean() / _USUAL_LENGTH, 1)
    epochs = round(np.clip(16 * (10_000 / rows) ** 0.3 / length, 3, 30))
    recipe = Recipe(
        epochs=task.settings.epochs or epochs,
        batch_size=batch_size,
        learning_rate=_LEARNING_RATE,
        weight_decay=min(1.0, _DECAY_AN_EPOCH / (_LEARNING_RATE * rows / batch_size)),
        anneal=True,
        smoothing=0.15,
        crop=_CROP,
    )
    plan = Plan(
        size=size,
        labels=labels,
        # The metadata names each label twice. The default size has room to spare for that.
        name_bytes=len("".join(task.labels).encode()) * (2 if task.settings.max_size else 1),
        characters=min(
            MAX_CHARACTERS, int(size * _CHARACTER_SHARE) // (width + _row_bytes(rank, entries) + 13)
        ),
        width=width,
        maps=maps,
        rank=rank,
        entries=entries,
        word_share=word_share,
        recipe=recipe,
    )
    least = (plan.fixed_bytes + _ALPHABET_BYTES) / (1 - _CHARACTER_SHARE)
    if task.settings.max_size and task.settings.max_size < least:
        raise InputError(
            f"{option('max_size')} is too small for {labels} labels: "
            f"they need {least // 1000 + 1:.0f}KB."
        )
    return plan
