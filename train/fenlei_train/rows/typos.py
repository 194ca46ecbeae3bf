"""The slips of a pinyin keyboard: a character is replaced by another of the same syllable."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import accumulate

from pypinyin import lazy_pinyin

from fenlei_train.loop import Task

TRAINING_RATE = 0.2


class Typist:
    def __init__(self, corpus: list[str]) -> None:
        """A keyboard offers frequent characters first, so draws follow the counts in `corpus`."""
        counts = Counter("".join(corpus))
        by_syllable = defaultdict(list)
        for character in counts:
            for syllable in lazy_pinyin(character, errors="ignore"):
                by_syllable[syllable].append(character)
        self._homophones = {
            character: (others, list(accumulate(counts[other] for other in others)))
            for group in by_syllable.values()
            for character in group
            if (others := [other for other in group if other != character])
        }

    def mistype(self, texts: list[str], rate: float, seed: int = 0) -> list[str]:
        """Each character that has a homophone is replaced with probability `rate`."""
        draw = random.Random(seed)

        def typed(character: str) -> str:
            if character not in self._homophones or draw.random() >= rate:
                return character
            others, running_counts = self._homophones[character]
            return draw.choices(others, cum_weights=running_counts)[0]

        return ["".join(map(typed, text)) for text in texts]


def add_to(task: Task) -> Task:
    """Each training row is there again, mistyped."""
    texts = task.train.texts
    mistyped = Typist(texts).mistype(texts, TRAINING_RATE, task.settings.seed)
    return replace(task, train=task.train + replace(task.train, texts=mistyped))
