"""How a fitted network's scores become answers: class weights and thresholds."""

import math

import numpy as np
import torch

from fenlei.arrays import Floats
from fenlei.decisions import Decider
from fenlei.metrics import Outcome
from fenlei_train import thresholds
from fenlei_train.architectures.base import Fitted
from fenlei_train.loop import Task
from fenlei_train.network import probabilities
from fenlei_train.preparing import Say


def decide(fitted: Fitted, task: Task, labels: list[str], say: Say) -> tuple[Floats, Outcome]:
    """Apply class weights to the network, and choose its thresholds."""
    settings, truth = task.settings, task.dev.dense_targets() > 0
    names = [[labels[index] for index in np.flatnonzero(row)] for row in truth]
    limits = np.zeros(len(labels), np.float32)
    if settings.multi_label:
        limits = thresholds.for_best_f1(fitted.dev_logits.sigmoid().numpy(), truth)

    # Multiplying a label's odds by w is the best answer when missing it costs w times as much.
    shift = torch.tensor([math.log(settings.class_weights.get(label, 1)) for label in labels])
    fitted.network.rescale(1, shift)
    scores = probabilities(fitted.dev_logits + shift, settings.multi_label).numpy()

    def outcome() -> Outcome:
        return Outcome(Decider(labels, limits.tolist(), settings.multi_label), scores, names)

    if settings.min_precision:
        chosen = outcome().chosen
        floor, doubt = thresholds.for_precision(
            scores[chosen], truth[chosen], settings.min_precision
        )
        limits = np.maximum(limits, np.float32(floor))
        if doubt:
            say(doubt)
    return limits, outcome()
