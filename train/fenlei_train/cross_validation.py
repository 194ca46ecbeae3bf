"""How good a model trained on some rows will be, judged on those same rows."""

from itertools import chain

import numpy as np
from msgspec import structs

from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.data import Dataset
from fenlei.errors import DataError, InputError, option
from fenlei.evaluation.metrics import Outcome
from fenlei.labels import LabelSpace, ancestors
from fenlei.spec import ModelInfo
from fenlei.text.rules import CLEANING
from fenlei_train.fit import fit, label_names
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.splitting import fold_of_rows
from fenlei_train.runs.run import Run
from fenlei_train.runs.stored import scores_as_stored
from fenlei_train.settings import Settings


def cross_validate(
    data: Dataset,
    settings: Settings,
    folds: int,
    *,
    threshold: float | None = None,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Outcome, ModelInfo]:
    """Each row's answer from a model that was trained and tuned without its fold.

    A row whose label is in no other fold is an error. Rows with no label are off-topic texts.
    Also gives what the models have in common, such as their architecture.
    """
    if folds < 2:
        raise InputError(f"{option('folds')} must be 2 or more, not {folds}.")
    labels = label_names(data)
    examples = Examples.of(data.texts, data.labels, labels, CLEANING)
    fold_of_row = fold_of_rows(examples, settings.seed, folds)
    if (most := fold_of_row.max() + 1) < folds:
        raise DataError(f"{data.source}: {most} different texts are too few for {folds} folds.")

    names = sorted({*labels, *chain(*map(ancestors, labels))} if settings.hierarchy else labels)
    column = {name: index for index, name in enumerate(names)}
    scores = np.zeros((len(examples), len(names)), np.float32)
    chosen = np.zeros(scores.shape, np.bool_)
    for fold in range(folds):
        on_progress("Cross-validating", fold, folds)
        held = np.flatnonzero(fold_of_row == fold)
        run = _fit_on(data, np.flatnonzero(fold_of_row != fold).tolist(), settings)
        found = scores_as_stored(run.network, run.info)([data.texts[row] for row in held])
        own = LabelSpace(run.info, threshold)  # each model decides with its own thresholds
        columns = np.array([column[name] for name in own.names])
        scores[np.ix_(held, columns[: len(own.labels)])] = found
        chosen[np.ix_(held, columns)] = own.chosen(found)
    on_progress("Cross-validating", folds, folds)

    info = structs.replace(run.info, labels=labels, thresholds=[0.0] * len(labels), training={})
    space = LabelSpace(info)
    order = [column[name] for name in space.names]
    scores, chosen = scores.take(order[: len(labels)], axis=1), chosen.take(order, axis=1)
    return Outcome(space, scores, data.labels, chosen), info


def _fit_on(data: Dataset, rows: list[int], settings: Settings) -> Run:
    off_topic = []
    if not settings.multi_label:  # there, a row with no label is an ordinary one
        off_topic = [data.texts[row] for row in rows if not data.labels[row]]
        rows = [row for row in rows if data.labels[row]]
    texts, labels = [data.texts[row] for row in rows], [data.labels[row] for row in rows]
    part = Dataset(texts, labels, rows, f"{data.source}, without one fold", [])
    return fit(part, settings, off_topic=off_topic)
