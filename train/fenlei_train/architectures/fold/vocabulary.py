"""Choose the characters, words and n-grams that a fold model knows, within its size."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from fenlei import spec, text
from fenlei._util.arrays import Floats
from fenlei.text import Indices
from fenlei_train import lexicon
from fenlei_train.architectures.alphabet import FIRST_CHARACTER, Alphabet, characters_by_frequency
from fenlei_train.architectures.fold import trie
from fenlei_train.architectures.fold.plan import Plan
from fenlei_train.architectures.fold.trie import Trie
from fenlei_train.rows.examples import Examples

_BUDGET = 1 << 18  # positions walked at a time


@dataclass(frozen=True)
class Vocabulary:
    alphabet: Alphabet
    trie: Trie
    entry_of_node: Indices  # a row of the lexicon's vectors, or -1
    entry_of_word: Indices  # word 0 is "no word", with -1

    def count(self, encoded: text.Encoded) -> sparse.csr_array:
        return _count(self.alphabet, self.trie, encoded)


def choose(examples: Examples, plan: Plan) -> Vocabulary:
    known = lexicon.load()
    characters = characters_by_frequency(examples.encoded, also=known.characters)
    alphabet = Alphabet.of(characters[: plan.characters])
    symbol_count = alphabet.size.symbols
    spellings = torch.from_numpy(text.encode(known.characters + known.words).padded())
    entries = alphabet(spellings).numpy()
    entry_keys = np.where((entries == spec.UNKNOWN).any(1), -1, trie.keys_of(entries))
    all_words = entry_keys[entry_keys >= 1 << trie.BITS]
    bigrams = _repeated_bigrams(alphabet, examples.encoded)
    candidates = trie.build(np.concatenate([all_words, bigrams]), symbol_count, all_words[:0])

    rows, divergence = occurrence(_count(alphabet, candidates, examples.encoded), examples)
    worth = rows**0.75 * divergence  # what a node tells of the label; repeats count for less
    ngrams = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth)]
    # Words that the rows never show keep the lexicon's order, which is by frequency.
    word_nodes = trie.positions(all_words, candidates.keys)
    word_nodes = word_nodes[np.argsort(-worth[word_nodes], kind="stable")]

    # The wish list: the most telling words, the n-grams, then the rest of the dictionary.
    room = plan.room(alphabet)
    lead = min(
        int(np.count_nonzero(rows[word_nodes])), int(room * plan.word_share / plan.word_bytes)
    )
    wishes = np.concatenate([word_nodes[:lead], ngrams, word_nodes[lead:]])
    is_word = np.ones(len(wishes), np.bool_)
    is_word[lead : lead + len(ngrams)] = False
    needed, firsts = np.unique(candidates.ancestry()[wishes], return_index=True)
    new_nodes = np.bincount(firsts[needed >= symbol_count] // spec.TRIE_DEPTH, None, len(wishes))
    costs = np.cumsum(is_word * plan.word_bytes + new_nodes * (plan.node_bytes + 4))

    allowance = room
    while True:  # how many slots the nodes need is known only once they are placed
        granted = np.searchsorted(costs, allowance)
        chosen = wishes[:granted]
        # Words have vectors only for the convolution. Without one they are plain nodes.
        words = candidates.keys[chosen[is_word[:granted] & bool(plan.maps)]]
        by_frequency = candidates.keys[chosen[np.argsort(-rows[chosen], kind="stable")]]
        built = trie.build(by_frequency, symbol_count, words)
        size = len(words) * plan.word_bytes + (len(built.keys) - symbol_count) * plan.node_bytes
        excess = size + built.slots.nbytes - room
        if excess <= 0 or not granted:
            break
        allowance = min(allowance, costs[-1]) - max(excess, room // 100)
    entry_of_word = np.concatenate([[-1], trie.positions(words, entry_keys)])
    return Vocabulary(alphabet, built, trie.positions(built.keys, entry_keys), entry_of_word)


def presence(counts: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(
        (np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape
    )


def occurrence(counts: sparse.csr_array, examples: Examples) -> tuple[Floats, Floats]:
    """For each node: the rows that hold it, and how far their labels stray from the overall
    mix (a Kullback-Leibler divergence, smoothed by two imagined rows)."""
    present = presence(counts)
    weighted = examples.targets.multiply(examples.row_weights()[:, None]).tocsr()
    joint = sparse.coo_array(present.T @ weighted)  # (nodes, labels)
    prior = np.asarray(weighted.sum(axis=0)) / weighted.sum()
    totals = np.bincount(joint.row, joint.data, counts.shape[1]) + 2
    shares = (joint.data + 2 * prior[joint.col]) / totals[joint.row]
    met = np.bincount(joint.row, shares * np.log(shares / prior[joint.col]), len(totals))
    unmet = (1 - np.bincount(joint.row, prior[joint.col], len(totals))) * 2 / totals
    divergence = np.maximum(met + unmet * np.log(2 / totals), 0)
    return np.asarray(present.sum(axis=0), np.float32), divergence.astype(np.float32)


def _count(alphabet: Alphabet, table: Trie, encoded: text.Encoded) -> sparse.csr_array:
    """(texts, nodes): how often each node's n-gram occurs in each text."""
    ancestry = table.ancestry()
    arrays = torch.from_numpy(table.nodes), torch.from_numpy(table.slots)
    parts, order = [], []
    for rows, batch in encoded.batches(_BUDGET, max_rows=_BUDGET):
        deepest = trie.walk(*arrays, alphabet(torch.from_numpy(batch))).numpy()
        nodes = ancestry[deepest].reshape(len(rows), -1)
        real = nodes > spec.PAD
        ends = np.concatenate([[0], real.sum(1).cumsum()]).astype(np.int32)
        ones = np.ones(ends[-1], np.float32)
        parts.append(sparse.csr_array((ones, nodes[real], ends), (len(rows), len(ancestry))))
        parts[-1].sum_duplicates()
        order.append(rows)
    return sparse.csr_array(sparse.vstack(parts, format="csr"))[np.argsort(np.concatenate(order))]


def _repeated_bigrams(alphabet: Alphabet, encoded: text.Encoded) -> trie.Keys:
    pairs = []
    for _, batch in encoded.batches(_BUDGET, max_rows=_BUDGET):
        symbols = alphabet(torch.from_numpy(batch)).numpy().astype(np.uint32)
        known = (symbols >= FIRST_CHARACTER) | (symbols == spec.SPACE)
        pairs.append((symbols[:, :-1] << trie.BITS | symbols[:, 1:])[known[:, :-1] & known[:, 1:]])
    keys, counts = np.unique(np.concatenate(pairs), return_counts=True)
    return keys[counts >= 2].astype(np.int64)
