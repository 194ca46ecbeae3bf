"""What the papers' networks share: a table of vectors in front, and the way they are trained."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from fenlei_train.architectures.alphabet import Alphabet
from fenlei_train.architectures.base import Architecture, fit_and_calibrate
from fenlei_train.architectures.network import Network, Shape
from fenlei_train.architectures.papers import inputs, vectors
from fenlei_train.architectures.papers.layers import Dropout
from fenlei_train.loop import Recipe, Task

MIN_STEPS, MAX_EPOCHS = 640, 100
MIN_PINYIN_STEPS = 960  # the network must find the syllables first
SMALL_FILE, SMALL_BATCH = 5000, 32  # rows
ANNEALED = Recipe(
    epochs=6, learning_rate=3e-3, weight_decay=0.05, anneal=True, smoothing=0.1, bfloat16=True
)


class EmbeddedShape(Shape, frozen=True, kw_only=True):
    embedding: int


class Embedded(Network):
    def __init__(self, shape: EmbeddedShape, features: int, blanks: float = 0) -> None:
        """Training hides a share of the symbols, `blanks`, so that no one of them is relied on."""
        super().__init__(shape, features)
        self.embedding = nn.Embedding(shape.alphabet.symbols, shape.embedding)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.blanking = Dropout(blanks)

    def embed(self, symbols: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors and their mask, in the layout that `layers` takes."""
        hidden = self.embedding(symbols).transpose(1, 2)
        if torch.is_autocast_enabled(device := hidden.device.type):
            hidden = hidden.to(torch.get_autocast_dtype(device))  # or each mask would undo it
        mask = mask[:, None, :].to(hidden.dtype)
        return hidden * self.blanking(mask), mask


def preset(
    network: type[Embedded], recipe: Recipe, min_steps: int = MIN_STEPS, **sizes: Any
) -> Architecture:
    """A small file gets more epochs, to reach about `min_steps`. `sizes` are shape fields."""

    def build(task: Task) -> tuple[Network, Recipe]:
        return _build(network, sizes, task), _suited(recipe, min_steps, task)

    return Architecture(network, partial(fit_and_calibrate, build=build))


def _suited(recipe: Recipe, min_steps: int, task: Task) -> Recipe:
    """A small file gets smaller batches and more epochs, or it would be only a few steps."""
    rows = len(task.train) // (2 if task.settings.augment else 1)  # each format has to be learnt
    batch_size = recipe.batch_size if rows >= SMALL_FILE else SMALL_BATCH
    steps = max(min_steps, MIN_PINYIN_STEPS) if task.settings.pinyin else min_steps
    epochs = min(max(recipe.epochs, steps // math.ceil(rows / batch_size)), MAX_EPOCHS)
    return replace(recipe, batch_size=batch_size, epochs=epochs)


def _build(network: type[Embedded], sizes: dict[str, Any], task: Task) -> Embedded:
    settings, fixed = task.settings, None
    alphabet = Alphabet.of(inputs.symbols(task))
    if settings.vectors != "learned":
        fixed = vectors.make(settings, alphabet, task.train.encoded)
    if dimensions := settings.dimensions if fixed is None else fixed.shape[1]:
        sizes = sizes | {"embedding": dimensions}
    if settings.no_shuffle:
        sizes = sizes | {"shuffle": False}
    shape = network.shape_type(
        alphabet=alphabet.size,
        labels=task.train.label_count,
        max_length=inputs.max_length(settings),
        **sizes,
    )
    model = network(shape)  # type: ignore[call-arg, arg-type]
    model.alphabet = alphabet
    if fixed is not None:
        model.embedding.weight.requires_grad_(False).copy_(fixed)
    return model
