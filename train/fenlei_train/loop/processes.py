"""The processes that `torchrun` starts. The first runs the training; the rest only share its steps.

So files are read and written, and messages printed, in one place, and machines share no folder.
"""

import atexit
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from fenlei.errors import ClusterError, InputError, option

_LONGEST_IDLE = timedelta(days=30)  # the first may work alone for long, as a teacher labels
_LONGEST_STEP = timedelta(minutes=30)


@dataclass(frozen=True)
class ProcessGroup:
    """By default, one process alone."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0

    def broadcast(self, message: object) -> None:
        """From the first process to the rest. None dismisses them."""
        if self.size > 1:
            distributed.broadcast_object_list([message])

    def receive(self) -> Any:
        box = [None]
        distributed.broadcast_object_list(box)
        return box[0]

    def claim(self, device: torch.device) -> None:
        if self.size == 1 or device.type != "cuda":
            return
        if self.local_rank >= (count := torch.cuda.device_count()):
            raise InputError(f"This machine has {count} GPUs. Start one process for each.")
        torch.cuda.set_device(self.local_rank)

    def wrap(self, model: nn.Module, *, may_skip_weights: bool) -> nn.Module:
        if self.size == 1:
            return model
        backend = "nccl" if next(model.parameters()).is_cuda else "gloo"
        with warnings.catch_warnings():
            # PyTorch 2.8 has only the deprecated name of `broadcast_buffers`.
            warnings.simplefilter("ignore", FutureWarning)
            return DistributedDataParallel(
                model,
                process_group=distributed.new_group(backend=backend, timeout=_LONGEST_STEP),
                broadcast_buffers=False,  # or the lexicon would be sent at every step
                find_unused_parameters=may_skip_weights,
            )

    def mean(self, value: Tensor) -> float:
        value = value.cpu()
        if self.size > 1:
            distributed.all_reduce(value)
        return float(value) / self.size

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Around work in which each waits for the others: none is left waiting for a failure."""
        try:
            yield
        except BaseException as error:
            if self.size == 1:
                raise
            _destroy()
            if isinstance(error, distributed.DistError) or _raised_by_a_collective(error):
                raise ClusterError(
                    f"Process {self.rank} stops, because another has failed or cannot be reached. "
                    f"Add {option('resume', True)} to go on from the last epoch."
                ) from error
            raise


def _raised_by_a_collective(error: BaseException) -> bool:
    """Gloo's errors have no class of their own, so they are known by where they come from: a
    collective, or the backward pass that waits for the others' gradients."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    places = ("torch.distributed", "torch.nn.parallel", "torch.autograd")
    return type(error) is RuntimeError and frame.f_globals["__name__"].startswith(places)


@cache
def join() -> ProcessGroup:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        return ProcessGroup()
    group = ProcessGroup(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))
    if group.size > 1:
        if sys.platform == "linux" and int(os.environ["LOCAL_WORLD_SIZE"]) == group.size:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # no other machine need reach them
        distributed.init_process_group("gloo", timeout=_LONGEST_IDLE)
        atexit.register(_leave, group)
    return group


def _leave(group: ProcessGroup) -> None:
    if group.rank == 0 and distributed.is_initialized():
        with suppress(RuntimeError):  # they have gone already
            group.broadcast(None)
    _destroy()


def _destroy() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
