"""The seam between an architecture and the rest of training."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from fenlei.spec import Counting, Traits
from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.architectures.network import Network
from fenlei_train.loop import Recipe, Task
from fenlei_train.tuning import calibration


class Architecture(NamedTuple):
    network: type[Network]
    # A network for each task, on the CPU. All are calibrated alike, on all the tasks' dev rows.
    fit: Callable[[Sequence[Task]], list[Network]]
    traits: Traits = Traits()
    self_trains: bool = False  # it can learn from unlabelled texts, and from label names alone
    counting: Counting | None = None  # if it pools n-grams over the whole text


def fit_and_calibrate(
    tasks: Sequence[Task], build: Callable[[Task], tuple[Network, Recipe]]
) -> list[Network]:
    """The whole of `fit` for an architecture that is one network, trained end to end."""
    models, logits = [], []
    for task in tasks:
        torch.manual_seed(task.settings.seed)
        model, recipe = build(task)
        epochs, longest = task.settings.epochs or recipe.epochs, model.shape.max_length
        loop.fit(model, task, replace(recipe, epochs=epochs, max_length=longest))
        models.append(model)
        logits.append(network.run(model, task.dev.encoded.cut(longest)))
    blend = calibration.blend([torch.cat(logits)], [1.0], loop.all_dev(tasks), task.multi_label)
    for model in models:
        model.rescale(blend.factors[0], blend.shift)
    return models
