"""Rank rows by how likely their label is wrong."""

from collections.abc import Sequence

import numpy as np
import torch
from msgspec import Struct

from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.data import Dataset
from fenlei.data.table import Columns, beside
from fenlei.errors import DataError
from fenlei.text.rules import CLEANING
from fenlei_train.architectures.fold import linear, plan, vocabulary
from fenlei_train.architectures.network import probabilities
from fenlei_train.fit import label_names
from fenlei_train.loop import Task
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.splitting import FOLDS, fold_of_rows
from fenlei_train.settings import Settings
from fenlei_train.tuning import calibration

_COST = 0.3  # low, so that the model does not bend to wrong labels


class Suspect(Struct, frozen=True):
    row: int
    text: str
    labels: list[str]
    suggested: list[str]
    doubt: float  # from 0 to 1; over 0.5, a model that never saw the row prefers other labels
    index: int  # among the rows that were read, from 0


class Repeat(Struct, frozen=True):
    """Rows whose texts differ at most in script, width, case, spaces or what cleaning drops."""

    text: str
    rows: list[int]
    labels: list[list[str]]


class Audit(Struct, frozen=True):
    suspects: list[Suspect]  # every row, the most doubtful first
    duplicates: list[Repeat]
    conflicts: list[Repeat]  # repeats whose labels differ


def audit(
    data: Dataset, *, multi_label: bool = False, on_progress: OnProgress = ignore_progress
) -> Audit:
    labels = label_names(data)
    examples = Examples.of(data.texts, data.labels, labels, CLEANING)
    groups = examples.duplicate_groups()
    if len(groups) < 2 * FOLDS:
        raise DataError(f"{data.source}: an audit needs {2 * FOLDS} different texts or more.")
    fold_of_row = fold_of_rows(examples, 0, FOLDS)  # duplicates must not vouch for each other

    sizes = plan.make(Task(examples, examples, Settings(multi_label=multi_label)))
    known = vocabulary.choose(examples, sizes, [])
    margins = torch.empty(len(examples), len(labels))
    on_progress("Auditing", 0, FOLDS)
    for fold in range(FOLDS):
        held, rest = np.flatnonzero(fold_of_row == fold), np.flatnonzero(fold_of_row != fold)
        problem = linear.Problem(known, examples.take(rest), [], [])
        features = problem.features(examples.take(held))
        margins[held] = torch.from_numpy(problem.svm(_COST).logits(features))
        on_progress("Auditing", fold + 1, FOLDS)
    logits = calibration.blend([margins], [3.0], examples, multi_label).logits
    scores, truth = probabilities(logits, multi_label).numpy(), examples.dense_targets() > 0
    if multi_label:
        doubts, suggested = np.abs(scores - truth).max(axis=1), scores > 0.5
    else:
        rival = np.where(truth, 0, scores).max(axis=1)
        doubts, suggested = rival / (rival + scores[truth]), scores == scores.max(1, keepdims=True)

    suspects = [
        Suspect(
            int(data.rows[row]),
            data.texts[row],
            list(data.labels[row]),
            [labels[index] for index in np.flatnonzero(suggested[row])],
            round(float(doubts[row]), 4),
            int(row),
        )
        for row in np.argsort(-doubts, kind="stable")
    ]
    duplicates: list[Repeat] = []
    conflicts: list[Repeat] = []
    for group in groups:
        if len(group) > 1:
            names = [sorted(data.labels[row]) for row in group]
            repeat = Repeat(data.texts[group[0]], [int(data.rows[row]) for row in group], names)
            (duplicates if names.count(names[0]) == len(names) else conflicts).append(repeat)
    return Audit(suspects, duplicates, conflicts)


def correction_table(data: Dataset, found: Audit) -> Columns:
    """Every row, the most doubtful first, as a table to correct and train on.

    The reader never takes the `audit_` columns for the text or the label.

    Args:
        data: The rows that were audited, read with `keep_cells`.
        found: Their audit.
    """

    def original(names: Sequence[str], otherwise: str, joined: list[str]) -> Columns:
        # One column is written as it was understood, so it needs no class.txt or separator.
        if len(names) > 1 and data.cells:
            return {name: data.cells[name] for name in names}
        return {names[0] if len(names) == 1 else otherwise: joined}

    labels = ["|".join(row) or "[]" for row in data.labels]  # an empty cell would be left out
    columns = beside(
        original(data.text_columns, "text", data.texts),
        original(data.label_columns, "label", labels),
    )
    suspects = found.suspects
    return beside(
        {name: [cells[one.index] for one in suspects] for name, cells in columns.items()},
        {
            "audit_suggestion": [
                "|".join(one.suggested) if set(one.suggested) != set(one.labels) else ""
                for one in suspects
            ],
            "audit_doubt": [one.doubt for one in suspects],
            "audit_row": [one.row for one in suspects],
        },
    )
