"""The default architecture. Its parts learn apart, and are then blended into one network."""

import torch
from scipy import sparse
from torch import Tensor

from fenlei_train import loop
from fenlei_train.architectures.base import Architecture, Fitted
from fenlei_train.architectures.fold import linear, plan, vocabulary
from fenlei_train.architectures.fold.learner import Learner
from fenlei_train.architectures.fold.network import Fold, FoldShape
from fenlei_train.architectures.network import LONGEST_CHECKED, run
from fenlei_train.loop import Task
from fenlei_train.tuning import calibration

_USUAL_FACTORS = (2.0, 0.5, 0.5)  # of the logits of the SVM, naive Bayes and the convolution
_FIRST_COST, _COST_STEP, _MAX_COST_STEPS = 0.7, 2.5, 3


def fit(task: Task) -> Fitted:
    sizes = plan.make(task)
    known = vocabulary.choose(task.train, sizes)
    learner = Learner(known, sizes) if sizes.maps else None
    other_logits = []
    if learner:
        loop.fit(learner, task, sizes.recipe)
        other_logits = [run(learner, task.dev.encoded.cut(LONGEST_CHECKED))]
    problem, dev = linear.Problem(known, task.train), linear.features(known, task.dev)
    cost, svm, blend = _tune_svm(
        task, problem, dev, [problem.naive_bayes().logits(dev), *other_logits]
    )
    if task.dev_is_spare:
        problem = linear.Problem(known, task.train + task.dev)
        svm = problem.solve(cost)
    head = linear.weighted_sum([svm, problem.naive_bayes()], blend.factors[:2])
    return Fitted(_assemble(known, sizes, learner, head, blend), blend.logits)


def _tune_svm(
    task: Task, problem: linear.Problem, dev: sparse.csr_array, other_logits: list[Tensor]
) -> tuple[float, linear.Linear, calibration.Blend]:
    """Step the SVM's cost downhill on the blend's dev loss. Noisy labels want a low one."""

    def attempt(cost: float) -> tuple[float, linear.Linear, calibration.Blend]:
        svm = problem.solve(cost)
        logits = [svm.logits(dev), *other_logits]
        usual = _USUAL_FACTORS[: len(logits)]
        return cost, svm, calibration.blend(logits, usual, task.dev, task.multi_label)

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
        "head_weight": basis.T,
        "head_bias": torch.from_numpy(head.bias) + blend.shift,
    }
    if learner:
        learner.rescale(blend.factors[2], weights["head_bias"])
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
