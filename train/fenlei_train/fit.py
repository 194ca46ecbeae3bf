"""From labelled rows to a trained model, in memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from fenlei import __version__, spec
from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.data import Dataset
from fenlei.errors import DataError, InputError, option
from fenlei.evaluation.rows import with_paths
from fenlei.labels import ancestors, canonical_path
from fenlei.text.rules import CLEANING
from fenlei_train import architectures, teacher
from fenlei_train.architectures.papers import inputs
from fenlei_train.loop import Task, devices
from fenlei_train.loop.processes import ProcessGroup
from fenlei_train.rows import filler, splitting
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.splitting import Say, Split
from fenlei_train.runs.run import Rows, Run
from fenlei_train.settings import Settings
from fenlei_train.tuning.deciding import decide

OFF_TOPIC = ""  # the name of the class for "none of these", which no label can have
# Under this many rows, a light model is tuned by cross-validation and then learns from them all.
_FEW_ROWS = 5000
_MOST_SELF_TRAINED = 50_000


def _say_nothing(note: str) -> None:
    """The default `Say`."""


def fit(
    rows: Dataset,
    settings: Settings,
    *,
    dev: Dataset | None = None,
    descriptions: Mapping[str, list[str]] | None = None,
    unlabelled: Sequence[str] = (),
    off_topic: Sequence[str] = (),
    say: Say = _say_nothing,
    on_progress: OnProgress = ignore_progress,
    checkpoints: Path | None = None,
    processes: ProcessGroup | None = None,
) -> Run:
    """Train a model. No file is written but those in `checkpoints`, from which it can resume.

    `descriptions` may add labels that have no rows, and with them `rows` may be empty.
    """
    architecture, described = architectures.find(settings.arch), dict(descriptions or {})
    if not architecture.self_trains and not (rows.texts and (settings.teacher or not unlabelled)):
        raise InputError(
            f"{option('arch', settings.arch)} needs labelled rows, and {option('teacher')} "
            "to label any others. The default architecture needs neither."
        )
    settings = replace(settings, device=devices.choose_device(settings, say))
    if settings.typos:
        from fenlei_train.rows import typos  # a missing extra is said now, not after the teacher
    if settings.hierarchy:
        rows, dev = with_paths(rows), dev and with_paths(dev)
        described = _handed_down(described, set(chain(*set(rows.labels))))
    labels = label_names(rows, described)
    if unknown_labels := sorted(settings.class_weight.keys() - set(labels)):
        raise InputError(
            f"{option('class_weight')}: the training rows have no label {unknown_labels[0]!r}."
        )

    classes = [*labels, OFF_TOPIC] if off_topic and not settings.multi_label else labels
    cleaning = spec.NO_CLEANING if settings.no_cleaning else CLEANING
    examples = Examples.of(rows.texts, rows.labels, classes, cleaning)
    if rows.texts and not examples.encoded.lengths.any():
        raise DataError(f"{rows.source}: its texts hold only markup or invisible characters.")
    names = [classes[len(labels) :]] * len(off_topic)
    others = Examples.of(list(off_topic), names, classes, cleaning)
    frozen = teacher.is_frozen(examples + others)
    light = architecture.traits.cost == "light" and (frozen or not settings.teacher)
    splits = _splits(examples, others, dev, classes, settings, light, say)
    # A label's descriptions are rows too, and so is its name if it has no others.
    rowless = {label for label, count in zip(labels, examples.counts, strict=False) if not count}
    pairs = [(one, [label]) for label, texts in described.items() for one in texts]
    pairs += [(label, [label]) for label in sorted(rowless)]
    stand_ins = Examples.of([one for one, _ in pairs], [row for _, row in pairs], classes, cleaning)
    splits = [Split(train + stand_ins, held_out) for train, held_out in splits]

    phrases = [] if settings.no_cleaning else filler.phrases(examples + stand_ins, settings.seed)
    pool = [] if settings.teacher else _pool(unlabelled, splits, settings.seed)
    tasks = [
        Task(
            *split,
            settings,
            labels=classes,
            descriptions=described,
            has_rows=bool(rows.texts),
            unlabelled=pool,
            filler=phrases,
            checkpoints=checkpoints and checkpoints / str(index),
            on_progress=on_progress,
            processes=processes or ProcessGroup(),
        )
        for index, split in enumerate(splits)
    ]
    with devices.own_random_state(settings):
        if settings.teacher:
            cache = checkpoints and checkpoints.parent / teacher.CACHE_FOLDER
            tasks = teacher.teach(tasks, list(unlabelled), cache, say, frozen=frozen)
        if settings.typos:
            tasks = list(map(typos.add_to, tasks))
        if transcription := inputs.choose_transcription(tasks[-1]):
            tasks = [inputs.transcribe(task, transcription) for task in tasks]
        networks = architecture.fit(tasks)
        unlimited = architecture.fit(list(map(_unlimited, tasks))) if settings.max_size else None

    info = spec.ModelInfo(
        architecture=settings.arch,
        labels=labels,
        thresholds=[0.0] * len(labels),
        multi_label=settings.multi_label,
        hierarchy=settings.hierarchy,
        off_topic=len(classes) > len(labels),
        text_columns=rows.text_columns,
        label_columns=rows.label_columns,
        cleaning=tasks[-1].train.cleaning,
        counting=architecture.counting,
        traits=architecture.traits,
        max_length=networks[-1].shape.max_length,
        transcription=transcription,
    )
    # Figures for a dev file are of that file, without the off-topic texts that tune beside it.
    not_in_file = set(off_topic).difference(dev.texts) if dev else set()
    added = sum(one in not_in_file for one in splits[0].dev.texts)
    decided, evaluation = decide(networks, splits, info, settings, say, added)
    if unlimited and evaluation:
        _, before = decide(unlimited, splits, info, settings, _say_nothing, added)
        assert before is not None
        say(
            f"{option('max_size')} took dev accuracy from {before.accuracy:.1%} to "
            f"{evaluation.accuracy:.1%} and macro-F1 from {before.macro_f1:.1%} to "
            f"{evaluation.macro_f1:.1%}."
        )
    training = {
        "fenlei": __version__,
        "seed": settings.seed,
        "data_fingerprint": rows.fingerprint(),
        "label_rows": dict(zip(labels, map(int, examples.counts), strict=False)),
        "train_rows": len(splits[-1].train),
        "dev_rows": evaluation.rows if evaluation else 0,
        "cross_validated": len(splits) > 1,
        "dev_accuracy": evaluation and evaluation.accuracy,
        "dev_macro_f1": evaluation and evaluation.macro_f1,
        "min_precision": settings.min_precision,
        "max_size": settings.max_size,
        "epochs": msgspec.to_builtins(tasks[0].history),
    }
    held_out = splits[-1].dev
    unseen = Rows(held_out.texts, held_out.label_names(labels)) if len(held_out) else None
    info = msgspec.structs.replace(decided, training=training)
    return Run(networks[-1], info, dev=evaluation, unseen_rows=unseen)


def label_names(dataset: Dataset, also: Iterable[str] = ()) -> list[str]:
    labels = sorted({*chain(*set(dataset.labels)), *also})
    if len(labels) < 2:
        found = f"the only label is {labels[0]!r}" if labels else "no row has a label"
        raise DataError(f"{dataset.source}: {found}. Training needs two labels or more.")
    if len(labels) > spec.MAX_LABELS:
        raise DataError(
            f"{dataset.source}: has {len(labels)} labels, and the limit is {spec.MAX_LABELS}. "
            f"Is {option('label_column')} right?"
        )
    return labels


def _handed_down(described: dict[str, list[str]], with_rows: set[str]) -> dict[str, list[str]]:
    """A parent's descriptions go to the labels below it. It is a label only if rows stop there."""
    described = {canonical_path(label): texts for label, texts in described.items()}
    parents = {one for label in (*with_rows, *described) for one in ancestors(label)}
    return {
        label: [text for one in (*ancestors(label), label) for text in described.get(one, ())]
        for label in sorted(with_rows | described.keys() - parents)
    }


