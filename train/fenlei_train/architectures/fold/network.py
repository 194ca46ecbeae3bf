"""The fold model as it is stored and served.

Two sets of features meet in one linear head: the maxima of a convolution over character and
word vectors, and the sum of a table row for the longest known n-gram at each position.
With no maps there is no convolution: that is the `fast` preset.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei import spec
from fenlei_train.architectures.alphabet import look_up
from fenlei_train.architectures.fold import trie
from fenlei_train.architectures.network import Network, Shape, uniform
from fenlei_train.architectures.tables import Table


class FoldShape(Shape, frozen=True, kw_only=True):
    nodes: int
    slots: int
    words: int
    width: int  # of character and word vectors
    maps: int
    rank: int  # of n-gram rows


class Convolution(nn.Module):
    """Width 3 over characters, plus the longest word that starts at the middle one."""

    def __init__(self, characters: nn.Module, words: nn.Module, width: int, maps: int) -> None:
        super().__init__()
        self.characters, self.words = characters, words
        self.weight = nn.Parameter(uniform(4 * width, maps))
        self.bias = nn.Parameter(torch.zeros(maps))

    def windows(self, symbols: Tensor, words: Tensor) -> Tensor:
        """(batch, length, 4 * width). Row 0 of both tables is zero, and stands for padding."""
        characters = self.characters(functional.pad(symbols, (1, 1)))
        neighbours = [characters[:, :-2], characters[:, 1:-1], characters[:, 2:]]
        return torch.cat([*neighbours, self.words(words)], dim=-1)

    def forward(self, symbols: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        hidden = (self.windows(symbols, words) @ self.weight + self.bias).relu()
        pooled: Tensor = (hidden * mask[..., None]).amax(1)  # padding must not win the max
        return pooled


class Fold(Network):
    shape_type = FoldShape
    trie: Tensor
    slots: Tensor

    def __init__(self, shape: FoldShape) -> None:
        super().__init__(shape, shape.maps + shape.rank)
        self.register_buffer("trie", torch.zeros(shape.nodes, 3, dtype=torch.int32))
        self.register_buffer("slots", torch.zeros(shape.slots, 1, dtype=torch.int32))
        characters = Table(torch.zeros(shape.alphabet.symbols, shape.width))
        words = Table(torch.zeros(shape.words, shape.width))
        self.convolution = (
            Convolution(characters, words, shape.width, shape.maps) if shape.maps else None
        )
        self.ngrams = Table(torch.zeros(shape.nodes, shape.rank))

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        nodes = trie.walk(self.trie, self.slots, symbols)
        lengths = mask.float().sum(1, keepdim=True).clamp(min=1)
        # Node 0 is padding, and its row is zero.
        ngrams: Tensor = self.ngrams(nodes * mask).sum(1) * spec.length_factor(lengths)
        if self.convolution is None:
            return ngrams
        pooled = self.convolution(symbols, look_up(self.trie, nodes)[..., spec.WORD], mask)
        return torch.cat([pooled, ngrams], dim=1)
