"""From labelled files to a run folder."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from fenlei import __version__, spec
from fenlei._util.files import StrPath
from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.backends import profiles
from fenlei.data import ReadOptions, read_labelled
from fenlei.errors import InputError
from fenlei.evaluation.metrics import Evaluation
from fenlei_train import architectures
from fenlei_train.architectures.base import Fitted
from fenlei_train.architectures.network import LONGEST_CHECKED
from fenlei_train.architectures.papers import inputs
from fenlei_train.loop import Task, choose_device, follow, team
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.preparing import Say, label_names, make_task
from fenlei_train.runs import workspace
from fenlei_train.runs.run import Rows, Run, save
from fenlei_train.settings import Settings
from fenlei_train.tuning.deciding import decide

_KEPT_ROWS, _KEPT_CHARACTERS = 2000, 500_000  # of each side, for checking exports


@dataclass(frozen=True)
class Trained:
    run: Run
    dev: Evaluation
    notes: list[str]  # what was read, chosen or doubted


def train(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    dev: StrPath | None = None,
    read: ReadOptions = ReadOptions(),
    force: bool = False,
    resume: bool = False,
    report: Say | None = None,
    on_progress: OnProgress = ignore_progress,
    then: Callable[[Path], object] | None = None,
    **options: Any,
) -> Trained:
    """Train on `data` and write the run folder `output`.

    `options` are the fields of `Settings`. With `report`, notes are passed to it as they arise.
    `on_progress` is called with a description, the steps done and the steps in all. `then` is a
    last step, such as an export, and is given a draft of the run folder. Until it returns, the
    run can be resumed and an older one is intact.

    Under `torchrun` only the first process returns. The others exit from here when it ends.
    """
    if (processes := team.join()).rank:
        follow(processes)
        sys.exit()
    started, output, notes = time.monotonic(), Path(output), []

    def say(note: str) -> None:
        notes.append(note)
        if report:
            report(note)

    settings = Settings(**options)
    architecture = architectures.find(settings.arch)
    choose_device(settings.device)
    if settings.typos:
        from fenlei_train.rows import typos  # a missing extra is said now, not after the teacher
    if settings.profile:
        profiles.find(settings.profile)
    workspace.check(output, force=force, resume=resume)
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    sources = [paths, [Path(dev)]] if dev else [paths]
    datasets = [read_labelled(source, read, multi_label=settings.multi_label) for source in sources]
    for note in (note for dataset in datasets for note in dataset.notes):
        say(note)
    labels = label_names(datasets[0])
    if strangers := sorted(settings.class_weights.keys() - set(labels)):
        raise InputError(f"--class-weight: the training rows have no label {strangers[0]!r}.")

    task = make_task(datasets, labels, settings, say)
    checkpoints = workspace.prepare(output, settings, datasets, resume=resume)
    task = replace(task, checkpoints=checkpoints, on_progress=on_progress, team=processes)
    lesson = task
    if settings.teacher:
        from fenlei_train import teacher

        lesson = teacher.teach(task, read, say)
    if settings.typos:
        lesson = typos.add_to(lesson)
    if transcription := inputs.choose_transcription(task):
        lesson = inputs.transcribe(lesson, transcription)

    def fit(lesson: Task) -> Fitted:
        with torch.random.fork_rng():
            torch.manual_seed(settings.seed)
            return architecture.fit(lesson)

    fitted = fit(lesson)
    outcome = decide(fitted, task, labels, say)
    evaluation = outcome.evaluate()
    if settings.max_size:
        unlimited = replace(settings, max_size=None)
        full = replace(lesson, settings=unlimited, checkpoints=checkpoints / "full", history=[])
        before = decide(fit(full), task, labels, lambda _: None).evaluate()
        say(
            f"--max-size took dev accuracy from {before.accuracy:.1%} to {evaluation.accuracy:.1%}"
            f" and macro-F1 from {before.macro_f1:.1%} to {evaluation.macro_f1:.1%}."
        )

    info = spec.ModelInfo(
        architecture=settings.arch,
        labels=labels,
        thresholds=outcome.decider.thresholds,
        best_threshold=outcome.decider.best_threshold,
        multi_label=settings.multi_label,
        max_length=fitted.network.shape.max_length,
        transcription=transcription,
        training={
            "fenlei": __version__,
            "seed": settings.seed,
            "train_rows": len(task.train),
            "dev_rows": len(task.dev),
            "dev_accuracy": evaluation.accuracy,
            "dev_macro_f1": evaluation.macro_f1,
            "min_precision": settings.min_precision,
            "max_size": settings.max_size,
            "epochs": msgspec.to_builtins(task.history),
        },
    )
    read_as = lesson if transcription else task  # the graph is checked on what it will be given
    run = Run(fitted.network, info, _sample(read_as.train), _sample(read_as.dev))
    say(f"Trained in {time.monotonic() - started:.0f} s.")
    with workspace.finishing(output) as draft:
        save(run, draft)
        if then:
            then(draft)
    return Trained(run, evaluation, notes)


def _sample(source: Examples) -> Rows:
    rows = np.random.default_rng(0).permutation(len(source))[:_KEPT_ROWS]
    fitting = np.searchsorted(source.encoded.lengths[rows].cumsum(), _KEPT_CHARACTERS)
    part = source.take(rows[: max(int(fitting), 1)])
    texts = [one[:LONGEST_CHECKED] for one in part.texts]
    return Rows(texts, [np.flatnonzero(row).tolist() for row in part.dense_targets()])
