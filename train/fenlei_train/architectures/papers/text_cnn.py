"""Kim's TextCNN (2014): convolutions of several widths side by side, and a max over time."""

from torch import Tensor, nn

from fenlei_train.architectures.papers.embedded import ANNEALED, Embedded, EmbeddedShape, preset
from fenlei_train.architectures.papers.layers import Convolution, Dropout, join, strongest


class TextCnnShape(EmbeddedShape, frozen=True, kw_only=True):
    embedding: int = 128
    widths: tuple[int, ...] = (2, 3, 4)
    maps: int = 128


class TextCnn(Embedded):
    shape_type = TextCnnShape

    def __init__(self, shape: TextCnnShape) -> None:
        super().__init__(shape, shape.maps * len(shape.widths))
        self.convolutions = nn.ModuleList(
            Convolution(shape.embedding, shape.maps, width) for width in shape.widths
        )
        self.input_dropout, self.dropout = Dropout(0.2), Dropout(0.5)

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        hidden, mask = self.embed(symbols, mask)
        hidden, length = self.input_dropout(hidden), hidden.shape[2]
        maps = join([layer(hidden)[:, :, :length] for layer in self.convolutions])
        features: Tensor = self.dropout(strongest(maps * mask).relu())
        return features


PRESETS = {"text-cnn": preset(TextCnn, ANNEALED)}
