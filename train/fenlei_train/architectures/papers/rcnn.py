"""Lai's recurrent convolutional network (2015): each symbol between its two contexts."""

from torch import Tensor

from fenlei_train.architectures.papers.embedded import ANNEALED, Embedded, EmbeddedShape, preset
from fenlei_train.architectures.papers.layers import (
    BothWays,
    Convolution,
    Dropout,
    join,
    mirror,
    strongest,
)


class RcnnShape(EmbeddedShape, frozen=True, kw_only=True):
    embedding: int = 128
    context: int = 128
    maps: int = 256


class Rcnn(Embedded):
    shape_type = RcnnShape

    def __init__(self, shape: RcnnShape) -> None:
        super().__init__(shape, shape.maps)
        self.recurrent = BothWays(shape.embedding, shape.context)
        self.mix = Convolution(shape.embedding + 2 * shape.context, shape.maps, 1)
        self.input_dropout, self.dropout = Dropout(0.2), Dropout(0.5)

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        hidden, mask = self.embed(symbols, mask)
        hidden = self.input_dropout(hidden)
        left, right = self.recurrent(hidden, mask)
        maps = self.mix(join([left, hidden, mirror(right, mask)])).tanh()
        # Padding counts as tanh's lowest value.
        features: Tensor = self.dropout(strongest(maps * mask + (mask - 1)))
        return features


PRESETS = {"rcnn": preset(Rcnn, ANNEALED)}
