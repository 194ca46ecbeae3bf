"""Words and n-grams as a double-array trie. It is exact, and a step needs only an add and a
look-up, which every runtime has. `fenlei.spec` describes the columns."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fenlei._util.arrays import Bools, Ints
from fenlei._util.compiling import compile_for
from fenlei.spec import BASE, PARENT, TRIE_DEPTH, WORD
from fenlei.text import Indices
from fenlei_train.architectures.alphabet import look_up

# A key is up to four symbols of 16 bits, the last one lowest. So a key under 2**16 is a symbol,
# `key >> 16` is its parent's, and sorted keys are in order of length, with siblings together.
Keys = NDArray[np.int64]
BITS = 16


class Trie(NamedTuple):
    keys: Keys  # of each node
    nodes: Ints  # (nodes, 3)
    slots: Ints  # (slots, 1)

    def ancestry(self) -> Ints:
        """(nodes, TRIE_DEPTH): each node, its parent and so on, and then zeros."""
        lines = [np.arange(len(self.nodes), dtype=np.int32)]
        for _ in range(1, TRIE_DEPTH):
            lines.append(self.nodes[lines[-1], PARENT].clip(0))
        return np.stack(lines, axis=1)


def keys_of(symbols: Ints) -> Keys:
    """From (entries, length) symbols, padded with zeros."""
    keys = np.zeros(len(symbols), np.int64)
    for column in symbols.T:
        keys = np.where(column > 0, keys << BITS | column, keys)
    return keys


def positions(keys: Keys, among: Keys) -> Indices:
    """Where each key stands in `among`, or -1."""
    order = np.argsort(among)
    nearest = order[np.searchsorted(among[order], keys).clip(max=len(among) - 1)]
    return np.where(among[nearest] == keys, nearest, -1)


def build(entries: Keys, symbol_count: int, words: Keys) -> Trie:
    """Nodes are numbered in the order of `entries`, so common ones first share cache lines.

    `words[i]`, which must be among the entries, becomes word i + 1.
    """
    prefixes = entries[:, None] >> BITS * np.arange(TRIE_DEPTH)
    listed = np.concatenate([np.arange(symbol_count), prefixes.ravel()])
    ordered, firsts = np.unique(listed, return_index=True)
    keys = listed[np.sort(firsts)]

    children = ordered[symbol_count:]
    parents, starts, sizes = np.unique(children >> BITS, return_index=True, return_counts=True)
    last_symbols = children & (1 << BITS) - 1
    # At worst, each family lies wholly past the one before. Untouched zeros take no memory.
    taken = np.zeros(int((last_symbols[starts + sizes - 1] + 1).sum()) + symbol_count, np.bool_)
    bases = np.zeros(len(sizes), np.int64)
    arguments = last_symbols, starts, sizes, np.argsort(-sizes, kind="stable"), taken, bases
    compile_for(_place, *arguments)(*arguments)
    places = bases.repeat(sizes) + last_symbols
    slots = np.zeros((places.max(initial=0) + 2, 1), np.int32)  # a step past the end finds a 0
    slots[places, 0] = positions(children, keys)

    nodes = np.zeros((len(keys), 3), np.int32)
    nodes[:, PARENT] = np.where(keys >> BITS, positions(keys >> BITS, keys), -1)
    nodes[positions(parents, keys), BASE] = bases
    nodes[positions(words, keys), WORD] = 1 + np.arange(len(words))
    for _ in range(TRIE_DEPTH - 2):  # a node that is no word inherits its parent's
        inherited = nodes[nodes[:, PARENT].clip(0), WORD]
        nodes[:, WORD] = np.where(nodes[:, WORD], nodes[:, WORD], inherited)
    return Trie(keys, nodes, slots)


def _place(
    symbols: Keys, starts: Keys, sizes: Keys, order: Keys, taken: Bools, bases: Keys
) -> None:
    """A base for each family of siblings: first fit, largest family first."""
    cursor, restart_size = 0, len(taken)
    for family in order:
        start, size = starts[family], sizes[family]
        # Where a family of about this size did not fit, this one is unlikely to.
        if size < 0.8 * restart_size:
            cursor, restart_size = 0, size
        base, fitting = max(cursor - symbols[start], 0), 0
        while fitting < size:
            if taken[base + symbols[start + fitting]]:
                base, fitting = base + 1, 0
            else:
                fitting += 1
        for sibling in range(start, start + size):
            taken[base + symbols[sibling]] = True
        bases[family], cursor = base, base + symbols[start]


def walk(nodes: Tensor, slots: Tensor, symbols: Tensor) -> Tensor:
    """The deepest node that starts at each position of (batch, length) symbols."""
    current, row = symbols, look_up(nodes, symbols)
    deepest, following = current, symbols
    for _ in range(1, TRIE_DEPTH):
        following = functional.pad(following, (0, 1))[:, 1:]
        place = (row[..., BASE] + following).clamp(max=len(slots) - 1)
        children = look_up(slots, place).squeeze(-1)
        row = look_up(nodes, children)
        found = row[..., PARENT] == current
        deepest = torch.where(found, children, deepest)
        current = torch.where(found, children, -2)  # no node has this parent: the walk has ended
    return deepest
