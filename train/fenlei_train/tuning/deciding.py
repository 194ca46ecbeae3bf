"""How a fitted network's scores become answers: class weights and thresholds."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from msgspec import structs

from fenlei._util.arrays import Floats
from fenlei.errors import DataError, option
from fenlei.evaluation.metrics import Evaluation, Outcome
from fenlei.labels import LabelSpace, ancestors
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
    unreported: int = 0,
) -> tuple[ModelInfo, Evaluation | None]:
    """Apply class weights to the networks. Gives `info` with thresholds, and the dev figures.

    Each network scores its own split's dev rows, just as its model file would. The last
    `unreported` of them are tuned on, but left out of the figures.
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
        if info.hierarchy:  # a text that is refused its leaf gets a parent, which must be right too
            floor = _floor_of_a_tree(info, floor, settings.min_precision, scores, names)
        info = _with_floor(info, floor)
        if doubt:
            say(doubt)
    if not (reported := len(names) - unreported):
        return info, None
    return info, Outcome(LabelSpace(info), scores[:reported], names[:reported]).evaluate()


def _with_floor(info: ModelInfo, floor: float) -> ModelInfo:
    return structs.replace(
        info,
        thresholds=[max(limit, floor) for limit in info.thresholds],
        best_threshold=info.best_threshold and max(info.best_threshold, floor),
    )


def _floor_of_a_tree(
    info: ModelInfo, floor: float, precision: float, scores: Floats, names: list[list[str]]
) -> float:
    """The lowest from `floor` up at which that many answers lie on a true path."""
    paths = [{one for name in row for one in (name, *ancestors(name))} for row in names]
    for higher in 1 - (1 - floor) * np.geomspace(1, 0.001, 60):
        space = LabelSpace(_with_floor(info, float(higher)))
        given = zip(*space.pairs(space.decide(scores)), strict=True)
        right = [space.names[answer] in paths[row] for row, answer in given]
        if sum(right) >= precision * (len(right) + 1):  # with one imagined wrong answer
            return float(higher)
    raise DataError(
        f"{option('min_precision', precision)} is more than the dev rows support at the top "
        "level of the tree. Ask for less."
    )
