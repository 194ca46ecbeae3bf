"""One version of one model, in service: it answers texts and counts what it answered."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fenlei
from fenlei._util.arrays import Floats
from fenlei.labels import NO_LABEL
from fenlei_serve.batching import Batcher
from fenlei_serve.monitoring.metrics import Metrics, Series
from fenlei_serve.options import ServeOptions

# Whether the caller still waits for the reply.
Alive = Callable[[], bool]

# Unknown characters are counted in as many calls as this share of the time allows.
_SAMPLING_SHARE = 0.005


class Answers(NamedTuple):
    scores: Floats  # (texts, labels)
    best: list[int]  # NO_LABEL if the text is empty or the model is unsure
    best_scores: list[float]  # 0 if the text is empty
    chosen: list[int]  # multi-label models only: the labels given, text after text
    chosen_counts: list[int]  # and how many each text has


def _run(model: "fenlei.Classifier", metrics: Metrics, name: str, texts: list[str]) -> Floats:
    metrics.observe("batch_texts", name, len(texts))
    return model.predict_proba(texts)


class ServedModel:
    def __init__(self, name: str, path: Path, options: ServeOptions, metrics: Metrics) -> None:
        started = time.perf_counter()
        self.classifier = fenlei.load(path, **options.for_loading())
        self.name = name
        self.version = self.classifier.version
        self.labels = tuple(self.classifier.labels)
        self.decider = self.classifier.decider
        self.multi_label = self.classifier.info.multi_label
        self.max_length = self.classifier.info.max_length
        # Not a method: through the batcher that would be a cycle, and a replaced model would keep
        # its memory, on the GPU too.
        self._run = partial(_run, self.classifier, metrics, name)
        self._metrics = metrics
        self._label_series: list[Series] = [("labels", name, label) for label in self.labels]
        self._next_sample = 0.0
        self.batcher = None
        if options.batch_characters and not self.classifier.backend.inline:
            self.batcher = Batcher(
                self._run,
                budget=options.batch_characters,
                max_queue=options.max_queue,
                max_length=self.max_length,
                on_wait=partial(metrics.observe, "queue_seconds", name),
            )
        self.load_seconds = time.perf_counter() - started

    def answer(self, texts: list[str], alive: Alive) -> Answers:
        scores = self._run(texts) if self.batcher is None else self.batcher.scores(texts, alive)
        if time.perf_counter() >= self._next_sample:
            self._sample(texts)
        best = self.decider.best(scores)
        if len(texts) == 1 and not self.multi_label and (label := best.item()) != NO_LABEL:
            # The usual call, for which NumPy's overhead would cost more than the model does.
            self._metrics.add((("texts", self.name), 1), (self._label_series[label], 1))
            return Answers(scores, [label], [scores.item(label)], [], [])
        return self._tally(scores, best.tolist())

    def cut_texts(self, texts: list[str]) -> list[int]:
        """The positions of the texts that are longer than the model reads."""
        if self.max_length is None:
            return []
        # A text has no more symbols than characters, unless it is transcribed first.
        short = max(map(len, texts), default=0) <= self.max_length
        if short and not self.classifier.info.transcription:
            return []
        positions: list[int] = np.flatnonzero(self.classifier.was_cut(texts)).tolist()
        return positions

    def _tally(self, scores: Floats, best: list[int]) -> Answers:
        best_scores = self.decider.ranked(scores, 1)[1].ravel().tolist()
        if self.multi_label:
            rows, given = np.divmod(np.flatnonzero(self.decider.chosen(scores)), len(self.labels))
            counts = np.bincount(rows, minlength=len(scores)).tolist()
            answers = Answers(scores, best, best_scores, given.tolist(), counts)
            tally, unlabelled = Counter(answers.chosen), counts.count(0)
        else:
            answers = Answers(scores, best, best_scores, [], [])
            tally = Counter(best)
            unlabelled = tally.pop(NO_LABEL, 0)
        empty = best_scores.count(0) if unlabelled else 0
        self._metrics.add(
            (("texts", self.name), len(scores)),
            (("unsure_texts", self.name), unlabelled - empty),
            *[(self._label_series[label], texts) for label, texts in tally.items()],
        )
        return answers

    def _sample(self, texts: list[str]) -> None:
        started = time.perf_counter()
        unknown, characters = self.classifier.count_unknown(texts)
        self._metrics.add(
            (("unknown_characters", self.name), unknown),
            (("sampled_characters", self.name), characters),
        )
        self._next_sample = started + (time.perf_counter() - started) / _SAMPLING_SHARE
