"""Trains each trial once, and keeps its run and its result in a folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from sklearn.metrics import accuracy_score, f1_score

import fenlei_train
from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.script import remark
from benchmarks.common.timing import median_seconds
from benchmarks.papers import baselines
from fenlei import text
from fenlei._util.files import write_whole
from fenlei.data import Dataset, read_labelled
from fenlei.data.writers import write_table
from fenlei.transcription import Transcriber
from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.architectures.papers.embedded import ANNEALED
from fenlei_train.rows.examples import Examples
from fenlei_train.runs import run, workspace
from fenlei_train.settings import Settings

Predict = Callable[[list[str]], list[str]]

_QUICK_STRIDE = 37


@dataclass(frozen=True)
class Trial:
    arch: str  # an architecture or a baseline
    options: dict[str, Any] = field(default_factory=dict)  # of `fenlei_train.train`
    data: str = "thucnews-10k"
    rows: int | None = None  # only the first so many

    @property
    def name(self) -> str:
        options = (f"{key}={value}" for key, value in sorted(self.options.items()))
        return ",".join([self.data, *([str(self.rows)] if self.rows else []), self.arch, *options])


class Result(Struct, frozen=True):
    """Scores are in per cent."""

    parameters: int
    seconds: float | None  # unknown if the training was resumed
    dev_by_epoch: list[float]
    dev: float
    test: float
    f1: dict[str, float]


class Lab:
    """With `quick`, a trial is one epoch on a few bundled messages: a test of the code alone."""

    def __init__(self, folder: Path, quick: bool = False) -> None:
        self.folder, self.quick = folder / "quick" if quick else folder, quick

    def read(self, trial: Trial, part: str) -> Dataset:
        if self.quick:
            data = read_labelled(fenlei_train.SAMPLE)
            # Matplotlib's own font has no Chinese.
            names = {row: (f"class {n}",) for n, row in enumerate(sorted(set(data.labels)))}
            data = replace(data, labels=[names[row] for row in data.labels])
            rows = slice(("train", "dev", "test").index(part), None, _QUICK_STRIDE)
        else:
            data = DATA_SETS[trial.data].read(part)
            rows = slice(trial.rows if part == "train" else None)
        return replace(data, texts=data.texts[rows], labels=data.labels[rows])

    def result(self, trial: Trial) -> Result:
        path = self._folder(trial) / "result.json"
        if path.exists():
            return msgspec.json.decode(path.read_bytes(), type=Result)
        remark(f"Training {trial.name}")
        result = self._measure(trial)
        write_whole(path, msgspec.json.encode(result))
        return result

    def epoch_seconds(self, trial: Trial) -> float:
        """Timed now, apart from the trial, which may have been resumed or have shared its cores."""
        self.result(trial)
        trained, data = run.load(self._folder(trial)), self.read(trial, "train")
        rows = Examples.of(data.texts, data.labels, trained.info.labels)
        task = loop.Task(rows, rows, Settings(arch=trial.arch))
        feed, _, stepper = loop.prepare(trained.network, task, ANNEALED)
        groups = loop.shuffle(rows.encoded, ANNEALED, np.random.default_rng(0))

        def epoch() -> float:
            return stepper.epoch(lambda: ((batch, 1e-4) for batch in feed.batches(*groups)))

        return median_seconds({"epoch": epoch}, rounds=1)["epoch"]

    def predictor(self, trial: Trial) -> Predict:
        self.result(trial)
        return _predictor(run.load(self._folder(trial)))

    def _folder(self, trial: Trial) -> Path:
        return self.folder / "trials" / self._as_run(trial).name

    def _as_run(self, trial: Trial) -> Trial:
        return Trial(trial.arch, trial.options | {"epochs": 1}) if self.quick else trial

    def _measure(self, trial: Trial) -> Result:
        train, dev, test = (self.read(trial, part) for part in ("train", "dev", "test"))
        resume = (self._folder(trial) / workspace.FOLDER_NAME).exists()
        started, epochs = time.perf_counter(), []
        if trial.arch in baselines.BASELINES:
            predict, parameters = baselines.fit(trial.arch, train, dev)
            on_dev = accuracy(predict(dev.texts), dev)
        else:
            trained = self._train(trial, train, dev, resume)
            predict, epochs = _predictor(trained), trained.info.training["epochs"]
            on_dev = 100 * trained.info.training["dev_accuracy"]
            parameters = sum(weight.numel() for weight in trained.network.parameters())
        seconds = None if resume else time.perf_counter() - started
        answers, truth = predict(test.texts), [row[0] for row in test.labels]
        labels = sorted(set(truth))
        f1 = f1_score(truth, answers, labels=labels, average=None)
        return Result(
            parameters=int(parameters),
            seconds=seconds,
            dev_by_epoch=[100 * epoch["dev_score"] for epoch in epochs],
            dev=on_dev,
            test=accuracy(answers, test),
            f1=dict(zip(labels, (100 * f1).tolist(), strict=True)),
        )

    def _train(self, trial: Trial, train: Dataset, dev: Dataset, resume: bool) -> run.Run:
        folder = self._folder(trial)
        files = [folder / "train.jsonl", folder / "dev.jsonl"]
        for data, path in zip((train, dev), files, strict=True):
            write_table([{"text": data.texts, "label": [row[0] for row in data.labels]}], path)
        options = dict(self._as_run(trial).options)
        options["no_cleaning"] = True  # as the papers read texts
        return fenlei_train.train(
            files[0], folder, dev=files[1], arch=trial.arch, force=True, resume=resume, **options
        ).run


def accuracy(answers: list[str], data: Dataset) -> float:
    return 100 * float(accuracy_score([row[0] for row in data.labels], answers))


def _predictor(trained: run.Run) -> Predict:
    info = trained.info

    def predict(texts: list[str]) -> list[str]:
        if info.transcription:
            texts = Transcriber(info.transcription, info.max_length)(texts)
        logits = network.run(trained.network, text.encode(texts).cut(info.max_length))
        return [info.labels[index] for index in logits.argmax(1).tolist()]

    return predict
