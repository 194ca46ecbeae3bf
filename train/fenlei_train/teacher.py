"""Distillation: fine-tune a Hugging Face encoder, and let it label texts for the small model."""

import hashlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
import transformers
from scipy import sparse
from torch import Tensor, nn

from fenlei import text
from fenlei.errors import InputError, option
from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.loop import Recipe, Task
from fenlei_train.loop.stepping import has_bfloat16
from fenlei_train.rows.splitting import Say
from fenlei_train.runs import storage
from fenlei_train.tuning import calibration

CACHE_FOLDER, WEIGHTS_NAME = "teacher", "weights.safetensors"

_MAX_TOKENS = 256
_SHARD = 2048  # texts whose labels are cached together
_LEAST_TARGET = 1e-3  # smaller ones are dropped, which keeps the targets sparse
_TRUST = 0.5  # the teacher's share in the target of a row that has a true label


class Teacher(nn.Module):
    """An encoder behind the interface of our own networks, so that it trains in the same loop."""

    def __init__(self, name: str, labels: int) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self.encoder: Any = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, num_labels=labels, ignore_mismatched_sizes=True, trust_remote_code=False
            ).float()
        except (OSError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(f"{option('teacher', name)} cannot be loaded: {reason}") from error

    def forward(self, code_points: Tensor) -> Tensor:
        rows = code_points.cpu().numpy()
        texts = [row[row > 0].tobytes().decode("utf-32-le", "replace") for row in rows]
        limit = min(_MAX_TOKENS, self._tokenizer.model_max_length)
        tokens = self._tokenizer(
            texts, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        ).to(code_points.device)
        device = code_points.device
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            logits: Tensor = self.encoder(**tokens).logits
        return logits.float()

    def prepare_to_label(self, device: torch.device) -> "Teacher":
        """Once it has learnt, it needs no fp32 copy of its weights."""
        return self.to(device, torch.bfloat16 if has_bfloat16(device) else torch.float32)


def teach(tasks: list[Task], unlabelled: list[str], cache: Path | None, say: Say) -> list[Task]:
    """The tasks, each with its own teacher's probabilities among its targets.

    Teachers and their answers are kept in `cache`, for a later run with the same rows.
    """
    dev, multi_label = loop.all_dev(tasks), tasks[0].multi_label
    # Dev texts stay unseen, or the dev figures would flatter.
    seen = {"", *tasks[-1].train.fingerprints, *dev.fingerprints}
    fresh = dict(zip(dev.unlabelled(unlabelled).fingerprints, unlabelled, strict=True))
    extra = [one for fingerprint, one in fresh.items() if fingerprint not in seen]

    on_dev, on_rows = [], []
    for task in tasks:
        labeller = _Labeller(task, cache)
        on_rows.append(labeller.logits(task.train.texts + extra))
        on_dev.append(labeller.logits(task.dev.texts))
    blend = calibration.blend([torch.cat(on_dev)], [1.0], dev, multi_label)
    if len(dev):
        given = blend.logits > 0 if multi_label else blend.logits == blend.logits.amax(1, True)
        right = (given.numpy() == (dev.dense_targets() > 0)).all(1).mean()
        say(f"The teacher is right on {right:.1%} of dev rows.")
    say(f"The teacher labelled {len(extra)} more texts.")

    def taught(task: Task, logits: Tensor) -> Task:
        soft = network.probabilities(blend.factors[0] * logits + blend.shift, multi_label).numpy()
        known = len(task.train)
        soft[:known] = _TRUST * soft[:known] + (1 - _TRUST) * task.train.dense_targets()
        soft[soft < _LEAST_TARGET] = 0
        rows = replace(task.train, texts=task.train.texts + extra, targets=sparse.csr_array(soft))
        return replace(task, train=rows)

    return list(map(taught, tasks, on_rows))


class _Labeller:
    """Gives cached logits where it can, and fine-tunes the teacher only once it must."""

    def __init__(self, task: Task, cache: Path | None) -> None:
        settings = task.settings
        sides = [(part.texts, part.targets.indices.tolist()) for part in (task.train, task.dev)]
        key = _key(settings.teacher, settings.seed, task.multi_label, task.train.cleaning, sides)
        self._task, self._cache = task, cache and cache / key

    @cached_property
    def _teacher(self) -> Teacher:
        task = self._task
        torch.manual_seed(task.settings.seed)
        teacher = Teacher(str(task.settings.teacher), task.train.label_count)
        saved = self._cache and self._cache / WEIGHTS_NAME
        if saved and saved.exists():
            teacher.load_state_dict(storage.read(saved, str)[1])
        else:
            recipe = Recipe(
                epochs=int(np.clip(25_000 // len(task.train), 2, 5)),
                batch_size=32,
                learning_rate=5e-5,
                weight_decay=0.01,
                anneal=True,
                max_length=2 * _MAX_TOKENS,
            )
            loop.fit(teacher, replace(task, filler=[], history=[]), recipe, stage="teacher")
            if saved:
                storage.write(saved, task.settings.teacher, teacher.state_dict())
        return teacher.prepare_to_label(torch.device(task.settings.device))

    def logits(self, texts: list[str]) -> Tensor:
        parts, task = [torch.empty(0)], self._task
        for start in range(0, len(texts), _SHARD):
            shard = texts[start : start + _SHARD]
            path = self._cache and self._cache / f"{_key(shard)}.safetensors"
            if path and path.exists():
                parts.append(storage.read(path, str)[1]["logits"])
                continue
            encoded = text.encode(shard, task.train.cleaning).cut(2 * _MAX_TOKENS)
            teacher = self._teacher
            task.on_progress("Labelling", start, len(texts))
            parts.append(network.run(teacher, encoded))
            if path:
                storage.write(path, "logits", {"logits": parts[-1]})
        task.on_progress("Labelling", len(texts), len(texts))
        return torch.cat(parts)


def _key(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
