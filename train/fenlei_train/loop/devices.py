"""Where training runs. A card that PyTorch lists may still be one that it cannot use."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import torch

from fenlei.backends import profiles
from fenlei.errors import InputError, option
from fenlei_train.settings import Settings


def choose_device(settings: Settings, say: Callable[[str], None]) -> Literal["cpu", "cuda"]:
    profile = profiles.find(settings.profile) if settings.profile else None
    if settings.device == "cpu" or (settings.device == "auto" and profile and not profile.gpu):
        return "cpu"
    if (obstacle := _obstacle()) is None:
        return "cuda"
    if settings.device == "cuda":
        raise InputError(f"{option('device', 'cuda')}: {obstacle or 'PyTorch finds no GPU here.'}")
    if obstacle:
        say(f"Training on the CPU. {obstacle}")
    return "cpu"


def _obstacle() -> str | None:
    """None if a small product runs on the GPU, and empty if there is no card at all."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the same trouble
        try:
            # NVML counts a card even if its driver is too old for this build's CUDA.
            if not torch.cuda.device_count():
                return ""
            square = torch.ones(2, 2, device="cuda")
            (square @ square).sum().item()
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            reason = str(error).strip().partition("\n")[0]
            return f"PyTorch {torch.__version__} cannot use the GPU: {reason}"
    return None


@contextmanager
def own_random_state(settings: Settings) -> Iterator[None]:
    """The caller's state comes back afterwards. By default PyTorch would start every card."""
    cards = [torch.cuda.current_device()] if settings.device == "cuda" else []
    with torch.random.fork_rng(devices=cards):
        yield
