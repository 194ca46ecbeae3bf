"""Texts of a chosen length to time a model on."""

import random
from functools import cache

from fenlei_train import SAMPLE

# Enough that no text stays in the CPU's cache from one call to the next, as none would in use.
_CHARACTERS = 200_000


@cache
def _prose() -> str:
    return "".join(row.partition("\t")[0] for row in SAMPLE.read_text("utf-8").splitlines()[1:])


def make_batches(length: int, batch: int) -> list[list[str]]:
    """Stretches of the bundled sample: real words cost a model more than random characters do."""
    prose = _prose()
    source = prose * (length // len(prose) + 2)
    chance = random.Random(0)
    return [
        [source[start : start + length] for start in chance.choices(range(len(prose)), k=batch)]
        for _ in range(max(1, min(1000, _CHARACTERS // (length * batch))))
    ]
