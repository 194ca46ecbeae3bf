"""The training loop that every architecture, and the teacher, share."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fenlei._util.progress import OnProgress, ignore_progress
from fenlei.backends import profiles
from fenlei.errors import DataError, InputError, option
from fenlei.text import Encoded, Indices
from fenlei_train.architectures import network
from fenlei_train.loop import checkpoint
from fenlei_train.loop.checkpoint import Epoch, Progress, Saved
from fenlei_train.loop.devices import choose_device
from fenlei_train.loop.feeding import Feed
from fenlei_train.loop.processes import ProcessGroup
from fenlei_train.loop.stepping import Stepper, Steps, claim_memory, positions_within
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.filler import Surrounded
from fenlei_train.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Recipe:
    epochs: int
    batch_size: int = 128
    learning_rate: float = 1e-3
    weight_decay: float = 0.0  # decoupled, as in AdamW
    l2: float = 0.0  # added to the gradient of convolution weights
    anneal: bool = False  # warm up, then fall to zero at the last epoch
    smoothing: float = 0.0
    bfloat16: bool = False  # on a CPU that has it
    max_length: int | None = None  # a longer text is cut
    crop: int | None = None  # a longer text gives one random stretch an epoch


@dataclass(frozen=True)
class Task:
    """What an architecture is asked to learn."""

    train: Examples
    dev: Examples  # may be empty
    settings: Settings
    labels: list[str] = field(default_factory=list)
    descriptions: dict[str, list[str]] = field(default_factory=dict)  # of some labels
    has_rows: bool = True  # if false, `train` holds only names and descriptions
    unlabelled: list[str] = field(default_factory=list)  # for an architecture that self-trains
    filler: list[str] = field(default_factory=list)  # cleaned: see `rows.filler`
    checkpoints: Path | None = None
    on_progress: OnProgress = ignore_progress
    processes: ProcessGroup = field(default_factory=ProcessGroup)
    history: list[Epoch] = field(default_factory=list)

    @property
    def multi_label(self) -> bool:
        return self.settings.multi_label


def all_dev(tasks: Sequence[Task]) -> Examples:
    return sum((task.dev for task in tasks[1:]), tasks[0].dev)


def row_losses(logits: Tensor, targets: Tensor, multi_label: bool, smoothing: float = 0) -> Tensor:
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1)
    return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)


def fit(model: nn.Module, task: Task, recipe: Recipe, stage: str = "network") -> None:
    """Train `model`, from code points to logits, and leave it on the CPU at its best epoch."""
    processes, path = task.processes, task.checkpoints and task.checkpoints / f"{stage}.safetensors"
    saved = checkpoint.read(path) if path else None
    # Checking on dev after each epoch should cost less than the epoch.
    shuffled = np.random.default_rng(0).permutation(len(task.dev))
    watched = task.dev.take(shuffled[: max(1000, len(task.train) // 4)])

    def on_step(step: int) -> None:
        description = "Training"
        if state.epochs and len(watched):
            description = f"Epoch {state.done}: dev {state.epochs[-1].dev_score:.1%}"
        task.on_progress(description, step, epochs.total)

    with _explained(processes):
        # The caller's function may not pickle.
        processes.broadcast((model, replace(task, on_progress=ignore_progress), recipe, saved))
        epochs = _Epochs(model, task, recipe, saved)
        state = epochs.progress
        while state.done < recipe.epochs and not _stalled(state, recipe):
            processes.broadcast(state.done)
            loss = epochs.run(state.done, on_step)
            epoch = _measure(model, watched, task.multi_label, recipe, loss)
            state.epochs.append(epoch)
            if not len(watched) or _is_best(state, recipe):
                state.best_epoch, state.best = state.done, copy.deepcopy(model.state_dict())
            if path:
                checkpoint.write(path, state, model, epochs.optimiser)
    on_step(epochs.total)  # also after an early stop
    model.load_state_dict(state.best)
    model.cpu().eval()
    task.history[:] = state.epochs if len(watched) else []


def follow(processes: ProcessGroup) -> None:
    """Share the steps of every `fit` in the group's first process, until that one ends."""
    with _explained(processes):
        message = processes.receive()
        while message is not None:
            model, task, recipe, saved = message
            epochs = _Epochs(model, replace(task, processes=processes), recipe, saved)
            while isinstance(message := processes.receive(), int):
                epochs.run(message, lambda _: None)


@contextmanager
def _explained(processes: ProcessGroup) -> Iterator[None]:
    try:
        with processes.failing_together():
            yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU's memory, or the profile's share of it, is too small for this model. "
            f"Choose a smaller {option('arch')}, or {option('device', 'cpu')}."
        ) from error


