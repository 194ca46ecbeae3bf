"""One version of one model, in service: it answers texts and counts what it answered."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import fenlei
from fenlei._util.arrays import Floats
from fenlei.backends.profiles import Profile
from fenlei.labels import NO_LABEL
from fenlei_serve.answers import Answers
from fenlei_serve.batching import Batcher
from fenlei_serve.errors import Abandoned
from fenlei_serve.monitoring.metrics import Metrics, Series
from fenlei_serve.options import DispatchOptions

# Whether the caller still waits for the reply.
Alive = Callable[[], bool]

# Unknown characters are counted in as many calls as this share of the time allows.
_SAMPLING_SHARE = 0.005


def _run(
    model: "fenlei.Classifier", observe_size: Callable[[float], None], texts: list[str]
) -> Floats:
    observe_size(len(texts))
    return model.predict_proba(texts)


class ServedModel:
    def __init__(
        self,
        name: str,
        path: Path,
        options: DispatchOptions,
        profile: Profile | None,
        metrics: Metrics,
    ) -> None:
        started = time.perf_counter()
        self.classifier = fenlei.load(
            path,
            options.backend,
            threshold=options.threshold,
            threads=options.threads,
            profile=profile,
        )
        self.name = name
        self.version = self.classifier.version
        self.labels = tuple(self.classifier.labels)
        self.space = self.classifier.space
        self.names = tuple(self.space.names)
        self.multi_label = self.classifier.info.multi_label
        self.max_length = self.classifier.info.max_length
        # Cheap enough to run on an event loop.
        self.inline = self.classifier.backend.inline and not self.classifier.info.transcription
        # Not a method: through the batcher that would be a cycle, and a replaced model would keep
        # its memory, on the GPU too.
        self._run = partial(_run, self.classifier, metrics.histogram("batch_texts", name))
        self._metrics = metrics
        self._label_series: list[Series] = [("labels", name, one) for one in self.space.names]
        self._next_sample = 0.0
        self.batcher = None
        if options.batch_characters and not self.classifier.backend.inline:
            self.batcher = Batcher(
                self._run,
                budget=options.batch_characters,
                max_queue=options.max_queue,
                max_length=self.max_length,
                on_wait=metrics.histogram("queue_seconds", name),
            )
        self.load_seconds = time.perf_counter() - started

    def answer(
        self, texts: list[str], alive: Alive, explain: bool = False, threshold: float | None = None
    ) -> Answers:
        scores = self._run(texts) if self.batcher is None else self.batcher.scores(texts, alive)
        if time.perf_counter() >= self._next_sample:
            self._sample(texts)
        columns = [column.tolist() for column in self.space.at(threshold).decide(scores)]
        best, best_scores, chosen, chosen_scores, counts = columns
        cut = self._cut_texts(texts)
        answers = Answers(self.space, scores, best, best_scores, chosen, chosen_scores, counts, cut)
        self._count(answers)
        if explain:
            answers.spans = []
            for text, answer in zip(texts, best, strict=True):
                if not alive():
                    raise Abandoned()
                answers.spans.append(
                    self.classifier.explain(
                        text, None if answer == NO_LABEL else self.names[answer]
                    )
                )
        return answers

    def _cut_texts(self, texts: list[str]) -> list[int]:
        """The positions of the texts that are longer than the model reads."""
        if self.max_length is None:
            return []
        # A text has no more symbols than characters, unless it is transcribed first.
        short = max(map(len, texts), default=0) <= self.max_length
        if short and not self.classifier.info.transcription:
            return []
        positions: list[int] = np.flatnonzero(self.classifier.was_cut(texts)).tolist()
        return positions

    def _count(self, answers: Answers) -> None:
        if len(answers.best) == 1 and not self.multi_label and answers.best[0] != NO_LABEL:
            # A lone call, for which a tally would cost as much as the model does.
            self._metrics.add((("texts", self.name), 1), (self._label_series[answers.best[0]], 1))
            return
        if self.multi_label:
            tally, unlabelled = Counter(answers.chosen), answers.chosen_counts.count(0)
        else:
            tally = Counter(answers.best)
            unlabelled = tally.pop(NO_LABEL, 0)
        empty = answers.best_scores.count(0) if unlabelled else 0
        self._metrics.add(
            (("texts", self.name), len(answers.best)),
            (("unsure_texts", self.name), unlabelled - empty),
            *[(self._label_series[label], texts) for label, texts in tally.items()],
        )

    def _sample(self, texts: list[str]) -> None:
        started = time.perf_counter()
        unknown, characters = self.classifier.count_unknown(texts)
        self._metrics.add(
            (("unknown_characters", self.name), unknown),
            (("sampled_characters", self.name), characters),
        )
        self._next_sample = started + (time.perf_counter() - started) / _SAMPLING_SHARE
