"""The default architecture. Its parts learn apart, and are then blended into one network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fenlei.labels import ancestors
from fenlei.spec import LEVEL_SEPARATOR, Traits
from fenlei_train import lexicon, loop
from fenlei_train.architectures.base import Architecture
from fenlei_train.architectures.fold import linear, packing, plan, vocabulary
from fenlei_train.architectures.fold.learner import Learner
from fenlei_train.architectures.fold.linear import Linear
from fenlei_train.architectures.fold.network import Fold, FoldShape
from fenlei_train.architectures.network import LONGEST_CHECKED, Network, probabilities, run
from fenlei_train.loop import Task
from fenlei_train.rows.examples import Examples
from fenlei_train.tuning import calibration

# What dev rows usually multiply each part's logits by. With few dev rows, the blend stays near.
_USUAL = {
    "svm": 2.0,
    "parents": 0.7,
    "naive_bayes": 0.5,
    "centroids": 0.2,
    "discriminant": 0.3,
    "names": 0.1,
    "meanings": 0.3,
    "convolution": 0.5,
}
# With no labelled row, only the names speak. Guessed labels count as much as true ones' averages.
_FROM_NAMES = dict.fromkeys(_USUAL, 0.0) | {"names": 0.4, "meanings": 0.6}
_GUESSED = {"guessed naive_bayes": 0.3, "guessed centroids": 0.3, "guessed discriminant": 0.3}
_FIRST_COST, _COST_STEP, _MAX_COST_STEPS = 0.7, 2.5, 3
_LEAST_GUESS = 0.02  # a lower probability is dropped, which keeps guesses sparse


def fit(tasks: Sequence[Task]) -> list[Network]:
    """Steps the SVM's cost downhill on the blend's dev loss. Noisy labels want a low one."""
    models, dev = [_Parts(task) for task in tasks], loop.all_dev(tasks)
    judged = [model for model in models if len(model.task.dev)] or models
    priors = (_USUAL if tasks[0].has_rows else _FROM_NAMES) | _GUESSED

    def attempt(cost: float) -> tuple[float, calibration.Blend]:
        logits = [model.dev_logits(cost) for model in judged]
        joined = [torch.cat([each[name] for each in logits]) for name in logits[0]]
        usual = [priors[name] for name in logits[0]]
        return cost, calibration.blend(joined, usual, dev, tasks[0].multi_label)

    best = attempt(_FIRST_COST)
    for step in (1 / _COST_STEP, _COST_STEP):
        for _ in range(_MAX_COST_STEPS):
            trial = attempt(best[0] * step)
            if trial[1].loss >= best[1].loss:
                break
            best = trial
        if best[0] != _FIRST_COST:
            break
    if tasks[0].unlabelled:
        for model in models:
            model.guess(*best)
        if (trial := attempt(best[0]))[1].loss <= best[1].loss:
            best = trial
        else:
            for model in models:
                model.forget_guesses()
    return [model.assemble(*best) for model in models]


class _Parts:
    """All that is learnt from one task, before it is weighed."""

    def __init__(self, task: Task) -> None:
        torch.manual_seed(task.settings.seed)
        self.task, self._plan = task, plan.make(task)
        self._vocabulary = vocabulary.choose(task.train, self._plan, task.filler)
        self._families = _families(task.labels) if task.settings.hierarchy else None
        names = [
            "，".join([*label.split(LEVEL_SEPARATOR), *task.descriptions.get(label, ())])
            for label in task.labels
        ]
        # Names alone do not tell which words are common, so the lexicon must.
        pool = task.unlabelled or ([] if task.has_rows else lexicon.load().made_up_texts())
        self._problem = linear.Problem(self._vocabulary, task.train, task.filler + names, pool)
        self._dev = self._problem.features(task.dev)
        self._heads = self._problem.averages()
        self._heads["names"], self._heads["meanings"] = self._problem.names(names)
        self._guessed: dict[str, Linear] = {}
        self._logits = self._on_dev(self._heads)
        ancestry = None if self._families is None else _averaging(self._families).toarray()
        self._learner = Learner(self._vocabulary, self._plan, ancestry) if self._plan.maps else None
        if self._learner:
            loop.fit(self._learner, task, self._plan.recipe)
            self._logits["convolution"] = run(self._learner, task.dev.encoded.cut(LONGEST_CHECKED))

    def _on_dev(self, heads: dict[str, Linear]) -> dict[str, Tensor]:
        return {name: torch.from_numpy(head.logits(self._dev)) for name, head in heads.items()}

    def _svms(self, cost: float) -> dict[str, Linear]:
        heads = {"svm": self._problem.svm(cost)}
        if self._families is not None:
            # Every label shares its ancestors' margins, so a rare one learns from its siblings.
            targets = (self.task.train.targets @ self._families).minimum(1)
            heads["parents"] = self._problem.svm(cost, targets) @ _averaging(self._families)
        return heads

    def dev_logits(self, cost: float) -> dict[str, Tensor]:
        return self._on_dev(self._svms(cost) | self._guessed) | self._logits

    def _head(self, cost: float, blend: calibration.Blend) -> Linear:
        heads = list((self._svms(cost) | self._guessed | self._heads).values())
        return linear.weighted_sum(heads, blend.factors[: len(heads)])

    def guess(self, cost: float, blend: calibration.Blend) -> None:
        """Self-training: label the unlabelled texts, and learn more parts from those guesses."""
        pool = self.task.train.unlabelled(self.task.unlabelled)
        logits = torch.from_numpy(self._head(cost, blend).logits(self._problem.pool)) + blend.shift
        if self._learner:
            logits += blend.factors[-1] * run(self._learner, pool.encoded.cut(LONGEST_CHECKED))
        scores = probabilities(logits, self.task.multi_label).numpy()
        guesses = replace(pool, targets=sparse.csr_array(scores * (scores >= _LEAST_GUESS)))
        heads = self._problem.averages(guesses)
        self._guessed = {f"guessed {name}": head for name, head in heads.items()}

    def forget_guesses(self) -> None:
        self._guessed = {}

    @torch.no_grad()
    def assemble(self, cost: float, blend: calibration.Blend) -> Fold:
        known, sizes, learner = self._vocabulary, self._plan, self._learner
        head = self._head(cost, blend)
        if self.task.filler:
            head = self._problem.ignoring(self.task.filler, head)
        weights = packing.pack(self._problem, head, sizes) | {
            "trie": torch.from_numpy(known.trie.nodes),
            "slots": torch.from_numpy(known.trie.slots),
            "head_bias": torch.from_numpy(head.bias) + blend.shift,
        }
        if learner:
            factor = blend.factors[-1]
            weights |= {
                "convolution.characters.weight": learner.tables[0].frozen(),
                "convolution.words.weight": learner.tables[1].frozen(),
                "convolution.weight": learner.convolution.weight,
                "convolution.bias": learner.convolution.bias,
                "head_weight": torch.cat([factor * learner.head(), weights["head_weight"]]),
                "head_bias": factor * learner.head_bias + weights["head_bias"],
            }
        shape = FoldShape(
            alphabet=known.alphabet.size,
            labels=sizes.labels,
            nodes=len(known.trie.nodes),
            slots=len(known.trie.slots),
            words=len(known.entry_of_word),
            width=sizes.width,
            maps=sizes.maps,
            rank=sizes.rank,
            entries=sizes.entries,
            counting=vocabulary.COUNTING,
        )
        model = Fold(shape)
        model.alphabet = known.alphabet
        model.load_state_dict(model.state_dict() | weights)
        return model


def _families(labels: list[str]) -> sparse.csr_array:
    """(labels, families): ones where a label lies in a family. One with no parent is its own."""
    lines = [ancestors(label) or [label] for label in labels]
    names = sorted({name for line in lines for name in line})
    return Examples.of(labels, lines, names).targets


def _averaging(families: sparse.csr_array) -> sparse.csr_array:
    """(families, labels): a label takes the mean of its families, however deep it lies."""
    return sparse.csr_array(
        families.multiply(1 / families.sum(axis=1)[:, None]).T, dtype=np.float32
    )


PRESETS = {
    "fold": Architecture(
        Fold, fit, Traits("tables", "light"), self_trains=True, counting=vocabulary.COUNTING
    )
}
