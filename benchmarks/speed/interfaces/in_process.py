"""A loaded model's methods."""

from collections.abc import Callable
from functools import cache, partial

import fenlei
from benchmarks.serving.plain_model import PlainModel
from benchmarks.speed.interfaces.plain_command import hide_and_score
from benchmarks.speed.interfaces.workloads import (
    TOP_K,
    UNTUNED,
    Answerer,
    Contest,
    Job,
    Line,
    call_by_call,
)

_MOST_CALLS = 2000
_MOST_EXPLAINED_CHARACTERS = 5000

_load, _load_peer = cache(fenlei.load), cache(PlainModel)


def _models(job: Job) -> tuple["fenlei.Classifier", PlainModel]:
    return _load(job.model), _load_peer(str(job.peer))


def _predict(job: Job) -> Contest:
    ours, peer = _models(job)
    return call_by_call(ours.predict, peer.predict, job.calls(_MOST_CALLS))


def _predict_proba(job: Job) -> Contest:
    """fastText is spared putting its scores in the order of the labels."""
    ours, peer = _models(job)
    return call_by_call(ours.predict_proba, lambda texts: peer.find(texts, -1)[1], job.calls(3))


def _predict_top(job: Job) -> Contest:
    ours, peer = (partial(model.predict_top, k=TOP_K) for model in _models(job))
    return call_by_call(ours, peer, job.calls(_MOST_CALLS))


def _explain(job: Job) -> Contest:
    def each(explain: Callable[[str], object]) -> Answerer:
        return lambda texts: list(map(explain, texts))

    ours, peer = _models(job)
    mean_length = sum(map(len, job.texts)) / len(job.texts)
    calls = job.calls(max(8, int(_MOST_EXPLAINED_CHARACTERS / mean_length)))
    return call_by_call(each(ours.explain), each(partial(hide_and_score, peer)), calls)


_line = partial(Line, "Python")

LINES = [
    *(_line("predict", name, 1, _predict) for name in ("headlines", "intents", "events")),
    *(_line("predict", name, 1, _predict) for name in ("articles", "very long")),
    *(
        _line("predict", name, 1000, _predict)
        for name in ("headlines", "reviews", "intents", "events", *UNTUNED)
    ),
    _line("predict", "articles", 100, _predict),
    *(_line("predict_proba", name, 1000, _predict_proba) for name in ("headlines", "intents")),
    *(_line("predict_top", name, 1, _predict_top) for name in ("headlines", "intents")),
    *(_line("predict_top", name, 1000, _predict_top) for name in ("headlines", "intents")),
    *(_line("explain", name, 1, _explain) for name in ("headlines", "intents", "articles")),
]
