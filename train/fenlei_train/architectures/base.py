"""The seam between an architecture and the rest of training."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.architectures.network import Network
from fenlei_train.loop import Recipe, Task
from fenlei_train.tuning import calibration


class Fitted(NamedTuple):
    network: Network  # calibrated, on the CPU
    dev_logits: Tensor  # from before any fit that saw the dev rows


class Architecture(NamedTuple):
    network: type[Network]
    fit: Callable[[Task], Fitted]


def fit_and_calibrate(model: Network, task: Task, recipe: Recipe) -> Fitted:
    """The whole of `fit` for an architecture that is one network, trained end to end."""
    epochs = task.settings.epochs or recipe.epochs
    loop.fit(model, task, replace(recipe, epochs=epochs, max_length=model.shape.max_length))
    logits = network.run(model, task.dev.encoded.cut(model.shape.max_length))
    blend = calibration.blend([logits], [1.0], task.dev, task.multi_label)
    model.rescale(blend.factors[0], blend.shift)
    return Fitted(model, blend.logits)
