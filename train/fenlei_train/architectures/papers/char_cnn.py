"""Huang's character-level ConvNet (2016): embedding, convolutions, max over time, dense layers."""

from dataclasses import replace
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from fenlei import spec
from fenlei_train.architectures.papers.embedded import ANNEALED, Embedded, EmbeddedShape, preset
from fenlei_train.architectures.papers.layers import Convolution, dense_layers, strongest


class CharCnnShape(EmbeddedShape, frozen=True, kw_only=True):
    embedding: int = 16
    maps: tuple[int, ...] = (128, 128, 128)
    dense: tuple[int, ...] = (200,)


class CharCnn(Embedded):
    shape_type = CharCnnShape

    def __init__(self, shape: CharCnnShape) -> None:
        super().__init__(shape, shape.dense[-1])
        self.convolutions = nn.ModuleList(
            Convolution(*pair, width=3) for pair in pairwise((shape.embedding, *shape.maps))
        )
        self.dense = dense_layers(shape.maps[-1], shape.dense, dropout=0.1)

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        symbols = torch.where(symbols == spec.UNKNOWN, spec.SPACE, symbols)  # the paper's blank
        hidden, mask = self.embed(symbols.flip(1), mask.flip(1))
        pool = self._as_one_image if is_exporting() else self._text_by_text
        features: Tensor = self.dense(pool(hidden, mask))
        return features

    def _text_by_text(self, hidden: Tensor, mask: Tensor) -> Tensor:
        for layer in self.convolutions:
            hidden = (layer(hidden) * mask).relu_()
        return strongest(hidden)

    def _as_one_image(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """The same with a text on each row of an image, which ONNX Runtime convolves fastest."""
        image, mask = (part.transpose(0, 1).unsqueeze(0) for part in (hidden, mask))
        for layer in self.convolutions:
            image = cast(Convolution, layer).along_rows(image).relu() * mask
        return image.amax(3).squeeze(0).T


_RECIPE = replace(ANNEALED, weight_decay=0, l2=1e-5)

# The four rows of the paper's Table 4.1.
PRESETS = {
    "char-cnn-1": preset(CharCnn, _RECIPE, maps=(350,)),
    "char-cnn-2": preset(CharCnn, _RECIPE, maps=(128, 128)),
    "char-cnn": preset(CharCnn, _RECIPE),
    "char-cnn-fc2": preset(CharCnn, _RECIPE, dense=(128, 128)),
}
