"""The n-gram head: a linear SVM and naive Bayes, both on weighted counts of trie nodes.

In the SVM, a node's weight is its own number plus a linear function of its lexicon vector. Through
that shared function, a word that no training row holds still gets a weight.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from fenlei import spec
from fenlei._util.arrays import Floats
from fenlei_train import lexicon
from fenlei_train.architectures.fold.vocabulary import Vocabulary, occurrence, presence
from fenlei_train.rows.examples import Examples
from fenlei_train.tuning import calibration

_VECTOR_WEIGHT = 0.3  # the size of a text's summed vectors, where that of its counts is 1
_CHARACTER_VECTOR_WEIGHT = 0.3  # a character's vector says less of its use than a word's
_LABEL_BLOCK = 128  # labels solved together, which bounds the solver's memory
_SAMPLE_ROWS = 10_000
_STEPS = 30
_IMAGINED_ROWS = 0.5  # that smooth each node's share of labels


@dataclass(frozen=True)
class Linear:
    weights: Floats  # (nodes, labels), for the counts that `features` gives
    bias: Floats

    def logits(self, features: sparse.csr_array) -> torch.Tensor:
        return torch.from_numpy(features @ self.weights + self.bias)


def weighted_sum(heads: list[Linear], factors: list[float]) -> Linear:
    total = Linear(np.zeros_like(heads[0].weights), np.zeros_like(heads[0].bias))
    for head, factor in zip(heads, factors, strict=True):
        total.weights[...] += factor * head.weights
        total.bias[...] += factor * head.bias
    return total


def features(vocabulary: Vocabulary, examples: Examples) -> sparse.csr_array:
    counts = vocabulary.count(examples.encoded)
    factors = spec.length_factor(np.maximum(examples.encoded.lengths, 1).astype(np.float32))
    counts.data *= factors.repeat(np.diff(counts.indptr))
    return counts


class Problem:
    """One training set, prepared so that it can be solved at several costs."""

    def __init__(self, vocabulary: Vocabulary, examples: Examples) -> None:
        counts = features(vocabulary, examples)
        rows, divergence = occurrence(counts, examples)
        rarity = np.log((1 + len(examples)) / (1 + rows)) + 1
        telling = (divergence / np.log(examples.label_count) + 0.05) ** 0.3
        scales = (rarity * telling).astype(np.float32)
        counts.data *= scales[counts.indices]
        norm = np.sqrt(np.square(counts.data).sum() / len(examples))
        counts.data /= norm
        self._scales = scales / norm
        self._seen = np.flatnonzero(rows)
        self._counts = counts[:, self._seen]
        self._targets = examples.targets.tocsc()
        self._row_weights = examples.row_weights()[:, None]
        self._sample = self._counts[:: -(-len(examples) // _SAMPLE_ROWS)]

        known, entries = lexicon.load(), vocabulary.entry_of_node
        strength = np.where(entries < len(known.characters), _CHARACTER_VECTOR_WEIGHT, 1)
        self._entries, self._strength = (
            entries,
            np.where(entries < 0, 0, strength).astype(np.float32),
        )
        self._vectors = known.vectors[entries[self._seen]] * self._strength[self._seen, None]
        sums = self._sample @ self._vectors
        self._centre = sums.mean(axis=0)
        # Along its principal axes, and with each unknown scaled by the loss's curvature in it,
        # the problem takes a fifth of the steps.
        variances, axes = np.linalg.eigh(np.cov(sums.T, bias=True))
        size = _VECTOR_WEIGHT / np.sqrt(max(variances.sum(), 1e-6))
        self._axes = (axes * size).astype(np.float32)
        squares = np.bincount(self._counts.indices, self._counts.data**2, len(self._seen))
        shared = np.append(variances.clip(0) * size**2, 100) * len(examples)
        self._curvature = np.concatenate([squares, shared]).astype(np.float32)[:, None]

    def solve(self, cost: float) -> Linear:
        """`cost` weighs errors on the training rows against the size of the weights."""
        blocks = range(0, self._targets.shape[1], _LABEL_BLOCK)
        unknowns = np.hstack([self._solve_block(cost, start) for start in blocks])
        own, shared, bias = self._unpack(unknowns)
        weights = (lexicon.load().vectors @ shared)[self._entries] * self._strength[:, None]
        weights[self._seen] += own
        weights *= self._scales[:, None]
        return Linear(weights, bias)

    def naive_bayes(self) -> Linear:
        """Its logits have a mean of 0 and a spread of 1 on the training rows.

        It errs on other rows than the SVM does, and trusts a rare, telling n-gram more.
        """
        weighted = self._targets.multiply(self._row_weights)
        odds = (presence(self._counts).T @ weighted).toarray()  # (seen nodes, labels)
        prior = odds.sum(axis=0) + 1
        odds /= prior / prior.sum()
        odds += _IMAGINED_ROWS
        np.log(odds, out=odds)
        odds -= odds.mean(axis=1, keepdims=True)
        logits = self._sample @ odds
        centre = logits.mean(axis=0)
        spread = max(float(np.std(logits - centre)), 1e-6)
        weights = np.zeros((len(self._scales), len(prior)), np.float32)
        weights[self._seen] = odds
        weights *= self._scales[:, None] / spread
        return Linear(weights, -centre / spread)

    def _unpack(self, unknowns: Floats) -> tuple[Floats, Floats, Floats]:
        shared = self._axes @ unknowns[len(self._seen) : -1]
        return unknowns[: len(self._seen)], shared, 10 * unknowns[-1] - self._centre @ shared

    def _solve_block(self, cost: float, start: int) -> Floats:
        targets = self._targets[:, start : start + _LABEL_BLOCK].tocsr()
        scaling = (1 + 2 * cost * self._curvature / min(self._targets.shape[1], 30)) ** -0.5
        scaled = torch.zeros(len(scaling), targets.shape[1], requires_grad=True)
        wanted = targets.toarray()

        def evaluate() -> float:
            unknowns = scaled.detach().numpy() * scaling
            own, shared, bias = self._unpack(unknowns)
            margins = self._counts @ (own + self._vectors @ shared) + bias
            # The squared hinge of each side, weighted by how far the target lies on that side.
            short, over = np.maximum(1 - margins, 0), np.maximum(1 + margins, 0)
            up, down = wanted * short * self._row_weights, (1 - wanted) * over * self._row_weights
            slopes = (down - up) * np.float32(2 * cost)
            by_node, by_bias = self._counts.T @ slopes, slopes.sum(axis=0, keepdims=True)
            by_shared = self._axes.T @ (self._vectors.T @ by_node - self._centre[:, None] * by_bias)
            gradient = np.vstack([by_node, by_shared, 10 * by_bias]) + unknowns
            scaled.grad = torch.from_numpy(gradient * scaling)
            errors = np.vdot(up, short) + np.vdot(down, over)
            return float(cost * errors + np.vdot(unknowns, unknowns) / 2)

        calibration.minimise([scaled], evaluate, _STEPS)
        return np.asarray(scaled.detach().numpy() * scaling, np.float32)
