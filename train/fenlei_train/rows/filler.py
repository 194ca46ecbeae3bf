"""Greetings, signatures, contact lines and stray Latin: text that says nothing of the label.

Cleaning cannot tell these from a message, so training shows them to the model beside every label.
"""

import random
import re
import string
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fenlei import spec
from fenlei.text import Encoded, Indices
from fenlei.text.rules import MARKS
from fenlei_train import lexicon
from fenlei_train.rows.examples import Examples

_KINDS = Path(__file__).parents[1] / "data" / "filler.txt"
_PHRASES = 2400
_RATE = 0.3  # how often a row is shown with filler before it; and as often, after it
# A network also meets random words, so many phrases of so many, for the filler that is not listed.
_STRAY_WORDS = 1500, 3
# A mark is evidence if this share of a label's rows have it, this many times as often as the rest.
_MARK_SHARE, _EVIDENCE_RATIO, _FEWEST_WITNESSES = 0.2, 5, 3
# With few rows a label has little else to go by, so a word is spared too: 感谢, if one is praise.
_FEW_ROWS, _WORD_SHARE = 1500, 0.06


def phrases(train: Examples, seed: int) -> list[str]:
    """Cleaned as `train` is. Those that hold what is evidence in its rows are left out."""
    draw = random.Random(seed)
    lines = (line.partition(" ") for line in _KINDS.read_text("utf-8").splitlines())
    kinds = [kind for weight, _, kind in lines if weight != "#" for _ in range(int(weight))]

    def made_up(match: re.Match[str]) -> str:
        if match[0] == "9":
            return draw.choice(string.digits)
        return "".join(draw.choices(string.ascii_lowercase, k=draw.randint(1, 9)))

    def phrase(kind: str) -> str:
        chosen = re.sub(r"\((.*?)\)", lambda match: draw.choice(match[1].split("|")), kind)
        return re.sub("[9~]", made_up, chosen)

    made = train.unlabelled([phrase(kinds[index % len(kinds)]) for index in range(_PHRASES)])
    cleaned = [one for one in made.encoded.decode() if one]
    pieces, share = set(MARKS), _MARK_SHARE
    if len(train) < _FEW_ROWS:
        pairs = {one[at : at + 2] for one in cleaned for at in range(len(one) - 1)}
        pieces, share = pieces | {pair for pair in pairs if not pair.isascii()}, _WORD_SHARE
    texts = train.encoded.decode()
    evidence = [piece for piece in pieces if _is_evidence(piece, texts, train, share)]
    return [one for one in cleaned if not any(piece in one for piece in evidence)]


def _is_evidence(piece: str, texts: list[str], train: Examples, least_share: float) -> bool:
    holds = np.array([piece in one for one in texts])
    if holds.sum() < _FEWEST_WITNESSES:
        return False
    within = holds @ train.targets
    share = within / train.counts.clip(1)
    elsewhere = (holds.sum() - within) / (len(train) - train.counts).clip(1)
    is_common = (share >= least_share) & (within >= _FEWEST_WITNESSES)
    return bool((is_common & (share >= _EVIDENCE_RATIO * elsewhere)).any())


@dataclass(frozen=True)
class Surrounded:
    """Rows with filler on both sides, of which each epoch shows only some."""

    rows: Examples
    margins: Indices  # (2, rows): the lengths of the filler before and after

    @classmethod
    def of(cls, rows: Examples, filler: list[str], seed: int) -> "Surrounded":
        if not filler:
            return cls(rows, np.zeros((2, len(rows)), np.intp))
        if rows.cleaning != spec.NO_CLEANING:  # or the rows are pinyin or words by now
            filler = filler + lexicon.load().made_up_texts(*_STRAY_WORDS)
        sides = np.random.default_rng(seed).integers(len(filler), size=(2, len(rows)))
        texts = [
            filler[before] + one + filler[after]
            for one, before, after in zip(rows.encoded.decode(), *sides.tolist(), strict=True)
        ]
        margins = np.array([len(one) for one in filler])[sides]
        return cls(replace(rows, texts=texts, cleaning=spec.NO_CLEANING), margins)

    def draw(self, random: np.random.Generator) -> Encoded:
        whole = self.rows.encoded
        if not self.margins.any():
            return whole
        hidden = self.margins * (random.random(self.margins.shape) >= _RATE)
        return Encoded(whole.code_points, whole.starts + hidden[0], whole.lengths - hidden.sum(0))
