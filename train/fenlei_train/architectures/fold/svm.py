"""A linear SVM for each label, with the squared hinge, by dual coordinate ascent.

scikit-learn's solves one label at a time and takes no soft targets. Here sixteen labels share each
pass over the rows, as the lanes of one vector.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from fenlei._util.arrays import Floats, Ints
from fenlei._util.compiling import compile_for
from fenlei._util.simd import load, spread, step, store

_LANES = 16
_MOST_PASSES = 30
_TOLERANCE = 0.02  # a pass that moves the margins by less than this, on average, is the last


class _Rows(NamedTuple):
    """A CSR matrix, and beside it a dense one whose weights follow the first's."""

    ends: Ints
    columns: Ints
    values: Floats
    dense: Floats
    squares: Floats  # each row's squared length
    costs: Floats


def solve(
    counts: sparse.csr_array, dense: Floats, targets: sparse.csc_array, costs: Floats
) -> Floats:
    """Weights as (columns of `counts` and then of `dense`, labels).

    `targets` are probabilities: both sides' hinges count, each by its share. `costs` weigh each
    row's error against the size of the weights.
    """
    squares = counts.multiply(counts).sum(axis=1) + np.einsum("ij,ij->i", dense, dense)
    ends, columns = (np.asarray(part, np.int32) for part in (counts.indptr, counts.indices))
    numbers = (
        np.ascontiguousarray(one, np.float32) for one in (counts.data, dense, squares, costs)
    )
    rows = _Rows(ends, columns, *numbers)
    weights = np.empty((counts.shape[1] + dense.shape[1], targets.shape[1]), np.float32)
    order, block = np.empty(0, np.int32), np.empty((0, _LANES), np.float32)
    one_pass = compile_for(_one_pass, rows, order, block, block, block, block.ravel())

    def solve_block(start: int) -> None:
        wanted = targets[:, start : start + _LANES].toarray().astype(np.float32)
        labels = wanted.shape[1]
        wanted = np.ascontiguousarray(np.pad(wanted, [(0, 0), (0, _LANES - labels)], "edge"))
        duals, solved = np.zeros_like(wanted), np.zeros((len(weights), _LANES), np.float32)
        random, lanes = np.random.default_rng(0), np.empty(_LANES, np.float32)
        for _ in range(_MOST_PASSES):
            order = random.permutation(len(wanted)).astype(np.int32)
            if one_pass(rows, order, wanted, duals, solved, lanes) < _TOLERANCE * len(order):
                break
        weights[:, start : start + labels] = solved[:, :labels]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(solve_block, range(0, targets.shape[1], _LANES)))
    return weights


@step
def _best_dual(margin: float, square: float, cost: float, target: float) -> float:
    """The coefficient of a row whose `margin` is that of all the other rows' weights."""
    dual = 2 * cost * (2 * target - 1 - margin) / (1 + 2 * cost * square)
    reached = margin + square * dual
    # Beyond a margin of one, only one side's hinge is left.
    side, cost = (-1, cost * (1 - target)) if reached > 1 else (1, cost * target)
    return dual if abs(reached) <= 1 else 2 * cost * (side - margin) / (1 + 2 * cost * square)


def _one_pass(
    rows: _Rows, order: Ints, targets: Floats, duals: Floats, weights: Floats, lanes: Floats
) -> float:
    """Returns the sum, over the rows, of the largest move of a margin."""
    first_dense, moved = len(weights) - rows.dense.shape[1], 0.0
    for row in order:
        margins = others = spread(0, _LANES)
        for at in range(rows.ends[row], rows.ends[row + 1]):
            weight = load(weights, rows.columns[at] * _LANES, _LANES)
            margins, others = others, margins + spread(rows.values[at], _LANES) * weight
        for column in range(rows.dense.shape[1]):
            weight = load(weights, (first_dense + column) * _LANES, _LANES)
            margins, others = others, margins + spread(rows.dense[row, column], _LANES) * weight
        store(lanes, 0, margins + others)

        square, largest = rows.squares[row], 0.0
        for lane in range(_LANES):
            old = duals[row, lane]
            margin = lanes[lane] - square * old
            duals[row, lane] = _best_dual(margin, square, rows.costs[row], targets[row, lane])
            lanes[lane] = duals[row, lane] - old
            largest = max(largest, abs(lanes[lane]))
        if not largest:
            continue
        moved += largest * square
        change = load(lanes, 0, _LANES)
        for at in range(rows.ends[row], rows.ends[row + 1]):
            place = rows.columns[at] * _LANES
            added = spread(rows.values[at], _LANES) * change
            store(weights, place, load(weights, place, _LANES) + added)
        for column in range(rows.dense.shape[1]):
            place = (first_dense + column) * _LANES
            added = spread(rows.dense[row, column], _LANES) * change
            store(weights, place, load(weights, place, _LANES) + added)
    return moved
