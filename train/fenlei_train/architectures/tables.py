"""Tables of vectors, in floats for training and in 8 bits for the model file."""

import torch
from torch import Tensor, nn

from fenlei import spec
from fenlei_train.architectures.alphabet import look_up


class Table(nn.Module):
    weight: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)

    def forward(self, indices: Tensor) -> Tensor:
        return look_up(self.weight, indices)


class ByteTable(nn.Module):
    """Unsigned codes, widened after the look-up: the one 8-bit form that TensorRT builds and
    that ONNX Runtime does not unpack whole on every call."""

    codes: Tensor
    steps: Tensor
    units: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        units = weight.abs().amax(0).clamp(min=1e-20) / (127 * 255)
        steps = ((weight / units).abs().amax(1, keepdim=True) / 127).ceil().clamp(1, 255)
        codes = (weight / units / steps).round() + spec.ZERO_CODE
        self.register_buffer("codes", codes.to(torch.uint8))
        self.register_buffer("steps", steps.to(torch.uint8))
        self.register_buffer("units", units)

    def forward(self, indices: Tensor) -> Tensor:
        codes = look_up(self.codes, indices).to(self.units.dtype) - spec.ZERO_CODE
        return codes * (look_up(self.steps, indices).to(self.units.dtype) * self.units)


def quantise_tables(module: nn.Module) -> None:
    """Replace every Table within `module` by a ByteTable."""
    for name, child in module.named_children():
        if isinstance(child, Table):
            setattr(module, name, ByteTable(child.weight))
        else:
            quantise_tables(child)
