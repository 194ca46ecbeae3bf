"""From the datasets that were read to the labels, training rows and dev rows of a task."""

from collections.abc import Callable

import numpy as np

from fenlei import spec
from fenlei.data import Dataset
from fenlei.errors import DataError
from fenlei_train.loop import Task
from fenlei_train.rows import examples
from fenlei_train.rows.examples import Examples
from fenlei_train.settings import Settings

Say = Callable[[str], None]


def label_names(dataset: Dataset) -> list[str]:
    labels = sorted({label for row in dataset.labels for label in row})
    if len(labels) < 2:
        found = f"the only label is {labels[0]!r}" if labels else "no row has a label"
        raise DataError(f"{dataset.source}: {found}. Training needs two labels or more.")
    if len(labels) > spec.MAX_LABELS:
        raise DataError(
            f"{dataset.source}: has {len(labels)} labels, and the limit is {spec.MAX_LABELS}. "
            "Is --label-column right?"
        )
    return labels


def make_task(datasets: list[Dataset], labels: list[str], settings: Settings, say: Say) -> Task:
    everything = Examples.of(datasets[0].texts, datasets[0].labels, labels)
    if not everything.encoded.lengths.any():
        raise DataError(f"{datasets[0].source}: its texts hold only invisible characters.")
    if len(datasets) > 1:
        return Task(everything, _given_dev(datasets[1], everything, labels, say), settings)
    kept, held_out = examples.split(everything, settings.seed)
    if len(held_out):
        say(f"Holding out {len(held_out)} of {len(everything)} rows as dev rows.")
        return Task(kept, held_out, settings, dev_is_spare=True)
    if settings.min_precision:
        raise DataError(f"{datasets[0].source}: has too few rows to support --min-precision.")
    say("Too few rows to hold any out: the dev figures are of the training rows, and flatter.")
    return Task(everything, everything, settings)


def _given_dev(given: Dataset, train: Examples, labels: list[str], say: Say) -> Examples:
    """The dev rows that can judge the model: of its labels, and not among its training rows."""
    known, seen = set(labels), set(map(examples.fingerprint, train.texts))
    usable = [row for row, names in enumerate(given.labels) if known.issuperset(names)]
    rows = [row for row in usable if examples.fingerprint(given.texts[row]) not in seen]
    if strangers := sorted({name for names in given.labels for name in names} - known):
        say(
            f"{given.source}: {len(given.texts) - len(usable)} rows are left out, because no "
            f"training row has their label: {', '.join(strangers)}"
        )
    if len(rows) < len(usable):
        say(f"{given.source}: {len(usable) - len(rows)} repeats of training rows are left out.")
    dev = Examples.of(
        [given.texts[row] for row in rows], [given.labels[row] for row in rows], labels
    )
    if not dev.counts.any():
        raise DataError(f"{given.source}: has no new rows with the training rows' labels.")
    if absent := [labels[index] for index in np.flatnonzero(dev.counts == 0)]:
        say(f"{given.source}: has no rows of {', '.join(absent)}, so those scores are not tuned.")
    return dev
