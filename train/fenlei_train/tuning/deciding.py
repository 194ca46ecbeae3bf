"""How a fitted network's scores become answers: class weights and thresholds."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from msgspec import structs

from fenlei._util.arrays import Floats
from fenlei.errors import DataError, option
from fenlei.evaluation.metrics import Evaluation, Outcome
from fenlei.labels import LabelSpace
from fenlei.spec import ModelInfo
from fenlei_train.architectures.network import Network
from fenlei_train.rows.splitting import Say, Split
from fenlei_train.runs.stored import scores_as_stored
from fenlei_train.settings import Settings
from fenlei_train.tuning import thresholds


def decide(
    networks: Sequence[Network],
    splits: Sequence[Split],
    info: ModelInfo,
    settings: Settings,
    say: Say,
) -> tuple[ModelInfo, Evaluation | None]:
    """Apply class weights to the networks. Gives `info` with thresholds, and the dev figures.

    Each network scores its own split's dev rows, just as its model file would.
    """
    judges = [(net, dev) for net, (_, dev) in zip(networks, splits, strict=True) if len(dev)]
    names = [row for _, dev in judges for row in dev.label_names(info.labels)]

    def dev_scores() -> Floats:
        parts = [scores_as_stored(network, info)(dev.texts) for network, dev in judges]
        return np.concatenate([np.empty((0, len(info.labels)), np.float32), *parts])

    scores = dev_scores()
    truth = np.concatenate([dev.dense_targets() > 0 for _, dev in splits])[:, : len(info.labels)]
    if info.multi_label:
        limits = thresholds.for_best_f1(scores, truth)
        best_limit = thresholds.for_best_label(scores, truth, limits)
        info = structs.replace(info, thresholds=limits.tolist(), best_threshold=best_limit)

    if settings.class_weight:
        # Multiplying a label's odds by w is the best answer when missing it costs w times as much.
        shift = [math.log(settings.class_weight.get(label, 1)) for label in info.labels]
        for network in networks:
            network.rescale(1, torch.tensor(shift + [0] * info.off_topic))
        scores = dev_scores()

    if settings.min_precision:
        if not names:
            raise DataError(f"There are too few rows to support {option('min_precision')}.")
        chosen = LabelSpace(info).chosen(scores)[:, : len(info.labels)]
        floor, doubt = thresholds.for_precision(
            scores[chosen], truth[chosen], settings.min_precision
        )
        info = structs.replace(
            info,
            thresholds=[max(limit, floor) for limit in info.thresholds],
            best_threshold=info.best_threshold and max(info.best_threshold, floor),
        )
        if doubt:
            say(doubt)
    return info, Outcome(LabelSpace(info), scores, names).evaluate() if names else None
