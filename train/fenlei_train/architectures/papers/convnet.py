"""Zhang's six-layer ConvNet (2015), and Xiao and Cho's ConvRec (2016): Huang's two rivals."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei_train.architectures.papers.embedded import ANNEALED, Embedded, EmbeddedShape, preset
from fenlei_train.architectures.papers.layers import (
    BothWays,
    Convolution,
    Dropout,
    NormRelu,
    dense_layers,
    max_pool,
    strongest,
)


class Pyramid(nn.Module):
    """Convolutions, each given as its width and the size of the max pooling after it."""

    def __init__(
        self, inputs: int, maps: int, layers: list[tuple[int, int]], normed: bool = False
    ) -> None:
        super().__init__()
        self.pools = [pool for _, pool in layers]
        self.convolutions = nn.ModuleList(
            Convolution(maps if depth else inputs, maps, width)
            for depth, (width, _) in enumerate(layers)
        )
        self.norms = nn.ModuleList(NormRelu(maps) for _ in layers if normed)

    def forward(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        for depth, (layer, pool) in enumerate(zip(self.convolutions, self.pools, strict=True)):
            hidden = layer(hidden)
            hidden = self.norms[depth](hidden, mask) if self.norms else hidden.relu() * mask
            if pool > 1:
                hidden, mask = max_pool(hidden, mask, pool)
        return hidden, mask


class ConvNetShape(EmbeddedShape, frozen=True, kw_only=True):
    embedding: int = 70  # as wide as the paper's one-hot vectors
    maps: int = 256
    dense: int = 1024


class ConvNet(Embedded):
    shape_type = ConvNetShape

    def __init__(self, shape: ConvNetShape) -> None:
        super().__init__(shape, shape.dense)
        layers = [(7, 3), (7, 3), (3, 1), (3, 1), (3, 1), (3, 1)]
        # Without batch norm, six layers learn pinyin slowly, and can die altogether.
        self.pyramid = Pyramid(shape.embedding, shape.maps, layers, normed=True)
        self.dense = dense_layers(shape.maps, (shape.dense, shape.dense), dropout=0.5)

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        hidden, _ = self.pyramid(*self.embed(symbols, mask))
        features: Tensor = self.dense(strongest(hidden))
        return features


class ConvRecShape(EmbeddedShape, frozen=True, kw_only=True):
    embedding: int = 8
    maps: int = 128


class ConvRec(Embedded):
    shape_type = ConvRecShape

    def __init__(self, shape: ConvRecShape) -> None:
        super().__init__(shape, 2 * shape.maps)
        self.pyramid = Pyramid(shape.embedding, shape.maps, [(5, 2), (5, 2), (3, 2)])
        self.recurrent = BothWays(shape.maps, shape.maps)
        self.dropout = Dropout(0.5)

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        hidden, mask = self.pyramid(*self.embed(symbols, mask))
        states = torch.cat(self.recurrent(self.dropout(hidden), mask), 1)
        last = mask - functional.pad(mask, (0, 1))[:, :, 1:]  # one where a text ends
        features: Tensor = self.dropout((states * last).sum(2))
        return features


_ZHANG = replace(ANNEALED, epochs=12, learning_rate=2e-3, weight_decay=1.2)

PRESETS = {
    "convnet": preset(ConvNet, _ZHANG, min_steps=1920),
    "convnet-large": preset(
        ConvNet, replace(_ZHANG, learning_rate=3e-4), min_steps=1920, maps=1024, dense=2048
    ),
    "convrec": preset(ConvRec, replace(ANNEALED, learning_rate=6e-3), min_steps=1280),
}
