"""Layers whose results do not depend on padding.

Activations are (batch, maps, length). A mask is (batch, 1, length): one on text, zero on padding.
In memory the maps of a position lie together, which makes a CPU's kernels several times faster.
An exported graph has no such order, so it is given the plain form of each step that keeps it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting
from torch.nn import functional


class NormRelu(nn.BatchNorm1d):
    """Batch norm whose statistics leave padding out, and a ReLU. Padding comes out as zero."""

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:  # type: ignore[override]
        if is_exporting():
            return super().forward(hidden).relu() * mask
        rows, inside = hidden.mT.flatten(0, 1), mask.reshape(-1, 1).to(hidden.dtype)
        output = (
            self._normalise_batch(rows, inside)
            if self.training
            else super().forward(rows).relu() * inside
        )
        return output.view(hidden.mT.shape).mT

    def _normalise_batch(self, rows: Tensor, inside: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None
        assert self.num_batches_tracked is not None
        share = inside.float().sum().clamp(min=1) / len(rows)
        output: Tensor
        output, mean, inverse_deviation = _NormReluOfText.apply(  # type: ignore[no-untyped-call]
            rows, inside, share, self.weight * share.sqrt(), self.bias, self.eps
        )
        # A plain average at first, so that a short run does not keep the starting values.
        rate = (1 / self.num_batches_tracked.add_(1)).clamp(min=self.momentum)
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_((inverse_deviation**-2 - self.eps).relu() / share, rate)
        return output


class _NormReluOfText(torch.autograd.Function):
    """Padding that is set to the text's mean adds nothing to either statistic, nor to their
    gradients. It only dilutes the variance, by `share`, so PyTorch's fast kernels do the work.

    With this backward pass, a step of Falcon on 128 headlines takes one core 70 ms in fp32, and
    with autograd's, 84 ms (54 and 55 in bfloat16). Selecting the text's rows for a plain batch
    norm takes 70 ms (48), but their number depends on the data, so a GPU would have to be waited
    for in every layer.
    """

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        inside: Tensor,
        share: Tensor,
        gain: Tensor,
        bias: Tensor,
        eps: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        # A sum in fp16, which only a GPU trains in, could overflow.
        total = (rows * inside).sum(0, dtype=torch.float32 if rows.is_cuda else None)
        filled = torch.lerp((total / (share * len(rows))).to(rows.dtype), rows, inside)
        output, *moments = torch.native_batch_norm(filled, gain, bias, None, None, True, 0, eps)
        ctx.save_for_backward(filled, output.relu_().mul_(inside), inside, share, gain, *moments)
        ctx.mark_non_differentiable(*moments)
        return output, moments[0], moments[1]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        filled, output, inside, share, gain, mean, inverse_deviation = ctx.saved_tensors
        gradient = torch.ops.aten.threshold_backward(gradients[0], output, 0)
        of_rows, of_gain, of_bias = torch.ops.aten.native_batch_norm_backward(
            gradient, filled, gain, None, None, mean, inverse_deviation, True, 0, [True] * 3
        )
        # The kernel spread the mean's gradient over all rows, and it belongs to the text's.
        missing = of_bias * gain * inverse_deviation * (1 / share - 1) / len(filled)
        of_rows.sub_(missing.to(of_rows.dtype)).mul_(inside)
        return of_rows, None, None, of_gain, of_bias, None


class Dropout(nn.Dropout):
    """PyTorch's takes a CPU as long as a convolution. This one draws a byte for each value."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training or hidden.is_cuda:
            return super().forward(hidden)
        words = torch.empty(hidden.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        dropped = round(256 * self.p)
        kept = words.view(torch.uint8)[: hidden.numel()].to(hidden.dtype).ge_(dropped)
        return hidden * kept.mul_(256 / (256 - dropped)).view(
            hidden.transpose(1, -1).shape
        ).transpose(1, -1)


class Convolution(nn.Conv1d):
    """He-normal, and padded so that a text keeps its length (or gains one, if `width` is even).

    It exports as a two-dimensional convolution, for which ONNX Runtime has much faster kernels.
    """

    def __init__(self, inputs: int, outputs: int, width: int, groups: int = 1) -> None:
        super().__init__(inputs, outputs, width, padding=width // 2, groups=groups)
        nn.init.kaiming_normal_(self.weight, nonlinearity="relu")
        assert self.bias is not None
        nn.init.zeros_(self.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.along_rows(hidden.unsqueeze(2)).squeeze(2)

    def along_rows(self, image: Tensor) -> Tensor:
        """Of (images, maps, rows, length), each row by itself."""
        kernel, padding = self.weight.unsqueeze(2), (0, self.kernel_size[0] // 2)
        return functional.conv2d(image, kernel, self.bias, padding=padding, groups=self.groups)


def dense_layers(inputs: int, widths: tuple[int, ...], dropout: float) -> nn.Sequential:
    layers = nn.Sequential()
    for outputs in widths:
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU(), Dropout(dropout)])
        inputs = outputs
    return layers


def join(parts: list[Tensor]) -> Tensor:
    """All the parts' maps."""
    return torch.cat(parts, 1) if is_exporting() else torch.cat([part.mT for part in parts], 2).mT


def strongest(hidden: Tensor) -> Tensor:
    """Each map's maximum over time, as (batch, maps). Pooling has the cheaper gradient."""
    if is_exporting():
        return hidden.amax(2)
    return functional.max_pool2d(hidden.unsqueeze(2), (1, hidden.shape[2])).flatten(1)


def max_pool(hidden: Tensor, mask: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Of activations that are not negative, and zero on padding. A last, short window counts."""
    hidden, mask = (_pool(functional.max_pool2d, part, size) for part in (hidden, mask))
    return hidden, mask


def average_pool(hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Average pairs of positions. The last of an odd number stands alone."""
    total, share = (_pool(functional.avg_pool2d, part, 2) for part in (hidden * mask, mask))
    return total / share.clamp(min=0.5), share.ceil()


def _pool(pool: Callable[..., Tensor], hidden: Tensor, size: int) -> Tensor:
    return pool(functional.pad(hidden.unsqueeze(2), (0, size - 1)), (1, size)).squeeze(2)


class BothWays(nn.Module):
    """A bidirectional LSTM as two forward ones, the form that TensorRT builds in half precision."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.rightwards, self.leftwards = (nn.LSTM(inputs, width) for _ in range(2))

    def forward(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Each direction's states, in the order in which it read them."""
        return _states(self.rightwards, hidden), _states(self.leftwards, mirror(hidden, mask))


def _states(lstm: nn.LSTM, hidden: Tensor) -> Tensor:
    states: Tensor = lstm(hidden.permute(2, 0, 1))[0]
    return states.permute(1, 2, 0)


def mirror(hidden: Tensor, mask: Tensor) -> Tensor:
    """Each text backwards, with its padding still behind it."""
    counts = (mask > 0).long()
    sources = counts.sum(2, keepdim=True) - counts.cumsum(2)
    return hidden.gather(2, sources.expand(-1, hidden.shape[1], -1))
