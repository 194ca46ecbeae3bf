"""The n-gram table of a model with many labels, in far fewer numbers than nodes times labels.

Most n-grams speak for a few labels, and a little for whole families of them. So a row is stored as
a few columns of a common basis, and the largest entries of what those leave out.
"""

import numpy as np
import torch
from torch import Tensor

from fenlei import spec
from fenlei_train.architectures.fold.linear import Linear, Problem
from fenlei_train.architectures.fold.plan import Plan

_CELLS = 8_000_000  # of the full table, at a time


def pack(problem: Problem, head: Linear, plan: Plan) -> dict[str, Tensor]:
    """The network's weights for `head`, by name."""
    use, size = problem.rows_of_node, _CELLS // plan.labels
    blocks = np.split(np.arange(len(use)), range(size, len(use), size))
    if not plan.entries:
        rows = torch.cat(list(problem.rows(head, blocks)))
        return {"ngrams.weight": rows, "head_weight": torch.eye(plan.labels)}

    commonest = np.argsort(-use, kind="stable")[:size]
    (rows,) = problem.rows(head, [commonest])
    rows *= torch.from_numpy(use[commonest, None] + 1).sqrt()
    basis = torch.zeros(plan.labels, plan.rank)
    _, basis = _split(rows, basis, plan.entries, refit=True)
    parts = [_split(rows, basis, plan.entries)[0] for rows in problem.rows(head, blocks)]
    columns, labels, weights = (torch.cat(part) for part in zip(*parts, strict=True))
    block = spec.label_block(plan.labels)
    return {
        "ngrams.weight": columns,
        "head_weight": basis.T,
        "sparse.blocks": (labels // block).to(torch.uint8),
        "sparse.places": (labels % block).to(torch.uint8),
        "sparse.weights.weight": weights,
    }


def _split(
    rows: Tensor, basis: Tensor, entries: int, *, refit: bool = False
) -> tuple[tuple[Tensor, Tensor, Tensor], Tensor]:
    """Each part in turn is fitted to what the other leaves, the sparse one first."""
    left = rows - rows.median(1, keepdim=True).values
    for _ in range(3):
        labels = left.abs().topk(entries).indices
        dense = rows.scatter_add(1, labels, -left.gather(1, labels))
        if refit:
            basis = torch.svd_lowrank(dense, q=basis.shape[1], niter=3)[2]
        columns = dense @ basis
        left = rows - columns @ basis.T
    return (columns, labels, left.gather(1, labels)), basis
