"""Where a training loop has got to, saved after each epoch so that `--resume` can go on."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct
from torch import Tensor, nn
from torch.optim import Optimizer

from fenlei_train.runs import storage


class Epoch(Struct, frozen=True):
    train_loss: float
    dev_loss: float
    dev_score: float  # accuracy, or micro-F1 for multi-label data


@dataclass
class Progress:
    epochs: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)

    @property
    def done(self) -> int:
        return len(self.epochs)


Saved = tuple[tuple[list[Epoch], int], dict[str, Tensor]]


def write(path: Path, progress: Progress, model: nn.Module, optimiser: Optimizer) -> None:
    parts = {"model": model.state_dict(), "best": progress.best}
    parts |= {str(index): part for index, part in optimiser.state_dict()["state"].items()}
    tensors = {f"{key}/{name}": part[name] for key, part in parts.items() for name in part}
    storage.write(path, (progress.epochs, progress.best_epoch), tensors)


def read(path: Path) -> Saved | None:
    return storage.read(path, tuple[list[Epoch], int])[:2] if path.exists() else None


def restore(saved: Saved, model: nn.Module, optimiser: Optimizer) -> Progress:
    (epochs, best_epoch), tensors = saved
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for path, tensor in tensors.items():
        key, _, name = path.partition("/")
        parts[key][name] = tensor
    model.load_state_dict(parts.pop("model"))
    best = parts.pop("best")
    moments = {int(index): part for index, part in parts.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return Progress(epochs, best_epoch, best)
