"""The pretrained knowledge that ships with fenlei: how characters fold, and a vector for each
common character and word. scripts/build_lexicon.py makes the file."""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from fenlei import text
from fenlei._util.arrays import Floats, Ints

PATH = Path(__file__).parent / "data" / "lexicon.safetensors"

# Vectors take four bits a number: twice the dimensions are worth more than finer steps.
_LEVELS = 16
_STEP = 0.335  # in standard deviations; the least squared error for normal values

_ZIPF_OFFSET = 20  # the commonest words are single characters, which are not in the list


@dataclass(frozen=True)
class Lexicon:
    folding: dict[int, int]  # for str.translate
    characters: list[str]
    words: list[str]  # from the most frequent down
    _codes: NDArray[np.uint8]
    _steps: Floats

    @cached_property
    def spellings(self) -> Ints:
        """The code points of the characters, then of the words, padded with zeros."""
        return text.encode(self.characters + self.words).padded()

    def made_up_texts(self, count: int = 5000, words: int = 15) -> list[str]:
        """Random words, as frequent as Zipf's law makes them: a stand-in for ordinary text."""
        shares = 1 / (np.arange(len(self.words)) + _ZIPF_OFFSET)
        random = np.random.default_rng(0)
        drawn = random.choice(len(shares), (count, words), p=shares / shares.sum())
        return ["".join(self.words[index] for index in row) for row in drawn]

    @cached_property
    def vectors(self) -> Floats:
        """Unit vectors: of the characters, then of the words."""
        levels = np.concatenate(np.divmod(self._codes, _LEVELS), axis=1).astype(np.float32)
        levels -= (_LEVELS - 1) / 2
        levels *= self._steps
        levels /= np.linalg.norm(levels, axis=1, keepdims=True)
        return levels


@cache
def load() -> Lexicon:
    arrays = load_file(PATH)
    entries = arrays["entries"].tobytes().decode().split("\n")
    return Lexicon(
        _without_accents(dict(arrays["folding"].tolist())),
        [entry for entry in entries if len(entry) == 1],
        [entry for entry in entries if len(entry) > 1],
        arrays["codes"],
        arrays["steps"],
    )


def _without_accents(folding: dict[int, int]) -> dict[int, int]:
    """Cleaning drops an accent that is stored apart, so a letter that holds one must lose it."""
    for code in (*range(0xC0, 0x500), *range(0x1E00, 0x2000)):  # Latin, Greek and Cyrillic
        if (letter := ord(unicodedata.normalize("NFD", chr(code))[0])) != code:
            folding[code] = folding.get(letter, letter)
    return {code: folding.get(folded, folded) for code, folded in folding.items()}


def save(folding: dict[int, int], entries: list[str], vectors: Floats) -> None:
    steps = vectors.std(axis=0) * _STEP
    levels = np.clip(np.floor(vectors / steps) + _LEVELS // 2, 0, _LEVELS - 1).astype(np.uint8)
    high, low = np.split(levels, 2, axis=1)
    arrays = {
        "folding": np.array(list(folding.items()), np.int32),
        "entries": np.frombuffer("\n".join(entries).encode(), np.uint8),
        "codes": np.ascontiguousarray(high * _LEVELS + low),
        "steps": steps,
    }
    save_file(arrays, PATH)
