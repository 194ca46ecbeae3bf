"""The light classifiers that users would otherwise pick, tuned on dev rows."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import fasttext
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from fenlei.data import Dataset

Answers = Sequence[Sequence[str]]
Predict = Callable[[list[str]], Answers]


def micro_f1(answers: Answers, data: Dataset) -> float:
    """With one label a row, this is accuracy."""
    hits = sum(len(set(a) & set(b)) for a, b in zip(answers, data.labels, strict=True))
    return 2 * hits / (sum(map(len, answers)) + sum(map(len, data.labels)))


class FastText:
    """Characters as words, with bigrams and 32 dimensions."""

    def __init__(
        self, train: Dataset, epochs: int = 10, rate: float = 0.5, seed: int = 0, **more: object
    ) -> None:
        names = sorted({row[0] for row in train.labels})
        self._names = {f"__label__{index}": (name,) for index, name in enumerate(names)}
        marks = {name: mark for mark, name in self._names.items()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "train.txt")
            order = np.random.default_rng(seed).permutation(len(train.texts))
            lines = (f"{marks[train.labels[i][:1]]} {' '.join(train.texts[i])}\n" for i in order)
            path.write_text("".join(lines), encoding="utf-8")
            self.model = fasttext.train_supervised(
                str(path), dim=32, wordNgrams=2, epoch=epochs, lr=rate, thread=1, verbose=0, **more
            )

    def __call__(self, texts: list[str]) -> Answers:
        marks, _ = self.model.predict([" ".join(text) for text in texts])
        return [self._names[row[0]] for row in marks]


def tuned_fasttext(train: Dataset, dev: Dataset) -> Predict:
    characters = sum(map(len, train.texts))
    epochs = (5, 15) if len(train.texts) > 50_000 else (50, 150) if characters > 1e6 else (10, 50)
    return _best((FastText(train, count, rate) for count in epochs for rate in (0.2, 1.0)), dev)


def tuned_svm(
    train: Dataset,
    dev: Dataset,
    *,
    multi_label: bool = False,
    never_empty: bool = False,
    balanced: bool = False,
    score: Callable[[Answers, Dataset], float] = micro_f1,
) -> Predict:
    """TF-IDF of character unigrams and bigrams, and a linear SVM for each label.

    With `never_empty`, a multi-label text is always given its highest label.
    """
    vectoriser = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True)
    features = vectoriser.fit_transform(train.texts)
    binariser = MultiLabelBinarizer().fit(train.labels)

    def above(svm: OneVsRestClassifier, least: float, texts: list[str]) -> Answers:
        margins = svm.decision_function(vectoriser.transform(texts))
        chosen = (margins > least) | never_empty & (margins == margins.max(axis=1, keepdims=True))
        answers: Answers = binariser.inverse_transform(chosen.astype(int))
        return answers

    def candidates() -> Iterable[Predict]:
        for cost in (0.1, 0.3, 1, 3):
            svm = LinearSVC(C=cost, class_weight="balanced" if balanced else None, random_state=0)
            if not multi_label:
                svm.fit(features, [row[0] for row in train.labels])
                yield lambda texts, svm=svm: svm.predict(vectoriser.transform(texts))[:, None]  # type: ignore[misc]
                continue
            svm = OneVsRestClassifier(svm).fit(features, binariser.transform(train.labels))
            yield from (partial(above, svm, least) for least in (0, -0.2, -0.4))

    return _best(candidates(), dev, score)


def _best(
    candidates: Iterable[Predict],
    dev: Dataset,
    score: Callable[[Answers, Dataset], float] = micro_f1,
) -> Predict:
    return max(candidates, key=lambda predict: score(predict(dev.texts), dev))