def _splits(
    examples: Examples,
    off_topic: Examples,
    dev: Dataset | None,
    classes: list[str],
    settings: Settings,
    light: bool,
    say: Say,
) -> list[Split]:
    """The last one's training rows make the model."""
    seen = set(examples.fingerprints) if len(off_topic) else set()
    off_topic = off_topic.take(np.flatnonzero([one not in seen for one in off_topic.fingerprints]))
    if dev:
        split = Split(examples, splitting.given_dev(dev, examples, classes, say))
        if len(off_topic):
            more = splitting.hold_out(off_topic, settings.seed)
            split = Split(split.train + more.train, split.dev + more.dev)
        return [split]
    examples += off_topic
    if len(examples) == len(off_topic):
        say("With no labelled rows, accuracy is unknown and the scores are not calibrated.")
        return [Split(examples, examples.unlabelled([]))]
    if not light or len(examples) >= _FEW_ROWS:
        split = splitting.hold_out(examples, settings.seed)
        # Where most labels are too rare to spare a row, the few dev rows would mislead.
        if np.count_nonzero(split.dev.counts) * 2 >= len(classes):
            say(f"Holding out {len(split.dev)} of {len(examples)} rows as dev rows.")
            return [split]
    every_fold = bool(settings.min_precision)
    splits = splitting.cross_validate(examples, settings.seed, every_fold=every_fold)
    if judged := sum(len(split.dev) for split in splits):
        say(f"Cross-validating on {judged} rows. The model learns from all {len(examples)}.")
    else:
        say("No label has two different texts, so accuracy is unknown and scores are not tuned.")
    return splits


def _pool(unlabelled: Sequence[str], splits: list[Split], seed: int) -> list[str]:
    """As many of the texts as self-training gains from. Dev texts stay unseen."""
    if not unlabelled:
        return []
    order = np.random.default_rng(seed).permutation(len(unlabelled))[:_MOST_SELF_TRAINED]
    texts = splits[0].dev.unlabelled([unlabelled[row] for row in order])
    seen = {"", *chain(*(part.fingerprints for split in splits for part in split))}
    fresh = dict(zip(texts.fingerprints, texts.texts, strict=True))
    return [one for fingerprint, one in fresh.items() if fingerprint not in seen]


def _unlimited(task: Task) -> Task:
    return replace(
        task,
        settings=replace(task.settings, max_size=None),
        checkpoints=task.checkpoints and task.checkpoints / "unlimited",
        history=[],
    )
