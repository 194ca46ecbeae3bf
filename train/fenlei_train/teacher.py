"""Distillation: fine-tune a Hugging Face encoder, and let it label texts for the small model."""

import hashlib
from collections.abc import Callable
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
from fenlei.data import ReadOptions, read_texts
from fenlei.errors import InputError
from fenlei_train import loop
from fenlei_train.architectures import network
from fenlei_train.loop import Recipe, Task
from fenlei_train.loop.stepping import has_bfloat16
from fenlei_train.rows.examples import Examples, fingerprint
from fenlei_train.runs import storage
from fenlei_train.tuning import calibration

CACHE_FOLDER, WEIGHTS_NAME = "teacher", "weights.safetensors"

_MAX_TOKENS = 256
_SHARD = 2048  # texts whose labels are cached together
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
            raise InputError(f"--teacher {name} cannot be loaded: {reason}") from error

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


def teach(task: Task, read: ReadOptions, say: Callable[[str], None]) -> Task:
    """`task`, with the teacher's probabilities among its targets."""
    settings = task.settings
    assert settings.teacher is not None and task.checkpoints is not None
    extra = []
    if settings.unlabelled:
        # Dev texts stay unseen, or the dev figures would flatter.
        seen = {"", *map(fingerprint, task.train.texts + task.dev.texts)}
        fresh = {
            fingerprint(one): one
            for one in read_texts(settings.unlabelled, ReadOptions(encoding=read.encoding))
        }
        extra = [one for mark, one in fresh.items() if mark not in seen]

    # Beside the checkpoints, not among them: a later run with the same rows reuses the labels.
    sides = [(part.texts, part.targets.indices.tolist()) for part in (task.train, task.dev)]
    key = _key(settings.teacher, settings.seed, settings.multi_label, sides)
    cache = task.checkpoints.parent / CACHE_FOLDER / key
    labeller = _Labeller(task, cache)

    texts = task.train.texts + extra
    logits = labeller.logits(texts)
    blend = calibration.blend([labeller.logits(task.dev.texts)], [1.0], task.dev, task.multi_label)
    soft = network.probabilities(blend.factors[0] * logits + blend.shift, task.multi_label).numpy()
    truth = task.dev.dense_targets() > 0
    given = blend.logits > 0 if task.multi_label else blend.logits == blend.logits.amax(1, True)
    say(
        f"The teacher is right on {(given.numpy() == truth).all(1).mean():.1%} of dev rows. "
        f"It labelled {len(extra)} more texts."
    )
    known = len(task.train)
    soft[:known] = _TRUST * soft[:known] + (1 - _TRUST) * task.train.dense_targets()
    soft[soft < 1e-3] = 0  # keeps the targets sparse when labels are many
    return replace(task, train=Examples(texts, sparse.csr_array(soft)))


class _Labeller:
    """Gives cached logits where it can, and fine-tunes the teacher only once it must."""

    def __init__(self, task: Task, cache: Path) -> None:
        self._task, self._cache = task, cache

    @cached_property
    def _teacher(self) -> Teacher:
        task = self._task
        with torch.random.fork_rng():
            torch.manual_seed(task.settings.seed)
            teacher = Teacher(str(task.settings.teacher), task.train.label_count)
            saved = self._cache / WEIGHTS_NAME
            if saved.exists():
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
                loop.fit(teacher, replace(task, history=[]), recipe, stage="teacher")
                storage.write(saved, task.settings.teacher, teacher.state_dict())
        return teacher.prepare_to_label(loop.choose_device(task.settings.device))

    def logits(self, texts: list[str]) -> Tensor:
        shards = [texts[start : start + _SHARD] for start in range(0, len(texts), _SHARD)]
        paths = [self._cache / f"{_key(shard)}.safetensors" for shard in shards]
        if missing := [pair for pair in zip(shards, paths, strict=True) if not pair[1].exists()]:
            teacher = self._teacher
            self._task.on_progress("Labelling", 0, len(missing))
            for done, (shard, path) in enumerate(missing, 1):
                logits = network.run(teacher, text.encode(shard).cut(2 * _MAX_TOKENS))
                storage.write(path, "logits", {"logits": logits})
                self._task.on_progress("Labelling", done, len(missing))
        return torch.cat([storage.read(path, str)[1]["logits"] for path in paths])


def _key(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
