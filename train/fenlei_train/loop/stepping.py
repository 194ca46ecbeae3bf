"""Optimiser steps within a memory budget, in mixed precision for as long as that works."""

import copy
import logging
import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext

import psutil
import torch
from torch import Tensor, nn

from fenlei.backends import profiles
from fenlei.backends.profiles import MB, Profile
from fenlei.errors import InputError, option
from fenlei_train.architectures.network import Network
from fenlei_train.loop.feeding import Batch
from fenlei_train.loop.processes import ProcessGroup

Steps = Iterable[tuple[Batch, float]]  # each with its learning rate

_WEIGHT_COPIES = 7  # gradients, two moments, the best epoch, and a state to go back to
_HEADROOM = 3  # for the activations' gradients and the allocator's gaps

_log = logging.getLogger(__name__)


def claim_memory(profile: Profile | None, device: torch.device) -> float:
    """The bytes that training may still take. Under a profile, a GPU's allocator is capped."""
    if device.type == "cpu":
        return profile.memory_mb * MB - _resident() if profile else math.inf
    free, total = torch.cuda.mem_get_info()
    if not profile:
        return free
    cap = (profile.memory_mb - profile.context_mb) * MB - profiles.on_jetson() * _resident()
    torch.cuda.set_per_process_memory_fraction(min(max(cap / total, 0.0), 1.0))
    return cap - torch.cuda.memory_allocated()


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, that is: emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


def _resident() -> int:
    return psutil.Process().memory_info().rss


def positions_within(room: float, model: nn.Module, text: Tensor, profile: Profile) -> int:
    """How many positions one pass can take. `text` is the longest row, as (1, length)."""
    weights = _WEIGHT_COPIES * sum(p.nbytes for p in model.parameters() if p.requires_grad)
    # The difference leaves out the weights, which a pass of any size keeps.
    row = _HEADROOM * max(1, _kept(model, text.repeat(2, 1)) - _kept(model, text))
    if weights + row > room:
        raise InputError(
            f"Training needs {(weights + row) / MB:.0f} MB more, even one text at a time, but "
            f"profile {profile.name} has {max(room, 0) / MB:.0f} of its {profile.memory_mb} MB "
            f"free. Choose a smaller {option('arch')} or a larger budget."
        )
    return int(room - weights) // row * text.numel()


def _kept(model: nn.Module, code_points: Tensor) -> int:
    """The bytes that a forward pass keeps for the backward pass."""
    sizes = []

    def count(tensor: Tensor) -> Tensor:
        sizes.append(tensor.numel() * tensor.element_size())
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        model.eval()(code_points)  # eval, so that no running statistic moves
    return sum(sizes)


class Stepper:
    def __init__(
        self,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        row_losses: Callable[[Tensor, Tensor], Tensor],
        *,
        positions: int | None = None,
        mixed: bool = False,
        bfloat16: bool = False,
        compile: bool = False,
        processes: ProcessGroup | None = None,
    ) -> None:
        """A batch of more than `positions` is run in parts, whose gradients add up to its own.

        `mixed` computes in fp16. `bfloat16` is for a CPU, and only one that has it in hardware.
        In a `processes`, each process is given whole batches, and runs its share of them.
        """
        self._model, self._optimiser, self._row_losses = model, optimiser, row_losses
        self._processes = processes or ProcessGroup()
        # Some teachers carry layers that they do not use.
        shared = self._processes.wrap(model, may_skip_weights=not isinstance(model, Network))
        self._unshared = getattr(shared, "no_sync", nullcontext)
        self._forward = torch.compile(shared, dynamic=True) if compile else shared
        self._device = next(model.parameters()).device
        self._scaler = torch.GradScaler(self._device.type, enabled=mixed)
        self._bfloat16 = bfloat16 and self._device.type == "cpu" and has_bfloat16(self._device)
        self.positions = positions

    @property
    def mixed(self) -> bool:
        return self._scaler.is_enabled()

    def epoch(self, steps: Callable[[], Steps]) -> float:
        """The mean loss. An epoch that fails in fp16, as on some GTX 16 cards, is run again."""
        if self.mixed:
            before = copy.deepcopy((self._model.state_dict(), self._optimiser.state_dict()))
            try:
                # The scale falls with each overflow, and its steps are skipped.
                if math.isfinite(loss := self._run(steps())) and self._scaler.get_scale() >= 1:
                    return loss
            except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
                # How a factorisation reports the same trouble; but it may be one process's alone.
                if self._processes.size > 1:
                    raise
            _log.warning("Mixed precision gave numbers that are not finite. Going on in fp32.")
            self._scaler = torch.GradScaler(self._device.type, enabled=False)
            self._model.load_state_dict(before[0])
            self._optimiser.load_state_dict(before[1])
        return self._run(steps())

    def _run(self, steps: Steps) -> float:
        self._model.train()
        total, count = torch.zeros((), device=self._device), 0
        for whole, rate in steps:
            batch = whole.share(self._processes.rank, self._processes.size)
            for group in self._optimiser.param_groups:
                group["lr"] = rate
            while (loss := self._gradients(batch)) is None:
                self.positions = self._rows_at_once(batch) // 2 * batch.code_points.shape[1]
            self._scaler.step(self._optimiser)
            self._scaler.update()
            total, count = total + loss, count + 1
        return self._processes.mean(total) / count  # the epoch's one wait for the device

    def _rows_at_once(self, batch: Batch) -> int:
        rows, length = batch.code_points.shape
        return min(rows, max(1, self.positions // length)) if self.positions else rows

    def _gradients(self, batch: Batch) -> Tensor | None:
        """The batch's loss, or None if the GPU needs smaller parts."""
        self._optimiser.zero_grad()
        rows, size = len(batch.weights), self._rows_at_once(batch)
        total = torch.zeros((), device=self._device)
        half = torch.float16 if self.mixed else torch.bfloat16
        try:
            for start in range(0, rows, size):
                code_points, targets, weights = (part[start : start + size] for part in batch)
                with self._unshared() if start + size < rows else nullcontext():
                    with torch.autocast(self._device.type, half, self.mixed or self._bfloat16):
                        logits = self._forward(code_points)
                    loss = (self._row_losses(logits.float(), targets) * weights).sum() / rows
                    self._scaler.scale(loss).backward()
                total += loss.detach()
        except torch.OutOfMemoryError:
            if (
                size == 1 or self._processes.size > 1
            ):  # the others may have had part of its gradients
                raise
            return None
        return total
