"""What every architecture shares: the alphabet at one end and a linear head at the other."""

from typing import ClassVar

import torch
from msgspec import Struct
from torch import Tensor, nn

from fenlei import spec, text
from fenlei_train.architectures.alphabet import Alphabet, AlphabetSize

LONGEST_CHECKED = 50_000  # characters of a dev text; PyTorch takes 2 KB for each
_BUDGET = 8192  # positions in one batch when scoring


class Shape(Struct, frozen=True, kw_only=True):
    """All that is needed to make an empty network that a run's weights fit."""

    alphabet: AlphabetSize
    labels: int
    max_length: int | None = None


class Network(nn.Module):
    """Code points in, logits out. A subclass is built from its Shape and gives `features`."""

    shape_type: ClassVar[type[Shape]]

    def __init__(self, shape: Shape, features: int) -> None:
        super().__init__()
        self.shape = shape
        self.alphabet = Alphabet(shape.alphabet)
        self.head_weight = nn.Parameter(uniform(features, shape.labels))
        self.head_bias = nn.Parameter(torch.zeros(shape.labels))

    def features(self, symbols: Tensor, mask: Tensor) -> Tensor:
        """(batch, features), from symbols and a mask of (batch, length) that is false on padding.

        What lies under the mask must not change the result.
        """
        raise NotImplementedError

    def read(self, code_points: Tensor) -> Tensor:
        symbols: Tensor = self.alphabet(code_points[:, : self.shape.max_length])
        return symbols

    def logits(self, symbols: Tensor) -> Tensor:
        return self.features(symbols, symbols != spec.PAD) @ self.head_weight + self.head_bias

    def forward(self, code_points: Tensor) -> Tensor:
        return self.logits(self.read(code_points))

    @torch.no_grad()
    def rescale(self, factor: float, shift: Tensor) -> None:
        """Make the logits `factor * logits + shift`."""
        self.head_weight.mul_(factor)
        self.head_bias.mul_(factor).add_(shift)


class Scorer(nn.Module):
    """The graph of a model file: a network's probabilities, and zeros for a blank text."""

    def __init__(self, network: Network, info: spec.ModelInfo) -> None:
        super().__init__()
        self.network, self.info = network, info

    def forward(self, code_points: Tensor) -> Tensor:
        symbols = self.network.read(code_points)
        scores = probabilities(self.network.logits(symbols), self.info.multi_label)
        if self.info.off_topic:
            scores = scores[:, :-1]
        return scores * (symbols.amax(1, keepdim=True) > spec.SPACE)


def probabilities(logits: Tensor, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(1)


def uniform(inputs: int, outputs: int) -> Tensor:
    """Starting weights for a linear map, as (inputs, outputs)."""
    bound = inputs**-0.5
    return torch.empty(inputs, outputs).uniform_(-bound, bound)


@torch.no_grad()
def run(module: nn.Module, encoded: text.Encoded) -> Tensor:
    """`module`'s row for each text, in evaluation mode, on the CPU."""
    module.eval()
    device = next(module.parameters()).device
    outputs = torch.empty(0)  # which `torch.cat` takes beside any shape
    for rows, batch in encoded.batches(_BUDGET):
        part = module(torch.from_numpy(batch).to(device)).float().cpu()
        if not len(outputs):
            outputs = torch.empty(len(encoded), part.shape[1])
        outputs[rows] = part
    return outputs
