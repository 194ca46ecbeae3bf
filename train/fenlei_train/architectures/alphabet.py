"""The first layer of every model: from code points to the symbols that it knows."""

from collections.abc import Iterable

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor, nn

from fenlei import spec, text
from fenlei._util.arrays import Ints
from fenlei_train import lexicon

FIRST_CHARACTER = 3  # after PAD, SPACE and UNKNOWN
MAX_CHARACTERS = 20_000


class AlphabetSize(Struct, frozen=True):
    symbols: int
    pages: int


class Alphabet(nn.Module):
    """A two-level table, in which pages with the same content are stored once."""

    pages: Tensor
    symbols: Tensor

    def __init__(self, size: AlphabetSize) -> None:
        super().__init__()
        self.size = size
        # Single columns, because a look-up exports as one plain Gather only in two dimensions.
        pages, symbols = spec.CODE_POINT_LIMIT // spec.PAGE_SIZE, size.pages * spec.PAGE_SIZE
        self.register_buffer("pages", torch.zeros(pages, 1, dtype=torch.int32))
        self.register_buffer("symbols", torch.zeros(symbols, 1, dtype=torch.int32))

    @classmethod
    def of(cls, characters: list[str]) -> "Alphabet":
        """`characters[i]`, and all that folds to it, becomes symbol FIRST_CHARACTER + i."""
        table = np.full(spec.CODE_POINT_LIMIT, spec.UNKNOWN, np.int32)
        table[[ord(character) for character in characters]] = FIRST_CHARACTER + np.arange(
            len(characters)
        )
        table[ord(" ")] = spec.SPACE
        table = table[_folding()]
        table[text.INVISIBLE] = spec.PAD
        pages, page_of = np.unique(table.reshape(-1, spec.PAGE_SIZE), axis=0, return_inverse=True)
        alphabet = cls(AlphabetSize(FIRST_CHARACTER + len(characters), len(pages)))
        alphabet.pages = torch.from_numpy(page_of.reshape(-1, 1) * spec.PAGE_SIZE).int()
        alphabet.symbols = torch.from_numpy(pages.reshape(-1, 1))
        return alphabet

    def forward(self, code_points: Tensor) -> Tensor:
        code_points = code_points.clamp(0, spec.CODE_POINT_LIMIT - 1)
        page = torch.div(code_points, spec.PAGE_SIZE, rounding_mode="trunc")
        start = look_up(self.pages, page).squeeze(-1)
        return look_up(self.symbols, start + code_points - page * spec.PAGE_SIZE).squeeze(-1)


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, in the form that exports as one plain Gather."""
    return nn.functional.embedding(indices, table)


def characters_by_frequency(
    encoded: text.Encoded, min_count: int = 1, also: Iterable[str] = ()
) -> list[str]:
    """The folded characters of `encoded`, commonest first, and then the rest of `also`."""
    folded = _folding().take(encoded.code_points, mode="clip")
    counts = np.bincount(folded, minlength=spec.CODE_POINT_LIMIT)
    counts[[ord(" "), 0xFFFD, -1]] = 0  # U+FFFD marks lost bytes, and the last stands for many
    frequent = np.flatnonzero(counts >= min_count)
    seen = frequent[np.argsort(-counts[frequent], kind="stable")]
    return list(dict.fromkeys([*map(chr, seen), *also]))[:MAX_CHARACTERS]


def _folding() -> Ints:
    folding = lexicon.load().folding
    table = np.arange(spec.CODE_POINT_LIMIT, dtype=np.int32)
    table[list(folding)] = list(folding.values())
    return table
