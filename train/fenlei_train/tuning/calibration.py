"""Turn raw logits into honest probabilities, by a few numbers fitted on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fenlei_train.loop import row_losses
from fenlei_train.rows.examples import Examples


class Blend(NamedTuple):
    factors: list[float]  # one for each set of logits
    shift: Tensor  # (labels,)
    logits: Tensor  # the blend of the rows that it was fitted on
    loss: float


def blend(
    logits: Sequence[Tensor], usual: Sequence[float], dev: Examples, multi_label: bool
) -> Blend:
    """The weighted sum of `logits`, plus a shift for each label, that fits `dev` best.

    Priors hold the factors near `usual` and the shifts near zero while dev rows are few.
    """
    if not len(dev):
        return Blend(list(usual), torch.zeros(dev.label_count), torch.empty(0), 0)
    stacked = torch.stack(list(logits))  # (parts, rows, labels)
    targets, weights = torch.from_numpy(dev.dense_targets()), torch.from_numpy(dev.row_weights())
    # Dev rows say nothing of a label that they lack, so it is left out and gets the common shift.
    present = torch.from_numpy(dev.counts > 0)
    judged, targets = stacked[..., present].contiguous(), targets[:, present].contiguous()
    rarity = torch.from_numpy(dev.counts).add(1).log()
    rarity = (rarity - rarity[present].mean()).where(present, 0)
    changes = torch.zeros(len(logits), requires_grad=True)
    own = torch.zeros(dev.label_count, requires_grad=True)
    common = torch.zeros(2, requires_grad=True)  # for all labels, and for each unit of rarity
    parameters = [changes, own, common]

    def current() -> tuple[Tensor, Tensor]:
        # Downwards it is linear, so that a part which does not help can reach zero.
        gains = torch.where(changes > 0, changes.clamp(max=4).exp(), 1 + changes).relu()
        factors = torch.tensor(usual) * gains
        return factors, own + common[0] + common[1] * rarity

    def evaluate() -> Tensor:
        factors, shift = current()
        blended = torch.tensordot(factors, judged, 1) + shift[present]
        loss = row_losses(blended, targets, multi_label) @ weights
        prior = 4 * changes.square().sum() + 20 * own.square().sum() + common.square().sum()
        total = (loss + prior) / len(dev)
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(total, parameters), strict=True
        ):
            parameter.grad = gradient
        return total.detach()

    torch.optim.LBFGS(parameters, max_iter=40, history_size=6, line_search_fn="strong_wolfe").step(
        evaluate
    )
    loss = float(evaluate())
    factors, shift = (value.detach() for value in current())
    return Blend(factors.tolist(), shift, torch.tensordot(factors, stacked, 1) + shift, loss)
