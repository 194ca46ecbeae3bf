"""The default architecture. Its two heads learn apart, and are then blended into one network."""

import torch
from torch import Tensor

from fenlei_train import calibration, loop
from fenlei_train.architectures.base import Architecture, Fitted
from fenlei_train.architectures.fold import linear, plan, vocabulary
from fenlei_train.architectures.fold.learner import Learner
from fenlei_train.architectures.fold.network import Fold, FoldShape
from fenlei_train.loop import Task
from fenlei_train.network import LONGEST_CHECKED, run

_USUAL_FACTORS = (2.0, 0.5)  # of the SVM's margins and of the convolution's logits
_FIRST_COST, _COST_STEP, _MAX_COST_STEPS = 0.7, 2.5, 3


def fit(task: Task) -> Fitted:
    sizes = plan.make(task)
    everything = task.train + task.dev if task.dev_is_spare else task.train
    known = vocabulary.choose(task.train, sizes)
    learner = Learner(known, sizes) if sizes.maps else None
    other_logits = []
    if learner:
        loop.fit(learner, task, sizes.recipe)
        other_logits = [run(learner, task.dev.encoded.cut(LONGEST_CHECKED))]
    cost, head, blend = _tune_linear(task, known, other_logits)
    if task.dev_is_spare:
        head = linear.Problem(known, everything).solve(cost)
    return Fitted(_assemble(known, sizes, learner, head, blend), blend.logits)


def _tune_linear(
    task: Task, known: vocabulary.Vocabulary, other_logits: list[Tensor]
) -> tuple[float, linear.Linear, calibration.Blend]:
    """Step the SVM's cost downhill on the blend's dev loss. Noisy labels want a low one."""
    problem, dev = linear.Problem(known, task.train), linear.features(known, task.dev)

    def attempt(cost: float) -> tuple[float, linear.Linear, calibration.Blend]:
        head = problem.solve(cost)
        logits = [head.logits(dev), *other_logits]
        usual = _USUAL_FACTORS if other_logits else [linear.USUAL_FACTOR]
        return cost, head, calibration.blend(logits, usual, task.dev, task.multi_label)

    best = attempt(_FIRST_COST)
    for step in (1 / _COST_STEP, _COST_STEP):
        for _ in range(_MAX_COST_STEPS):
            trial = attempt(best[0] * step)
            if trial[2].loss >= best[2].loss:
                break
            best = trial
        if best[0] != _FIRST_COST:
            break
    return best


@torch.no_grad()
def _assemble(
    known: vocabulary.Vocabulary,
    sizes: plan.Plan,
    learner: Learner | None,
    head: linear.Linear,
    blend: calibration.Blend,
) -> Fold:
    # A position is served with one look-up, so a node's row holds its prefixes' weights too.
    rows = torch.from_numpy(sum(head.weights[line] for line in known.trie.ancestry().T))
    basis = torch.eye(sizes.labels)
    if sizes.rank < sizes.labels:
        basis = torch.svd_lowrank(rows, q=sizes.rank, niter=4)[2]
    shape = FoldShape(
        alphabet=known.alphabet.size,
        labels=sizes.labels,
        nodes=len(known.trie.nodes),
        slots=len(known.trie.slots),
        words=len(known.entry_of_word),
        width=sizes.width,
        maps=sizes.maps,
        rank=sizes.rank,
    )
    weights = {
        "trie": torch.from_numpy(known.trie.nodes),
        "slots": torch.from_numpy(known.trie.slots),
        "ngrams.weight": rows @ basis,
        "head_weight": blend.factors[0] * basis.T,
        "head_bias": blend.factors[0] * torch.from_numpy(head.bias) + blend.shift,
    }
    if learner:
        learner.rescale(blend.factors[1], weights["head_bias"])
        weights |= {
            "convolution.characters.weight": learner.tables[0].frozen(),
            "convolution.words.weight": learner.tables[1].frozen(),
            "convolution.weight": learner.convolution.weight,
            "convolution.bias": learner.convolution.bias,
            "head_weight": torch.cat([learner.head_weight, weights["head_weight"]]),
            "head_bias": learner.head_bias,
        }
    model = Fold(shape)
    model.alphabet = known.alphabet
    model.load_state_dict(model.state_dict() | weights)
    return model


PRESETS = {"fold": Architecture(Fold, fit)}
