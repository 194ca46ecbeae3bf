"""A teacher for many rows: the whole encoder is fine-tuned."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from fenlei import text
from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.loop import Recipe, Task
from fenlei_train.loop.stepping import has_bfloat16
from fenlei_train.runs import storage
from fenlei_train.teacher.pretrained import SHARD, cache_key, loading
from fenlei_train.tuning import calibration

WEIGHTS_NAME = "weights.safetensors"

_MAX_TOKENS = 256


class Teacher(nn.Module):
    """An encoder behind the interface of our own networks, so that it trains in the same loop."""

    def __init__(self, name: str, labels: int) -> None:
        super().__init__()
        with loading(name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self.encoder: Any = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, num_labels=labels, ignore_mismatched_sizes=True, trust_remote_code=False
            ).float()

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


def label(
    tasks: list[Task], pools: list[list[str]], cache: Path | None
) -> tuple[list[Tensor], list[Tensor]]:
    """For each task, its own teacher's logits: for its training rows and pool, and for its dev."""
    on_rows, on_dev = [], []
    for task, pool in zip(tasks, pools, strict=True):
        labeller = _Labeller(task, cache)
        on_rows.append(labeller.logits(task.train.texts + pool))
        on_dev.append(labeller.logits(task.dev.texts))
    blend = calibration.blend([torch.cat(on_dev)], [1.0], loop.all_dev(tasks), tasks[0].multi_label)
    return [blend.factors[0] * logits + blend.shift for logits in on_rows], [blend.logits]


class _Labeller:
    """Gives cached logits where it can, and fine-tunes the teacher only once it must."""

    def __init__(self, task: Task, cache: Path | None) -> None:
        settings = task.settings
        sides = [(part.texts, part.targets.indices.tolist()) for part in (task.train, task.dev)]
        key = cache_key(
            settings.teacher, settings.seed, task.multi_label, task.train.cleaning, sides
        )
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
        for start in range(0, len(texts), SHARD):
            shard = texts[start : start + SHARD]
            path = self._cache and self._cache / f"{cache_key(shard)}.safetensors"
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
