"""How a fitted network's scores become answers: class weights and thresholds."""

import math

import numpy as np
import torch

from fenlei.evaluation.metrics import Outcome
from fenlei.labels import Decider
from fenlei_train.architectures.base import Fitted
from fenlei_train.architectures.network import probabilities
from fenlei_train.loop import Task
from fenlei_train.rows.preparing import Say
from fenlei_train.tuning import thresholds


def decide(fitted: Fitted, task: Task, labels: list[str], say: Say) -> Outcome:
    """Apply class weights to the network, and choose its thresholds."""
    settings, truth = task.settings, task.dev.dense_targets() > 0
    names = [[labels[index] for index in np.flatnonzero(row)] for row in truth]
    limits, best_limit = np.zeros(len(labels), np.float32), None
    if settings.multi_label:
        unweighted = fitted.dev_logits.sigmoid().numpy()
        limits = thresholds.for_best_f1(unweighted, truth)
        best_limit = thresholds.for_best_label(unweighted, truth, limits)

    # Multiplying a label's odds by w is the best answer when missing it costs w times as much.
    shift = torch.tensor([math.log(settings.class_weights.get(label, 1)) for label in labels])
    fitted.network.rescale(1, shift)
    scores = probabilities(fitted.dev_logits + shift, settings.multi_label).numpy()

    def outcome() -> Outcome:
        decider = Decider(labels, limits.tolist(), settings.multi_label, best_limit)
        return Outcome(decider, scores, names)

    if settings.min_precision:
        chosen = outcome().chosen
        floor, doubt = thresholds.for_precision(
            scores[chosen], truth[chosen], settings.min_precision
        )
        limits = np.maximum(limits, np.float32(floor))
        best_limit = best_limit and max(best_limit, floor)
        if doubt:
            say(doubt)
    return outcome()
