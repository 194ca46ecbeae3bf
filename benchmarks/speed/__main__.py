"""`model.predict` beside fastText: Python strings to labels, on one core, in one run.

    python -m benchmarks.speed

It times the first seed's models of benchmarks.accuracy, and trains those that are not there.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fenlei
from benchmarks.accuracy.models import NEWS, default_model
from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.peers import FastText, Predict
from benchmarks.common.script import run
from benchmarks.common.tables import print_table
from benchmarks.common.timing import median_seconds, use_one_core

_HEADER = ["case", "texts/s", "the other, texts/s", "ratio"]


def compare(case: str, ours: Predict, peer: Predict, texts: list[str], batch: int = 0) -> list[str]:
    batch = batch or len(texts)
    calls = [texts[start : start + batch] for start in range(0, len(texts), batch)]

    def in_calls(predict: Predict) -> None:
        for call in calls:
            predict(call)

    seconds = median_seconds({"ours": partial(in_calls, ours), "peer": partial(in_calls, peer)}, 15)
    rates = [f"{len(texts) / taken:,.0f}" for taken in seconds.values()]
    return [case, *rates, f"{seconds['peer'] / seconds['ours']:.2f}x"]


def predictor(name: str, preset: str = "accurate", threads: int = 1) -> Predict:
    return fenlei.load(default_model(name, preset), threads=threads).predict  # type: ignore[return-value]


def beside_one_thread() -> list[list[str]]:
    one, two = (predictor("thucnews-10k", threads=count) for count in (1, 2))
    headlines = DATA_SETS["thucnews"].read("train").texts[-100_000:]

    def from_two_callers(texts: list[str]) -> list[list[str]]:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(one, (texts[at : at + 5000] for at in range(0, len(texts), 5000))))
        return []

    return [
        compare("threads=2, 100,000 headlines a call", two, one, headlines),
        compare("threads=2, 10,000 headlines a call", two, one, headlines, 10_000),
        compare("two callers, 5,000 headlines a call", from_two_callers, one, headlines),
    ]


def beside_fasttext() -> list[list[str]]:
    ours, peer = predictor("thucnews-10k"), FastText(NEWS.read("train"))
    headlines, intents = NEWS.read("test").texts, DATA_SETS["intents"]
    articles = [text[:300] for text in DATA_SETS["sogou"].read("train").texts if len(text) >= 300]
    many_labels = predictor("intents"), FastText(intents.read("train"))
    return [
        compare("10,000 headlines", ours, peer, headlines),
        compare("the same, --preset fast", predictor("thucnews-10k", "fast"), peer, headlines),
        compare("32 headlines a call", ours, peer, headlines, 32),
        compare("one headline a call", ours, peer, headlines, 1),
        compare("300 characters", ours, peer, articles),
        compare("118 labels", *many_labels, intents.read("test").texts),
    ]


def main() -> None:
    """Time `model.predict` on two threads beside one, and on one core beside fastText."""
    print_table(_HEADER, beside_one_thread(), "Beside one thread")
    use_one_core()
    print_table(_HEADER, beside_fasttext(), "Beside fastText")


if __name__ == "__main__":
    run(main)
