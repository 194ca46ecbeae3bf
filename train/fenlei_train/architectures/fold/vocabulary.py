"""Choose the characters, words and n-grams that a fold model knows, within its size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from fenlei import spec, text
from fenlei._util.arrays import Floats
from fenlei.text import Indices
from fenlei_train import lexicon
from fenlei_train.architectures.alphabet import FIRST_CHARACTER, Alphabet, characters_by_frequency
from fenlei_train.architectures.fold import trie
from fenlei_train.architectures.fold.network import counted_nodes
from fenlei_train.architectures.fold.plan import Plan
from fenlei_train.architectures.fold.trie import Trie
from fenlei_train.rows.examples import Examples

# A node that occurs n times counts about 1 + log(n) times. The constant under the root keeps a
# very short text from getting a high score.
COUNTING = spec.Counting(
    repeats=((1, 1), (2, 0.69), (3, 0.35), (5, 0.17), (9, 0.087), (17, 0.043), (33, 0.01)),
    length_terms=(5.0, 1.0, 0.0),
    characters_apart=True,
)

_BUDGET = 1 << 18  # positions walked at a time
_REPEAT_POWER = 0.75  # a node's importance grows more slowly than the rows that hold it
_FILLER_SHARE = 0.05  # of the room, at most, for the n-grams that let filler be ignored
_SLOT_BYTES = 4  # the least that a node takes of the trie's slots
_IMAGINED_ROWS = 2  # that smooth a node's mix of labels


@dataclass(frozen=True)
class Vocabulary:
    alphabet: Alphabet
    trie: Trie
    entry_of_node: Indices  # a row of the lexicon's vectors, or -1
    entry_of_word: Indices  # word 0 is "no word", with -1

    @cached_property
    def lineage(self) -> sparse.csr_array:
        """(nodes, nodes): ones for a node itself, and for its prefixes of two symbols or more."""
        ancestry = self.trie.ancestry()
        counted = ancestry >= self.alphabet.size.symbols
        counted[spec.PAD + 1 :, 0] = True
        ends = np.concatenate([[0], counted.sum(axis=1).cumsum()])
        ones = np.ones(ends[-1], np.float32)
        return sparse.csr_array((ones, ancestry[counted], ends), (len(ancestry),) * 2)

    def count(self, encoded: text.Encoded, padding: float = 0) -> sparse.csr_array:
        """(texts, nodes), as the network counts them, for texts `padding` characters longer."""
        owners, terms = [np.empty(0, np.intp)], [np.empty(0, np.int32)]
        tables = torch.from_numpy(self.trie.nodes), torch.from_numpy(self.trie.slots)
        for rows, batch in encoded.batches(_BUDGET, max_rows=_BUDGET):
            found = counted_nodes(*tables, self.alphabet(torch.from_numpy(batch)))[1].numpy()
            owners.append(rows.repeat(np.count_nonzero(found, axis=1)))
            terms.append(found[found > spec.PAD])
        cells = np.concatenate(owners).astype(np.int32), np.concatenate(terms)
        shape = len(encoded), len(self.trie.nodes)
        counts = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)

        weights = np.array(COUNTING.weights(), np.float32)
        listed = np.minimum(counts.data, len(weights)).astype(np.intp)
        damped = weights.cumsum()[listed - 1] + (counts.data - listed) * weights[-1]
        factors = COUNTING.length_factor(encoded.lengths + padding)
        counts.data = (damped * factors.repeat(np.diff(counts.indptr))).astype(np.float32)
        return counts @ self.lineage


def choose(examples: Examples, plan: Plan, filler: list[str]) -> Vocabulary:
    known, phrases = lexicon.load(), text.encode(filler)
    also = characters_by_frequency(phrases) + known.characters
    alphabet = Alphabet.of(characters_by_frequency(examples.encoded, also=also)[: plan.characters])
    symbol_count = alphabet.size.symbols
    entries = alphabet(torch.from_numpy(known.spellings)).numpy()
    entry_keys = np.where((entries == spec.UNKNOWN).any(1), -1, trie.keys_of(entries))
    all_words = entry_keys[entry_keys >= 1 << trie.BITS]
    repeated = [_repeated_ngrams(alphabet, texts) for texts in (examples.encoded, phrases)]
    everything = trie.build(np.concatenate([all_words, *repeated]), symbol_count, all_words[:0])

    counts = Vocabulary(alphabet, everything, entry_keys[:0], entry_keys[:0]).count(
        examples.encoded
    )
    rows, divergence = occurrence(counts, examples)
    importance = rows**_REPEAT_POWER * divergence
    room = plan.room(alphabet)
    for_filler = repeated[1][: int(room * _FILLER_SHARE / plan.node_bytes)]
    importance[trie.positions(for_filler, everything.keys)] = np.inf
    ngrams = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]
    # Words that the rows never show keep the lexicon's order, which is by frequency.
    word_nodes = trie.positions(all_words, everything.keys)
    word_nodes = word_nodes[np.argsort(-importance[word_nodes], kind="stable")]

    # In the order in which they get room: the most telling words, the n-grams, the other words.
    lead = min(
        int(np.count_nonzero(rows[word_nodes])), int(room * plan.word_share / plan.word_bytes)
    )
    candidates = np.concatenate([word_nodes[:lead], ngrams, word_nodes[lead:]])
    is_word = np.ones(len(candidates), np.bool_)
    is_word[lead : lead + len(ngrams)] = False
    needed, firsts = np.unique(everything.ancestry()[candidates], return_index=True)
    bringers = firsts[needed >= symbol_count] // spec.TRIE_DEPTH
    new_nodes = np.bincount(bringers, minlength=len(candidates))
    costs = np.cumsum(is_word * plan.word_bytes + new_nodes * (plan.node_bytes + _SLOT_BYTES))

    allowance = room
    while True:  # how many slots the nodes need is known only once they are placed
        taken = np.searchsorted(costs, allowance)
        chosen = candidates[:taken]
        # Words have vectors only for the convolution. Without one they are plain nodes.
        words = everything.keys[chosen[is_word[:taken] & bool(plan.maps)]]
        by_frequency = everything.keys[chosen[np.argsort(-rows[chosen], kind="stable")]]
        built = trie.build(by_frequency, symbol_count, words)
        size = len(words) * plan.word_bytes + (len(built.keys) - symbol_count) * plan.node_bytes
        excess = size + built.slots.nbytes - room
        if excess <= 0 or not taken:
            break
        allowance = min(allowance, costs[-1]) - max(excess, room // 100)  # few tries are needed
    entry_of_word = np.concatenate([[-1], trie.positions(words, entry_keys)])
    return Vocabulary(alphabet, built, trie.positions(built.keys, entry_keys), entry_of_word)


def presence(counts: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(
        (np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape
    )


def occurrence(counts: sparse.csr_array, examples: Examples) -> tuple[Floats, Floats]:
    """For each node: the rows that hold it, and how far their labels stray from the overall
    mix (a Kullback-Leibler divergence)."""
    present = presence(counts)
    weighted = examples.targets.multiply(examples.row_weights()[:, None]).tocsr()
    joint = sparse.coo_array(present.T @ weighted)  # (nodes, labels)
    prior = np.asarray(weighted.sum(axis=0)) / weighted.sum()
    totals = np.bincount(joint.row, joint.data, counts.shape[1]) + _IMAGINED_ROWS
    shares = (joint.data + _IMAGINED_ROWS * prior[joint.col]) / totals[joint.row]
    met = np.bincount(joint.row, shares * np.log(shares / prior[joint.col]), len(totals))
    imagined = _IMAGINED_ROWS / totals
    unmet = (1 - np.bincount(joint.row, prior[joint.col], len(totals))) * imagined
    divergence = np.maximum(met + unmet * np.log(imagined), 0)
    return np.asarray(present.sum(axis=0), np.float32), divergence.astype(np.float32)


def _repeated_ngrams(alphabet: Alphabet, encoded: text.Encoded) -> trie.Keys:
    """The commonest first: pairs of characters, and longer stretches of Latin letters, of which a
    pair says little."""
    is_letter = np.zeros(alphabet.size.symbols, np.bool_)
    is_letter[alphabet(torch.arange(ord("a"), ord("z") + 1)).numpy()] = True
    is_letter[spec.UNKNOWN] = False
    found = [np.empty(0, np.int64)]
    for _, batch in encoded.batches(_BUDGET, max_rows=_BUDGET):
        keys = symbols = alphabet(torch.from_numpy(batch)).numpy().astype(np.int64)
        known, letters = (symbols >= FIRST_CHARACTER) | (symbols == spec.SPACE), is_letter[symbols]
        for extra in range(1, spec.TRIE_DEPTH):
            keys = keys[:, :-1] << trie.BITS | symbols[:, extra:]
            letters = letters[:, :-1] & letters[:, 1:]
            found.append(keys[known[:, :-1] & known[:, 1:] if extra == 1 else letters])
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    return keys[np.argsort(-counts, kind="stable")][: np.count_nonzero(counts >= 2)]