class _Epochs:
    """The part of `fit` that every process of a group runs."""

    def __init__(self, model: nn.Module, task: Task, recipe: Recipe, saved: Saved | None) -> None:
        self._task, self._recipe = task, recipe
        self._rows = Surrounded.of(task.train, task.filler, task.settings.seed)
        surrounded = replace(task, train=self._rows.rows)
        self._feed, self.optimiser, self._stepper = prepare(model, surrounded, recipe)
        self.progress = checkpoint.restore(saved, model, self.optimiser) if saved else Progress()
        self.length = math.ceil(len(task.train) / recipe.batch_size)  # in steps
        self.total = recipe.epochs * self.length

    def run(self, epoch: int, on_step: Callable[[int], None]) -> float:
        task, recipe = self._task, self._recipe

        def steps() -> Steps:
            # Seeded afresh each epoch, so that a resumed run draws what an unbroken one would.
            # A group draws the same batches, and each process its own dropout.
            random = np.random.default_rng([task.settings.seed, epoch])
            torch.manual_seed(int(random.integers(2**63)) + task.processes.rank)
            batches = self._feed.batches(*shuffle(self._rows.draw(random), recipe, random))
            for step, batch in enumerate(batches, epoch * self.length):
                yield batch, _rate(recipe, (step + 0.5) / self.total)
                on_step(step + 1)

        return self._stepper.epoch(steps)


def prepare(
    model: nn.Module, task: Task, recipe: Recipe
) -> tuple[Feed, torch.optim.Optimizer, Stepper]:
    """Move the model and the rows to the device, and fit the steps to the profile."""
    settings = task.settings
    profile = profiles.find(settings.profile) if settings.profile else None
    device = torch.device(choose_device(settings, lambda _: None))
    task.processes.claim(device)
    feed = Feed(task.train, device, room=claim_memory(profile, device) / 4)
    optimiser = _optimiser(model.to(device), recipe)
    losses = partial(row_losses, multi_label=task.multi_label, smoothing=recipe.smoothing)
    stepper = partial(
        Stepper, model, optimiser, losses, bfloat16=recipe.bfloat16, processes=task.processes
    )
    if not profile:
        return feed, optimiser, stepper()
    texts = task.train.encoded.cut(recipe.max_length).cut(recipe.crop)
    (longest,) = feed.batches(texts, [texts.lengths.argmax(0, keepdims=True)])
    positions = positions_within(claim_memory(profile, device), model, longest.code_points, profile)
    mixed = profile.mixed_precision and device.type == "cuda"
    return feed, optimiser, stepper(positions=positions, mixed=mixed, compile=profile.compile)


def _optimiser(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not recipe.l2:
        return torch.optim.AdamW(parameters, weight_decay=recipe.weight_decay, fused=True)
    kernels = [parameter for parameter in parameters if parameter.ndim == 3]
    others = [parameter for parameter in parameters if parameter.ndim != 3]
    decayed: dict[str, Any] = {"params": kernels, "weight_decay": recipe.l2}
    return torch.optim.Adam([decayed, {"params": others}], fused=True)


def _rate(recipe: Recipe, done: float) -> float:
    return recipe.learning_rate * (min(done / 0.05, 1 - done) if recipe.anneal else 1)


def shuffle(
    encoded: Encoded, recipe: Recipe, random: np.random.Generator
) -> tuple[Encoded, list[Indices]]:
    """An epoch's texts, and batches of roughly like lengths, so that little work is padding."""
    encoded = encoded.cut(recipe.max_length)
    if recipe.crop:
        skipped = random.integers(np.maximum(encoded.lengths - recipe.crop, 0) + 1)
        encoded = Encoded(encoded.code_points, encoded.starts + skipped, encoded.lengths)
        encoded = encoded.cut(recipe.crop)
    order = np.argsort((encoded.lengths + 1) * random.lognormal(0, 0.15, len(encoded)))
    batches = np.array_split(order, math.ceil(len(order) / recipe.batch_size))
    return encoded, [batches[index] for index in random.permutation(len(batches))]


def _measure(
    model: nn.Module, dev: Examples, multi_label: bool, recipe: Recipe, train_loss: float
) -> Epoch:
    if not math.isfinite(train_loss):
        raise DataError(
            f"Training diverged: the loss is not a number. Try another {option('seed')}."
        )
    if not len(dev):
        return Epoch(train_loss, 0, 0)
    logits = network.run(model, dev.encoded.cut(recipe.crop or recipe.max_length))
    targets = torch.from_numpy(dev.dense_targets())
    weights = torch.from_numpy(dev.row_weights())
    if multi_label:
        chosen = logits > 0
        score = 2 * (chosen * targets).sum() / (chosen.sum() + targets.sum()).clamp(min=1)
    else:
        score = targets.gather(1, logits.argmax(1, keepdim=True))[:, 0] @ weights / weights.sum()
    return Epoch(train_loss, float(row_losses(logits, targets, multi_label).mean()), float(score))


def _is_best(state: Progress, recipe: Recipe) -> bool:
    """A gain in score or in loss counts. An annealed run settles as it goes, so there the newer
    epoch wins unless it is clearly worse: picking by dev alone would pick noise."""
    if not state.best:
        return True
    new, best = state.epochs[-1], state.epochs[state.best_epoch - 1]
    if recipe.anneal and new.dev_score > max(epoch.dev_score for epoch in state.epochs) - 0.01:
        return True
    return new.dev_score > best.dev_score or new.dev_loss < best.dev_loss


def _stalled(state: Progress, recipe: Recipe) -> bool:
    """Dev stands still while the rate is high, and so for longer in a longer schedule."""
    return state.done - state.best_epoch >= max(4, recipe.epochs // 2)
