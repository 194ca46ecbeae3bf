"""Distillation: a Hugging Face encoder labels texts, and the small model learns from it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.loop import Task
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.splitting import Say

CACHE_FOLDER = "teacher"

# Fine-tuning needs this many rows for each label, within these bounds for all labels together.
# At 16 a label, FewCLUE's fine-tuned encoder is 5 to 20 points behind a prompted one.
_ROWS_A_LABEL, _LEAST_ROWS, _MOST_ROWS = 50, 500, 4000
_FOLD_TEXTS = 1000  # a fold's student only tunes the real one, so it reads a sample of the pool
_LEAST_TARGET = 1e-3  # smaller ones are dropped, which keeps the targets sparse
_TRUST = 0.5  # the teacher's share in the target of a row that has a true label


def is_frozen(rows: Examples) -> bool:
    """Whether the rows are too few to fine-tune on. A frozen teacher is cheap to cross-validate."""
    return len(rows) < min(max(_ROWS_A_LABEL * rows.label_count, _LEAST_ROWS), _MOST_ROWS)


def teach(
    tasks: list[Task], unlabelled: list[str], cache: Path | None, say: Say, *, frozen: bool
) -> list[Task]:
    """The tasks, each with its own teacher's probabilities among its targets.

    What the encoder learnt and answered is kept in `cache`, for a later run.
    """
    from fenlei_train.teacher import fine_tuning, head  # they need the extra

    dev, multi_label = loop.all_dev(tasks), tasks[0].multi_label
    # Dev texts stay unseen, or the dev figures would flatter.
    seen = {"", *tasks[-1].train.fingerprints, *dev.fingerprints}
    fresh = dict(zip(dev.unlabelled(unlabelled).fingerprints, unlabelled, strict=True))
    extra = [one for fingerprint, one in fresh.items() if fingerprint not in seen]
    spread = np.linspace(0, len(extra), min(len(extra), _FOLD_TEXTS), endpoint=False, dtype=int)
    pools = [[extra[row] for row in spread]] * (len(tasks) - 1) + [extra]

    say(f"The teacher is {'kept frozen, as the rows are few' if frozen else 'fine-tuned'}.")
    on_rows, on_dev = (head.label if frozen else fine_tuning.label)(tasks, pools, cache)
    if len(dev):
        logits = torch.cat(on_dev)
        given = logits > 0 if multi_label else logits == logits.amax(1, True)
        right = (given.numpy() == (dev.dense_targets() > 0)).all(1).mean()
        say(f"The teacher is right on {right:.1%} of dev rows.")
    say(f"The teacher labelled {len(extra)} more texts.")
    return list(map(_taught, tasks, pools, on_rows))


def _taught(task: Task, pool: list[str], logits: Tensor) -> Task:
    soft, known = network.probabilities(logits, task.multi_label).numpy(), len(task.train)
    soft[:known] = _TRUST * soft[:known] + (1 - _TRUST) * task.train.dense_targets()
    soft[soft < _LEAST_TARGET] = 0
    rows = replace(task.train, texts=task.train.texts + pool, targets=sparse.csr_array(soft))
    return replace(task, train=rows, has_rows=task.has_rows or bool(pool))
