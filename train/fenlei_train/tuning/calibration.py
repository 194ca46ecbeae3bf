"""Turn raw logits into honest probabilities, by a few numbers fitted on held-out rows."""

from collections.abc import Callable, Sequence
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


def minimise(parameters: list[Tensor], evaluate: Callable[[], Tensor | float], steps: int) -> None:
    """L-BFGS. `evaluate` gives the loss and leaves the gradients in the parameters."""
    torch.optim.LBFGS(
        parameters, max_iter=steps, history_size=6, line_search_fn="strong_wolfe"
    ).step(evaluate)


def blend(
    logits: Sequence[Tensor], usual: Sequence[float], dev: Examples, multi_label: bool
) -> Blend:
    """The weighted sum of `logits`, plus a shift for each label, that fits `dev` best.

    Priors hold the factors near `usual` and the shifts near zero while dev rows are few.
    """
    stacked = torch.stack(list(logits), dim=-1)  # (rows, labels, parts)
    targets, weights = torch.from_numpy(dev.dense_targets()), torch.from_numpy(dev.row_weights())
    # Dev rows say nothing of a label that they lack, so it is left out and gets the common shift.
    present = torch.from_numpy(dev.counts > 0)
    rarity = torch.from_numpy(dev.counts).add(1).log()
    rarity = (rarity - rarity[present].mean()).where(present, 0)
    log_factors = torch.zeros(len(logits), requires_grad=True)
    own = torch.zeros(dev.label_count, requires_grad=True)
    common = torch.zeros(2, requires_grad=True)  # for all labels, and for each unit of rarity
    parameters = [log_factors, own, common]

    def current() -> tuple[Tensor, Tensor]:
        factors = torch.tensor(usual) * log_factors.clamp(-8, 4).exp()
        return factors, own + common[0] + common[1] * rarity

    def evaluate() -> Tensor:
        factors, shift = current()
        blended = stacked @ factors + shift
        loss = row_losses(blended[:, present], targets[:, present], multi_label) @ weights
        prior = 4 * log_factors.square().sum() + 20 * own.square().sum() + common.square().sum()
        total = (loss + prior) / len(dev)
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(total, parameters), strict=True
        ):
            parameter.grad = gradient
        return total.detach()

    minimise(parameters, evaluate, steps=40)
    loss = float(evaluate())
    factors, shift = (value.detach() for value in current())
    return Blend(factors.tolist(), shift, stacked @ factors + shift, loss)
