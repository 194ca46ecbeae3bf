"""Falcon (Li et al. 2018): a residual and a densely connected branch, joined and shuffled.

With one branch alone it is the ResNet or the DenseNet-BC that the paper compares itself with.
"""

from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from fenlei_train.architectures.papers.embedded import ANNEALED, Embedded, EmbeddedShape, preset
from fenlei_train.architectures.papers.layers import (
    Convolution,
    Dropout,
    NormRelu,
    average_pool,
    join,
    strongest,
)

RESIDUAL_BLOCKS, DENSE_LAYERS = 2, 4  # in each stage


class FalconShape(EmbeddedShape, frozen=True, kw_only=True):
    embedding: int = 128
    branches: tuple[Literal["residual", "dense"], ...] = ("residual", "dense")
    stages: int = 2
    maps: int = 128
    growth: int = 16
    groups: int = 4
    shuffle: bool = True


def inside_out_shuffle(count: int) -> Tensor:
    """The paper's "average shuffle": an inside-out Fisher-Yates permutation."""
    order: list[int] = []
    for new in range(count):
        place = int(torch.randint(new + 1, ()))
        order.append(new)
        order[new], order[place] = order[place], new
    return torch.tensor(order)


class Shuffle(nn.Module):
    """Carries maps from one group to another, in an order that is drawn once and then kept."""

    order: Tensor

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.register_buffer("order", inside_out_shuffle(maps))

    def forward(self, hidden: Tensor) -> Tensor:
        if is_exporting():
            return hidden.index_select(1, self.order)
        # Maps lie together in memory, where a product moves them faster than an index does.
        return (hidden.mT @ torch.eye(len(self.order), device=hidden.device)[:, self.order]).mT


class Unit(nn.Module):
    """Batch norm, ReLU, convolution."""

    def __init__(self, inputs: int, outputs: int, width: int = 1, groups: int = 1) -> None:
        super().__init__()
        self.norm = NormRelu(inputs)
        self.convolution = Convolution(inputs, outputs, width, groups)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.convolution(self.norm(hidden, mask))
        return output


class ResidualBlock(nn.Module):
    def __init__(self, shape: FalconShape) -> None:
        super().__init__()
        self.first, self.second = (Unit(shape.maps, shape.maps, 3, shape.groups) for _ in range(2))
        self.shuffle = Shuffle(shape.maps) if shape.shuffle else nn.Identity()
        nn.init.zeros_(self.second.convolution.weight)  # so that the block starts as the identity

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        change: Tensor = self.second(self.shuffle(self.first(hidden, mask)), mask)
        return hidden + change


class DenseLayer(nn.Module):
    def __init__(self, inputs: int, shape: FalconShape) -> None:
        super().__init__()
        self.bottleneck = Unit(inputs, 4 * shape.growth)
        self.grow = Unit(4 * shape.growth, shape.growth, 3, shape.groups)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return join([hidden, self.grow(self.bottleneck(hidden, mask), mask)])


class Branch(nn.Module):
    """Residual blocks or dense layers, and then a 1x1 convolution to the branch's share of maps."""

    def __init__(self, kind: str, shape: FalconShape) -> None:
        super().__init__()
        if kind == "residual":
            maps = shape.maps
            self.layers = nn.ModuleList(ResidualBlock(shape) for _ in range(RESIDUAL_BLOCKS))
        else:
            *inputs, maps = (shape.maps + n * shape.growth for n in range(DENSE_LAYERS + 1))
            self.layers = nn.ModuleList(DenseLayer(count, shape) for count in inputs)
        self.narrow = Convolution(maps, shape.maps // len(shape.branches), 1)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = layer(hidden, mask)
        output: Tensor = self.narrow(hidden)
        return output


class Stage(nn.Module):
    def __init__(self, shape: FalconShape) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Branch(kind, shape) for kind in shape.branches)
        self.shuffle = Shuffle(shape.maps) if shape.shuffle else nn.Identity()

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        joined = join([branch(hidden, mask) for branch in self.branches])
        output: Tensor = self.shuffle(joined)
        return output


class Falcon(Embedded):
    shape_type = FalconShape

    def __init__(self, shape: FalconShape) -> None:
        super().__init__(shape, shape.maps, blanks=0.125)
        self.stem = Convolution(shape.embedding, shape.maps, 3)
        self.stages = nn.ModuleList(Stage(shape) for _ in range(shape.stages))
        self.transitions = nn.ModuleList(Unit(shape.maps, shape.maps) for _ in self.stages[1:])
        self.norm = NormRelu(shape.maps)
        self.dropout = Dropout(0.2)

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        hidden, mask = self.embed(symbols, mask)
        hidden = self.stages[0](self.stem(self.dropout(hidden)), mask)
        for transition, stage in zip(self.transitions, self.stages[1:], strict=True):
            hidden, mask = average_pool(transition(hidden, mask), mask)
            hidden = stage(hidden, mask)
        features: Tensor = self.dropout(strongest(self.norm(hidden, mask)))
        return features


_preset = partial(preset, Falcon, ANNEALED, min_steps=1280)

PRESETS = {
    "falcon": _preset(),
    "resnet": _preset(branches=("residual",), groups=1, shuffle=False),
    "densenet": _preset(branches=("dense",), groups=1, shuffle=False),
}
