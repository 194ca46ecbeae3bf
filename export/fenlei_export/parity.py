"""Compare an exported model with PyTorch, on real rows and odd shapes, on each CPU backend."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from fenlei import backends, spec
from fenlei._util.arrays import Bools
from fenlei.errors import BackendError, ExportError, option
from fenlei.evaluation.metrics import Outcome
from fenlei.labels import LabelSpace
from fenlei.modelfile import ModelFile
from fenlei_train.runs.run import Rows, Run
from fenlei_train.runs.stored import scores_in_pytorch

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
    "很长的一段话，" * 140,
    "很长的一段话，" * 200,
]

_MADE_UP_LENGTH, _ZIPF_OFFSET = 60, 10

EXACT_GAP = 1e-4  # the largest gap in any score, for fp32
ROUNDED_GAP = 0.03  # the mean of each row's largest gap, for lower precisions
TOLERANCES = {"fp32": 0.0, "fp16": 0.1, "int8": 0.3}  # points of accuracy


@dataclass(frozen=True)
class Agreement:
    backend: str
    largest_gap: float
    same_label: float  # the share of texts
    accuracy_change: float | None  # points, on rows that were not trained on; None without any


def made_up_texts(trained: Run, count: int) -> list[str]:
    """Random texts of the model's own symbols, as its graph is given them."""
    symbols = trained.network.alphabet(torch.arange(spec.CODE_POINT_LIMIT)).numpy()
    known, code_points = np.unique(symbols, return_index=True)
    characters = np.array(list(map(chr, code_points[known > spec.UNKNOWN])) or ["好"])
    shares = 1 / (np.arange(len(characters)) + _ZIPF_OFFSET)  # the commonest symbols come first
    random = np.random.default_rng(0)
    lengths = random.integers(1, _MADE_UP_LENGTH, count)
    return ["".join(random.choice(characters, n, p=shares / shares.sum())) for n in lengths]


def probes(trained: Run) -> list[spec.Probe]:
    scores = scores_in_pytorch(trained.network, trained.info, PROBE_TEXTS).astype(float)
    return [spec.Probe(*pair) for pair in zip(PROBE_TEXTS, scores.round(4).tolist(), strict=True)]


def check(
    file: ModelFile, trained: Run, texts: list[str], rows: Rows | None, tolerance: float | None
) -> list[Agreement]:
    """`texts` are as the graph takes them. If they are those of `rows`, accuracy is checked."""
    texts, odd, space = ODD_TEXTS + texts, len(ODD_TEXTS), LabelSpace(file.info)
    expected = scores_in_pytorch(trained.network, trained.info, texts)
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
        change = None
        if rows:
            was, now = (Outcome(space, one[odd:], rows.labels).right for one in (expected, scores))
            change = 100 * float(now.mean() - was.mean())
            allowed = allowed_loss(file.info.precision, was != now, tolerance)
            if -change > allowed + 1e-9:
                raise ExportError(
                    f"{file.path}: {file.info.precision} loses {-change:.2f} points of accuracy on "
                    f"{len(now)} dev rows ({name} backend), and the tolerance is {allowed:.2f}. "
                    f"Nothing was written. Export with a higher {option('precision')} or "
                    f"{option('tolerance')}."
                )
        same = (space.chosen(scores) == space.chosen(expected)).all(axis=1)
        agreements.append(Agreement(name, float(gaps.max()), float(same.mean()), change))
    return agreements


def allowed_loss(precision: str, changed: Bools, tolerance: float | None) -> float:
    """Points. Rounding tips close calls either way, and one row of 100 is a whole point, so the
    default adds two standard errors of that. A user's own tolerance is taken as it is."""
    if tolerance is not None:
        return tolerance
    return TOLERANCES[precision] + 100 * 2 * math.sqrt(changed.sum()) / len(changed)
