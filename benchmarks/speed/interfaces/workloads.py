"""What is timed: a model with a kind of text, and what a line of the table is made of."""

import random
from collections.abc import Callable, Sized
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.common.data_sets import DATA_SETS
from benchmarks.serving.plain_training import train_plain_model
from fenlei.errors import InputError

NEWS = "thucnews-10k"
TOP_K = 3
QUICK_TEXTS = 8

_FOREIGN = (
    "the new iPhone 15 Pro Max is out WTF lol OK wifi NBA 2024 https://example.com/a?b=1 #deal "
    "café naïve ＡＢＣ 👍🏽 😂😂 ❤️ 🇨🇳 👨‍👩‍👧 𠮷野家 こんにちは 안녕"
)


@cache
def _test_texts(data_set: str, part: str = "test") -> list[str]:
    return DATA_SETS[data_set].read(part).texts


def _latin_and_emoji() -> list[str]:
    chance, words = random.Random(0), _FOREIGN.split()
    return [" ".join(chance.choices(words, k=8)) for _ in range(10_000)]


def _very_long() -> list[str]:
    prose = "".join(_test_texts("sogou"))
    return [prose[start : start + 100_000] for start in range(0, len(prose), 100_000)][:4]


class Workload(NamedTuple):
    data_set: str  # that both models were trained on
    texts: Callable[[], list[str]]


def _own(data_set: str) -> Workload:
    return Workload(data_set, lambda: _test_texts(data_set))


WORKLOADS = {
    "headlines": _own(NEWS),
    "reviews": _own("waimai"),
    "intents": _own("intents"),
    "events": _own("events"),
    "articles": _own("sogou"),
    "Traditional": Workload(NEWS, lambda: _test_texts(NEWS, "test-traditional")),
    "Latin, emoji": Workload(NEWS, _latin_and_emoji),
    "very long": Workload("sogou", _very_long),
    "very short": Workload(NEWS, lambda: [text[:2] for text in _test_texts(NEWS)]),
    "blank": Workload(NEWS, lambda: ["", " ", "\u3000\u3000", "\u200b"] * 2500),
}
UNTUNED = ("Traditional", "Latin, emoji", "very short", "blank")


@dataclass(eq=False)
class Setup:
    """What the lines of one run share. `stack` ends its servers and clients."""

    models: Path
    peers: Path
    scratch: Path
    stack: ExitStack
    data_sets: list[str]  # that the chosen lines need
    quick: bool

    def model(self, data_set: str) -> Path:
        path = self.models / f"{data_set}-0"
        if not path.exists():
            raise InputError(f"{path} is missing. Run: python -m benchmarks.accuracy {data_set}")
        return path

    def peer(self, data_set: str) -> Path:
        """Named as our model is, and trained on first use."""
        path, source = self.peers / f"{data_set}-0.bin", DATA_SETS[data_set]
        if not path.exists():
            train_plain_model(source.read("train"), path, multi_label=source.multi_label)
        return path


@dataclass
class Job:
    """One line's model and texts."""

    setup: Setup
    data_set: str
    texts: list[str]
    size: int  # texts in a call

    @property
    def model(self) -> Path:
        return self.setup.model(self.data_set)

    @property
    def peer(self) -> Path:
        return self.setup.peer(self.data_set)

    def calls(self, most: int) -> list[list[str]]:
        """Up to `most` calls' texts. No text repeats, unless one call is larger than the supply."""
        count = 1 if self.setup.quick else max(1, min(most, len(self.texts) // self.size))
        supply = cycle(self.texts)
        return [list(islice(supply, self.size)) for _ in range(count)]


class Contest(NamedTuple):
    """The two sides of a line. Each makes `calls` calls, and says how many texts it answered."""

    ours: Callable[[], int]
    peer: Callable[[], int]
    calls: int = 1


class Line(NamedTuple):
    interface: str
    feature: str
    workload: str
    size: int  # texts in a call
    prepare: Callable[[Job], Contest]
    peer: str = "fastText"

    @property
    def name(self) -> str:
        return f"{self.interface} {self.feature} {self.workload} {self.size}"

    def job(self, setup: Setup) -> Job:
        data_set, texts = WORKLOADS[self.workload]
        size = min(self.size, QUICK_TEXTS) if setup.quick else self.size
        return Job(setup, data_set, texts(), size)


Answerer = Callable[[list[str]], Sized]


def call_by_call(ours: Answerer, peer: Answerer, calls: list[list[str]]) -> Contest:
    return Contest(
        lambda: sum(map(len, map(ours, calls))),
        lambda: sum(map(len, map(peer, calls))),
        len(calls),
    )
