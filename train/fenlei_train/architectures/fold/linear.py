"""The n-gram head: several linear models on the weighted counts of trie nodes, added into one.

A node's weight is its own number plus a linear function of its lexicon vector. Through that shared
function, a word that no training row holds still gets a weight.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch
from scipy import sparse

from fenlei._util.arrays import Floats
from fenlei.text import Indices
from fenlei.text.rules import MARKS
from fenlei_train import lexicon
from fenlei_train.architectures.fold import svm
from fenlei_train.architectures.fold.vocabulary import Vocabulary, occurrence, presence
from fenlei_train.rows.examples import Examples

# These were chosen on the dev rows of the sets in docs/benchmarks.md.
_VECTOR_WEIGHT = 0.4  # the size of a text's summed vectors, where that of its counts is 1
_CHARACTER_VECTOR_WEIGHT = 0.3  # a character's vector says less of its use than a word's
# A count is multiplied by a power of how much its node tells of the label, plus a floor.
_TELLING_POWER, _TELLING_FLOOR = 0.45, 0.05
# And by a power of its rarity: a headline turns on one rare word, and an article on many.
_RARITY_POWERS = {20: 1.25, 300: 0.5}  # by the texts' mean length
# A mark that decides a label is one count against a whole text's, so it is made larger.
_DECISIVE_OVERLAP, _DECISIVE_SCALE = 0.8, 3
_BIAS_FEATURE = 0.5  # the constant whose weight is the SVM's bias
_IMAGINED_ROWS = 0.5  # that smooth each node's share of labels, in naive Bayes
_IMAGINED_CENTRES = 2  # rows at the overall mean, that steady a rare label's own
_FEWEST_TO_WHITEN = 16  # rows
_NAME_SHRINKAGE = 10  # a name is one point, so the texts' covariance only nudges its direction
_FILLER_ROWS = 2  # how many rows of filler each training row is weighed against
_SAMPLE_ROWS = 10_000  # enough to measure a mean and a spread


class Features(NamedTuple):
    counts: sparse.csr_array  # (texts, the problem's nodes)
    sums: Floats  # (texts, dimensions): of their lexicon vectors


@dataclass(frozen=True)
class Linear:
    own: Floats | sparse.csr_array  # (the problem's nodes, labels)
    shared: Floats  # (dimensions, labels)
    bias: Floats

    def logits(self, features: Features) -> Floats:
        own = features.counts @ self.own
        own = own.toarray() if sparse.issparse(own) else own
        return np.asarray(own + features.sums @ self.shared + self.bias, np.float32)

    def __matmul__(self, mix: sparse.csr_array) -> "Linear":
        return Linear(self.own @ mix, self.shared @ mix, self.bias @ mix)


def weighted_sum(heads: Sequence[Linear], factors: Sequence[float]) -> Linear:
    own, shared, bias = np.zeros(heads[0].own.shape, np.float32), np.float32(0), np.float32(0)
    for head, factor in zip(heads, np.array(factors, np.float32), strict=True):
        own += factor * head.own
        shared, bias = shared + factor * head.shared, bias + factor * head.bias
    return Linear(np.asarray(own), np.asarray(shared), np.asarray(bias))


class Problem:
    """One training set, prepared so that several models can be fitted to it."""

    def __init__(
        self, vocabulary: Vocabulary, examples: Examples, others: list[str], pool: list[str]
    ) -> None:
        """The nodes of `others` can be given weights too, though no row holds them. The `pool` of
        unlabelled texts also tells what is rare and what is usual."""
        self._vocabulary, self._examples = vocabulary, examples
        unlabelled = examples.unlabelled(pool).encoded
        counts, pooled = vocabulary.count(examples.encoded), vocabulary.count(unlabelled)
        rows, divergence = occurrence(counts, examples)
        rows += np.bincount(pooled.indices, minlength=len(rows))
        all_lengths = np.concatenate([examples.encoded.lengths, unlabelled.lengths])
        self._mean_length = max(float(all_lengths.mean()), 1)
        lengths, powers = zip(*_RARITY_POWERS.items(), strict=True)
        power = np.interp(np.log(self._mean_length), np.log(lengths), powers)
        rarity = (np.log((1 + len(all_lengths)) / (1 + rows)) + 1) ** power
        telling = (divergence / np.log(examples.label_count) + _TELLING_FLOOR) ** _TELLING_POWER
        scales = rarity * telling
        scales[_decisive_marks(vocabulary, counts, examples)] *= _DECISIVE_SCALE
        squares = np.square(counts.data * scales[counts.indices]).sum()
        self._scales = (scales / np.sqrt(max(squares, 1e-6) / len(examples))).astype(np.float32)
        self._nodes = np.union1d(
            np.flatnonzero(rows), vocabulary.count(examples.unlabelled(others).encoded).indices
        )
        self.rows_of_node = rows

        entries = vocabulary.entry_of_node
        is_character = entries < len(lexicon.load().characters)
        strength = np.where(is_character, _CHARACTER_VECTOR_WEIGHT, 1) * (entries >= 0)
        self._strength = strength.astype(np.float32)
        self._train, self.pool = self._features(counts), self._features(pooled)
        usual = self.pool if len(pool) > len(examples) else self._train
        self._sample = Features(*(part[:: -(-len(usual.sums) // _SAMPLE_ROWS)] for part in usual))
        self._centre = usual.sums.mean(axis=0)

    def features(self, examples: Examples, padding: float = 0) -> Features:
        """As if each text were `padding` characters longer."""
        return self._features(self._vocabulary.count(examples.encoded, padding))

    def _features(self, counts: sparse.csr_array) -> Features:
        counts.data *= self._scales[counts.indices]
        entries = self._vocabulary.entry_of_node[counts.indices].clip(0)
        vectors = lexicon.load().vectors
        by_entry = (counts.data * self._strength[counts.indices], entries, counts.indptr)
        sums = sparse.csr_array(by_entry, (counts.shape[0], len(vectors)), copy=True)
        sums.eliminate_zeros()
        return Features(counts[:, self._nodes], sums @ vectors)

    def svm(self, cost: float, targets: sparse.csr_array | None = None) -> Linear:
        """`cost` weighs errors on the training rows against the size of the weights."""
        counts, sums = self._train
        size = _VECTOR_WEIGHT / np.sqrt(max(self._sample.sums.var(axis=0).sum(), 1e-6))
        dense = np.full((len(sums), sums.shape[1] + 1), _BIAS_FEATURE, np.float32)
        np.multiply(sums - self._centre, size, out=dense[:, :-1])
        targets = self._examples.targets if targets is None else targets
        weights = svm.solve(counts, dense, targets.tocsc(), cost * self._examples.row_weights())
        shared = weights[len(self._nodes) : -1] * np.float32(size)
        bias = _BIAS_FEATURE * weights[-1] - self._centre @ shared
        return Linear(weights[: len(self._nodes)], shared, bias)

    # The models below err on other rows than the SVM does. Each has logits with a mean of 0 and a
    # spread of 1 on the training rows.

    def averages(self, guesses: Examples | None = None) -> dict[str, Linear]:
        """Of the training rows, or of the pool with the labels that were guessed for it."""
        features, rows = (self.pool, guesses) if guesses else (self._train, self._examples)
        weighted = sparse.csr_array(rows.targets.multiply(rows.row_weights()[:, None]))
        return {
            "naive_bayes": self._naive_bayes(features, weighted),
            # Likeness to each label's mean row, which a few rows are enough to find.
            "centroids": self._standardised(own=_unit_rows(weighted.T @ features.counts).T),
            "discriminant": self._discriminant(features, rows),
        }

    def _naive_bayes(self, features: Features, weighted: sparse.csr_array) -> Linear:
        """It trusts a rare, telling n-gram more."""
        odds = (presence(features.counts).T @ weighted).toarray()  # (nodes, labels)
        prior = odds.sum(axis=0) + 1
        odds /= prior / prior.sum()
        odds += _IMAGINED_ROWS
        np.log(odds, out=odds)
        odds -= odds.mean(axis=1, keepdims=True)
        return self._standardised(own=odds)

    def _discriminant(self, features: Features, rows: Examples) -> Linear:
        """Linear discriminant analysis of the summed vectors."""
        centred = features.sums - self._centre
        means = rows.targets.T @ centred / (rows.counts[:, None] + _IMAGINED_CENTRES)
        centred -= rows.targets @ means
        shared = np.linalg.solve(_shrunk(centred, 1), means.T)
        return self._standardised(shared=shared, offsets=-(means.T * shared).sum(axis=0) / 2)

    def names(self, names: list[str]) -> tuple[Linear, Linear]:
        """Likeness to each label's own name: in n-grams, and in meaning."""
        counts, sums = self.features(self._examples.unlabelled(names))
        meanings = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-9)
        # What all names have in common, or all texts, tells nothing.
        meanings -= meanings.mean(axis=0)
        by_ngrams = self._standardised(own=_unit_rows(counts).T)
        if len(self._sample.sums) < _FEWEST_TO_WHITEN:
            # The rows' spread would be that of their own few directions: take the mean of all.
            spread = np.sqrt(
                np.square(self._sample.sums).mean() * np.square(meanings).sum(1).mean()
            )
            shared = np.asarray(meanings.T / max(spread, 1e-9), np.float32)
            return by_ngrams, Linear(0 * by_ngrams.own, shared, -self._centre @ shared)
        whitened = np.linalg.solve(
            _shrunk(self._sample.sums - self._centre, _NAME_SHRINKAGE), meanings.T
        )
        whitened /= (self._sample.sums @ whitened).std(axis=0).clip(1e-9)
        return by_ngrams, self._standardised(shared=whitened)

    def _standardised(
        self,
        own: Floats | sparse.csr_array | None = None,
        shared: Floats | None = None,
        offsets: Floats | float = 0,
    ) -> Linear:
        labels = self._examples.label_count
        if own is None:
            own = sparse.csr_array((len(self._nodes), labels), dtype=np.float32)
        if shared is None:
            shared = np.zeros((len(self._centre), labels), np.float32)
        logits = Linear(own, shared, np.zeros(labels, np.float32)).logits(self._sample)
        centre = logits.mean(axis=0)
        spread = float(np.std(logits - centre)) or 1.0
        own, shared = (own / spread).astype(np.float32), (shared / spread).astype(np.float32)
        return Linear(own, shared, ((offsets - centre) / spread).astype(np.float32))

    def ignoring(self, filler: list[str], head: Linear) -> Linear:
        """`head`, changed as little as it can be so that `filler` adds nothing to any logit.

        A change costs in proportion to its node's use in the training rows, so it falls on the
        n-grams that only filler has, and a word that the rows rely on keeps its weight.
        """
        phrases, repeats = np.unique(filler, return_counts=True)
        features = self.features(self._examples.unlabelled(phrases.tolist()), self._mean_length)
        used = np.square(self._train.counts.data)
        costs = np.bincount(self._train.counts.indices, used, len(self._nodes)) + used.mean()
        cheapest = sparse.csr_array(features.counts.multiply(1 / costs), dtype=np.float32)
        gram = (cheapest @ features.counts.T).toarray().astype(np.float64)
        slack = len(filler) / (_FILLER_ROWS * len(self._examples) * repeats)
        gram[np.diag_indices_from(gram)] += slack
        factor = scipy.linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
        shares = scipy.linalg.cho_solve(factor, head.logits(features) - head.bias)
        return Linear(head.own - cheapest.T @ shares.astype(np.float32), head.shared, head.bias)

    def rows(self, head: Linear, blocks: Sequence[Indices]) -> Iterator[torch.Tensor]:
        """For each block of nodes, their (nodes, labels) rows as the model file holds them."""
        vectors, entries = lexicon.load().vectors, self._vocabulary.entry_of_node
        for block in blocks:
            lineage = self._vocabulary.lineage[block]
            lineage.data *= self._scales[lineage.indices]
            members = np.unique(lineage.indices[self._strength[lineage.indices] > 0])
            shared = vectors[entries[members]] @ head.shared * self._strength[members, None]
            rows = lineage[:, self._nodes] @ head.own + lineage[:, members] @ shared
            yield torch.from_numpy(rows)


def _decisive_marks(vocabulary: Vocabulary, counts: sparse.csr_array, rows: Examples) -> Indices:
    """The nodes of marks that nearly all rows of one label have, and nearly no others."""
    marks: Indices = vocabulary.alphabet(torch.tensor(list(map(ord, MARKS)))).numpy()
    holders = presence(counts[:, marks])
    both = (holders.T @ rows.targets).toarray()  # (marks, labels)
    either = holders.sum(axis=0)[:, None] + rows.counts - both
    return marks[np.flatnonzero(((both > _DECISIVE_OVERLAP * either) & (both > 1)).any(axis=1))]


def _shrunk(centred: Floats, shrinkage: float) -> Floats:
    """The rows' covariance, plus `shrinkage` times their mean variance in every direction."""
    covariance: Floats = centred.T @ centred / len(centred)
    variance = max(np.trace(covariance) / len(covariance), 1e-9)
    return covariance + np.eye(len(covariance), dtype=np.float32) * shrinkage * variance


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    norms = np.sqrt(rows.multiply(rows).sum(axis=1)).clip(1e-9)
    return sparse.csr_array(rows.multiply(1 / norms[:, None]))
