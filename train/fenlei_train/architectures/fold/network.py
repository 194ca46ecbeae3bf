"""The fold model as it is stored and served.

Two sets of features meet in one linear head: the maxima of a convolution over character and
word vectors, and the sum of table rows: at each position, one for the character and one for
the longest known n-gram, each weighing less when it repeats.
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
    entries: int = 0  # of their sparse part
    counting: spec.Counting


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


class SparseRows(nn.Module):
    """For each node, a few labels and what it adds to their logits."""

    blocks: Tensor
    places: Tensor

    def __init__(self, shape: FoldShape) -> None:
        super().__init__()
        self.labels = shape.labels
        for name in ("blocks", "places"):
            self.register_buffer(name, torch.zeros(shape.nodes, shape.entries, dtype=torch.uint8))
        self.weights = Table(torch.zeros(shape.nodes, shape.entries))

    def forward(self, nodes: Tensor, weights: Tensor) -> Tensor:
        """(batch, labels). TensorRT has no scatter that adds, so this multiplies two one-hots."""
        choices = torch.arange(spec.label_block(self.labels)).float()
        blocks, places = (
            (look_up(part, nodes).float().flatten(1)[..., None] == choices).float()
            for part in (self.blocks, self.places)
        )
        amounts = (self.weights(nodes) * weights[..., None]).flatten(1)[..., None]
        sums: Tensor = (blocks * amounts).mT @ places
        return sums.flatten(1)[:, : self.labels]


def counted_nodes(table: Tensor, slots: Tensor, symbols: Tensor) -> tuple[Tensor, Tensor]:
    """The deepest node at each position; and side by side, the characters and the deeper nodes.

    Node 0 is padding, and its row is zero.
    """
    nodes = trie.walk(table, slots, symbols)
    return nodes, torch.cat([symbols, nodes * (nodes != symbols)], dim=1)


def damped(nodes: Tensor, counting: spec.Counting) -> tuple[Tensor, Tensor]:
    """Each row of `nodes` in another order, and what each weighs there, given its repeats."""
    (_, first), *later = counting.repeats
    if not later:
        return nodes, torch.full_like(nodes, first, dtype=torch.float32)
    nodes, reach = nodes.sort(1).values, later[-1][0] - 1
    earlier, weights = functional.pad(nodes, (reach, 0)), torch.tensor(first)
    for count, weight in later:
        is_repeat = earlier[:, reach - count + 1 : 1 - count] == nodes
        weights = torch.where(is_repeat, weight, weights)
    return nodes, weights


class Fold(Network):
    shape_type = FoldShape
    shape: FoldShape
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
        self.sparse = SparseRows(shape) if shape.entries else None

    def logits(self, symbols: Tensor) -> Tensor:
        counting, mask = self.shape.counting, symbols != spec.PAD
        nodes, terms = counted_nodes(self.trie, self.slots, symbols)
        terms, weights = damped(terms if counting.characters_apart else nodes, counting)
        weights = weights * counting.length_factor(mask.float().sum(1, keepdim=True).clamp(min=1))
        features = (self.ngrams(terms) * weights[..., None]).sum(1)
        if self.convolution:
            pooled = self.convolution(symbols, look_up(self.trie, nodes)[..., spec.WORD], mask)
            features = torch.cat([pooled, features], dim=1)
        logits: Tensor = features @ self.head_weight + self.head_bias
        return logits + self.sparse(terms, weights) if self.sparse else logits
