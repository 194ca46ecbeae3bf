"""Compare an exported model with PyTorch, on real rows and odd shapes, on each CPU backend."""

import math
from dataclasses import dataclass

import numpy as np

from fenlei import backends, spec, text
from fenlei._util.arrays import Bools, Floats
from fenlei.errors import BackendError, ExportError
from fenlei.labels import Decider
from fenlei.modelfile import ModelFile
from fenlei_train.architectures import network
from fenlei_train.architectures.network import Scorer
from fenlei_train.runs.run import Rows

# Made up, so that a model file holds none of its owner's texts.
PROBE_TEXTS = [
    "好",
    "今天小區停電了，請問什麼時候恢復？",
    "ＡＰＰ缴费 100 元👍",
    "天气预报说明天有雨。" * 7,
]
ODD_TEXTS = [
    "",
    " \u3000",
    "好吃",
    "七个字的一句话",
    "𠮷野家\u200b👍🏽\ud800",
    "很长的一段话，" * 200,
]

EXACT_GAP = 1e-4  # the largest gap in any score, for fp32
ROUNDED_GAP = 0.03  # the mean of each row's largest gap, for lower precisions
TOLERANCES = {"fp32": 0.0, "fp16": 0.1, "int8": 0.3}  # points of accuracy


@dataclass(frozen=True)
class Agreement:
    backend: str
    largest_gap: float
    same_label: float  # the share of texts
    accuracy_change: float  # points, on the dev rows


def reference(scorer: Scorer, texts: list[str]) -> Floats:
    encoded = text.encode(texts).cut(scorer.network.shape.max_length)
    return network.run(scorer, encoded).numpy()


def probes(scorer: Scorer) -> list[spec.Probe]:
    scores = reference(scorer, PROBE_TEXTS).astype(float).round(4).tolist()
    return [spec.Probe(*pair) for pair in zip(PROBE_TEXTS, scores, strict=True)]


def check(file: ModelFile, scorer: Scorer, dev: Rows, tolerance: float | None) -> list[Agreement]:
    texts, odd = ODD_TEXTS + dev.texts, len(ODD_TEXTS)
    expected = reference(scorer, texts)
    was_right = _right(file.info, expected[odd:], dev)
    agreements = []
    for name in dict.fromkeys(["onnx", backends.automatic(file)]):
        try:
            backend = backends.open_backend(file, name, backends.Options())
        except BackendError as error:
            raise ExportError(f"{error} Nothing was written.") from error
        # Alone, in threes and in bulk: no shape may be baked into the graph.
        parts = [*([one] for one in ODD_TEXTS), texts[odd : odd + 3], texts[odd + 3 :]]
        scores = np.concatenate([backend.scores(part) for part in parts])
        gaps = np.abs(scores - expected).max(axis=1)
        exact = file.info.precision == "fp32"
        if not (gaps.max() <= EXACT_GAP if exact else gaps.mean() <= ROUNDED_GAP):
            raise ExportError(
                f"{file.path}: on the {name} backend the exported model's scores differ from "
                f"PyTorch's by up to {gaps.max():.2g}. Nothing was written."
            )
        is_right = _right(file.info, scores[odd:], dev)
        change = 100 * float(is_right.mean() - was_right.mean())
        allowed = allowed_loss(file.info.precision, was_right != is_right, tolerance)
        if -change > allowed + 1e-9:
            raise ExportError(
                f"{file.path}: {file.info.precision} loses {-change:.2f} points of accuracy on "
                f"{len(dev.texts)} dev rows ({name} backend), and the tolerance is {allowed:.2f}. "
                "Nothing was written. Export with a higher --precision or --tolerance."
            )
        same = scores.argmax(axis=1) == expected.argmax(axis=1)
        agreements.append(Agreement(name, float(gaps.max()), float(same.mean()), change))
    return agreements


def allowed_loss(precision: str, changed: Bools, tolerance: float | None) -> float:
    """Points. Rounding tips close calls either way, and one row of 100 is a whole point, so the
    default adds two standard errors of that. A user's own tolerance is taken as it is."""
    if tolerance is not None:
        return tolerance
    return TOLERANCES[precision] + 100 * 2 * math.sqrt(changed.sum()) / len(changed)


def _right(info: spec.ModelInfo, scores: Floats, rows: Rows) -> Bools:
    """Which rows are given exactly their labels."""
    truth = np.zeros(scores.shape, np.bool_)
    for row, labels in enumerate(rows.labels):
        truth[row, labels] = True
    chosen = Decider.of(info).chosen(scores)
    return np.asarray((chosen == truth).all(axis=1))
