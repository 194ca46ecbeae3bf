"""Pinyin beside plain jieba and pypinyin, and char-cnn beside plain exports of the same weights.

    python -m benchmarks.papers.speed RUN

RUN is a char-cnn run on hanzi. All start from the 10,000 test headlines as strings, on one core.
"""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import jieba
import numpy as np
import onnxruntime
import torch
from pypinyin import Style, lazy_pinyin
from torch import Tensor, nn

import fenlei
import fenlei_export
from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.script import run
from benchmarks.common.tables import print_table
from benchmarks.common.timing import median_seconds, use_one_core
from fenlei import spec, text
from fenlei._util.arrays import Ints
from fenlei.errors import InputError
from fenlei.text import Encoded, Indices
from fenlei.transcription.pinyin import romaniser
from fenlei_export import graph
from fenlei_train.architectures.network import Scorer
from fenlei_train.architectures.papers.char_cnn import CharCnn, CharCnnShape
from fenlei_train.runs import run as runs

Calls = dict[str, Callable[[], Sequence[object]]]
Batches = Callable[[Encoded], list[tuple[Indices, Ints]]]


class PlainCharCnn(CharCnn):
    """As one would write it in PyTorch, with one-dimensional convolutions."""

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        symbols = torch.where(symbols == spec.UNKNOWN, spec.SPACE, symbols)
        hidden, mask = self.embed(symbols.flip(1), mask.flip(1))
        for layer in self.convolutions:
            hidden = nn.Conv1d.forward(layer, hidden).relu() * mask  # type: ignore[arg-type]
        features: Tensor = self.dense(hidden.amax(2))
        return features


def in_order(encoded: Encoded, length: int = 0) -> list[tuple[Indices, Ints]]:
    """64 texts at a time, padded to the longest of them or to `length`."""
    parts = np.split(np.arange(len(encoded)), range(64, len(encoded), 64))
    batches = ((rows, encoded.take(rows).padded()) for rows in parts)
    return [(rows, np.pad(b, [(0, 0), (0, max(length - b.shape[1], 0))])) for rows, b in batches]


def plain_exports(folder: Path, texts: list[str]) -> Calls:
    trained = runs.load(folder)
    if not isinstance(trained.network.shape, CharCnnShape):
        raise InputError(f"{folder}: must be a char-cnn run, not {trained.info.architecture}.")
    plain = PlainCharCnn(trained.network.shape)
    plain.load_state_dict(trained.network.state_dict())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    content = graph.trace(Scorer(plain, trained.info)).SerializeToString()
    session = onnxruntime.InferenceSession(content, options)

    def predict(batches: Batches) -> list[str]:
        best = np.empty(len(texts), np.intp)
        for rows, batch in batches(text.encode(texts, trained.info.cleaning)):
            best[rows] = session.run(None, {spec.INPUT_NAME: batch})[0].argmax(1)
        return [trained.info.labels[index] for index in best.tolist()]

    return {
        "plain, padded to 300": partial(predict, partial(in_order, length=300)),
        "plain, true length": partial(predict, in_order),
        "plain, sorted by length": partial(predict, lambda encoded: list(encoded.batches(2048))),
    }


def compare(title: str, calls: Calls) -> None:
    """The first call is the one that the others are set beside."""
    answers = {}

    def keep(name: str) -> None:
        answers[name] = calls[name]()

    seconds = median_seconds({name: partial(keep, name) for name in calls}, rounds=3)
    first = next(iter(calls))
    rows = (
        [
            name,
            f"{len(answers[name]) / taken:,.0f}",
            f"{taken / seconds[first]:.2f}x",
            f"{np.mean(np.array(answers[name]) == np.array(answers[first])):.2%}",
        ]
        for name, taken in seconds.items()
    )
    print_table(["", "texts/s", "time", "same answers"], rows, title)


def main(folder: Path) -> None:
    """Time pinyin, and the char-cnn run FOLDER, beside the plain ways."""
    use_one_core()
    texts, ours = DATA_SETS["thucnews"].read("test").texts, romaniser("pinyin-a", False)

    def word_by_word(one: str) -> str:
        words = (word for word in jieba.lcut(one) if not word.isspace())
        return " ".join([part for word in words for part in lazy_pinyin(word, Style.TONE2)])

    def at_once(one: str) -> str:
        """Quicker, but it misses the phrases inside a longer word."""
        return " ".join(" ".join(lazy_pinyin(jieba.lcut(one), Style.TONE2)).split())

    with tempfile.TemporaryDirectory() as scratch:
        jieba.dt.tmp_dir = scratch
        ways: dict[str, Callable[[str], str]] = {
            "fenlei": ours,
            "plain, word by word": word_by_word,
            "plain, at once": at_once,
        }
        compare("Pinyin", {name: partial(each, way, texts) for name, way in ways.items()})
        calls: Calls = {}
        for precision in ("fp32", "int8"):
            path = fenlei_export.export(folder, Path(scratch, precision), precision=precision).path
            predict = fenlei.load(path, "onnx", threads=1).predict
            calls[f"fenlei, {precision}"] = partial(predict, texts)
        compare("char-cnn", calls | plain_exports(folder, texts))


def each(function: Callable[[str], str], texts: list[str]) -> list[str]:
    return list(map(function, texts))


if __name__ == "__main__":
    run(main)
