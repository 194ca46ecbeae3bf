"""The fold model's forward pass, compiled by Numba for this machine's vector unit.

It trusts its tables: `folding.fold_tables` checks every size and index first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from fenlei._util.arrays import Floats
from fenlei.backends.native.simd import (
    floats,
    largest,
    load,
    maximum,
    prefetch,
    spread,
    store,
    total,
)
from fenlei.spec import BASE, CODE_POINT_LIMIT, PAD, PARENT, SPACE, TRIE_DEPTH, WORD, length_factor

MAP_LANES = 128  # maps are padded to a multiple of this
HEAD_LANES = 32  # labels, to this
LANES = 16  # and n-gram columns, to this
TILE = 3  # texts that meet the head together: their sums fill AVX2's registers
CHUNK = 2048  # positions looked up together: their cache misses overlap
AHEAD = 24  # positions between a prefetch and its use
SYMBOLS, NODES, WORDS, STEPS, BOUNDS = range(5)  # the rows of the scratch space

Function = TypeVar("Function", bound=Callable[..., Any])
Unsigned = NDArray[np.uint32]  # as indices these spare Numba's test for a negative one


def _step(function: Function, *, allocates: bool = False) -> Function:
    """A part of the kernel, which Python cannot call. Only arrays that it makes are counted."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options |= {"error_model": "numpy", "fastmath": True, "_nrt": allocates}
    return cast(Function, numba.njit(function, **options))


_length_factor = _step(length_factor)


class Tables(NamedTuple):
    symbols: NDArray[np.uint16]  # (code points,)
    trie: Unsigned  # (nodes, 3)
    slots: Unsigned
    characters: NDArray[Any]  # (symbols, 3, maps): its share as previous, own and next character
    words: NDArray[Any]  # (words, maps)
    ngrams: NDArray[Any]  # (nodes, columns)
    units: Floats  # (columns,): what one step of each n-gram column is worth
    affine: Floats  # (2, maps): the scale and bias that turn a sum of rows into an activation
    # (labels / HEAD_LANES, rows, HEAD_LANES). A row for each map; then one for each n-gram column,
    # unless those columns are the labels themselves; then the bias.
    head: Floats


@_step
def _find_nodes(tables: Tables, scratch: Unsigned, end: int) -> None:
    """The deepest trie node at each position, and its word.

    Each look-up that a step needs has a pass of its own, free of branches, and is prefetched by
    the pass before. So the cache misses of a whole chunk overlap.
    """
    symbols, nodes, steps = scratch[SYMBOLS], scratch[NODES], scratch[STEPS]
    live = words = scratch[WORDS]  # the positions still walking, until the words are known
    for position in range(end):
        nodes[position] = symbols[position]
        live[position] = position
    trie, slots = tables.trie, tables.slots
    count, last = end, np.uint32(len(slots) - 1)
    for depth in range(1, TRIE_DEPTH):
        for index in range(count):
            at = live[index]
            place = np.uint32(trie[nodes[at], BASE] + symbols[np.uint32(at + depth)])
            steps[index] = min(place, last)
            prefetch(slots, steps[index])
        for index in range(count):
            steps[index] = slots[steps[index]]
            prefetch(trie, 3 * steps[index] + PARENT)
        kept = np.uint32(0)
        for index in range(count):
            at, child = live[index], steps[index]
            node = nodes[at]
            found = np.uint32(trie[child, PARENT] == node)
            nodes[at] = node + found * (child - node)
            live[kept] = at
            kept = np.uint32(kept + found)
        count = int(kept)
    for at in range(end):
        words[at] = trie[nodes[at], WORD]


@_step
def _activations(tables: Tables, symbols: Unsigned, words: Unsigned, at: int, lane: int) -> Any:
    maps = tables.words.shape[1]
    at = np.uintp(at)  # type: ignore[assignment]
    return (
        load(tables.characters, symbols[at - np.uintp(1)] * 3 * maps + lane, MAP_LANES)
        + load(tables.characters, (symbols[at] * 3 + 1) * maps + lane, MAP_LANES)
        + load(tables.characters, (symbols[at + np.uintp(1)] * 3 + 2) * maps + lane, MAP_LANES)
        + load(tables.words, words[at] * maps + lane, MAP_LANES)
    )


@_step
def _pool(
    tables: Tables, symbols: Unsigned, words: Unsigned, start: int, end: int, features: Floats
) -> None:
    maps = tables.words.shape[1]
    for lane in range(0, maps, MAP_LANES):
        _fetch_maps(tables, symbols, words, start + AHEAD - 1, lane)
        _fetch_maps(tables, symbols, words, start + AHEAD, lane)
        best = _activations(tables, symbols, words, start, lane)
        for at in range(start + 1, end):
            _fetch_maps(tables, symbols, words, at + AHEAD, lane)
            best = maximum(best, _activations(tables, symbols, words, at, lane))
        scale, bias = (
            load(tables.affine, lane, MAP_LANES),
            load(tables.affine, maps + lane, MAP_LANES),
        )
        store(features, lane, maximum(floats(best) * scale + bias, spread(0, MAP_LANES)))


@_step
def _fetch_maps(tables: Tables, symbols: Unsigned, words: Unsigned, at: int, lane: int) -> None:
    maps = tables.words.shape[1]
    word, symbol = words[np.uintp(at)], symbols[np.uintp(at)]
    for line in range(0, MAP_LANES, 64):
        prefetch(tables.words, word * maps + lane + line)
        for tap in range(3):
            prefetch(tables.characters, (symbol * 3 + tap) * maps + lane + line)


@_step
def _sum_ngrams(tables: Tables, nodes: Unsigned, start: int, end: int, sums: Floats) -> None:
    columns = tables.ngrams.shape[1]
    factor = spread(_length_factor(end - start), LANES)
    for lane in range(0, columns, LANES):
        prefetch(tables.ngrams, nodes[np.uintp(start + AHEAD - 1)] * columns + lane)
        rows = spread(0, LANES)
        for at in range(start, end):
            prefetch(tables.ngrams, nodes[np.uintp(at + AHEAD)] * columns + lane)
            rows = rows + floats(load(tables.ngrams, nodes[np.uintp(at)] * columns + lane, LANES))
        store(sums, lane, rows * factor * load(tables.units, lane, LANES))


@_step
def _add_head(head: Floats, features: Floats, logits: Floats) -> None:
    """For TILE texts at once, so that each weight is fetched once for all of them."""
    rows, width = head.shape[1] - 1, logits.shape[1]
    for block in range(len(head)):
        first, lane = block * (rows + 1) * HEAD_LANES, block * HEAD_LANES
        bias = load(head, first + rows * HEAD_LANES, HEAD_LANES)
        a = load(logits, lane, HEAD_LANES) + bias
        b = load(logits, lane + width, HEAD_LANES) + bias
        c = load(logits, lane + 2 * width, HEAD_LANES) + bias
        for row in range(rows):
            weights = load(head, first + row * HEAD_LANES, HEAD_LANES)
            a = a + spread(features[0, row], HEAD_LANES) * weights
            b = b + spread(features[1, row], HEAD_LANES) * weights
            c = c + spread(features[2, row], HEAD_LANES) * weights
        store(logits, lane, a)
        store(logits, lane + width, b)
        store(logits, lane + 2 * width, c)


@_step
def _exp(x: Any) -> Any:
    """Of values up to zero, to 1e-5, as the 32nd power of a series: libm's would not vectorise."""
    x = maximum(x, spread(-40, LANES)) * spread(1 / 32, LANES)
    series = spread(1, LANES)
    for term in range(9, 0, -1):
        series = spread(1, LANES) + series * (x * spread(1 / term, LANES))
    for _ in range(5):
        series = series * series
    return series


@_step
def _sigmoid(logits: Floats, labels: int) -> None:
    zero = spread(0, LANES)
    for lane in range(0, labels, LANES):
        logit = load(logits, lane, LANES)
        positive = maximum(logit, zero)
        yes, no = _exp(logit - positive), _exp(zero - positive)
        store(logits, lane, yes / (yes + no))


@_step
def _softmax(logits: Floats, labels: int) -> None:
    """Lanes past the last label hold a logit too low to count."""
    tops = load(logits, 0, LANES)
    for lane in range(LANES, labels, LANES):
        tops = maximum(tops, load(logits, lane, LANES))
    top, totals = spread(largest(tops), LANES), spread(0, LANES)
    for lane in range(0, labels, LANES):
        powers = _exp(load(logits, lane, LANES) - top)
        totals = totals + powers
        store(logits, lane, powers)
    share = spread(np.float32(1) / total(totals), LANES)
    for lane in range(0, labels, LANES):
        store(logits, lane, load(logits, lane, LANES) * share)


@_step
def _read_text(
    tables: Tables, code_points: Unsigned, read: int, symbols: Unsigned, start: int
) -> Any:
    """Write the symbols of the text at `read`. Returns where it ends in each of the two arrays."""
    end = trimmed = start
    while read < len(code_points) and code_points[np.uintp(read)]:
        symbol = tables.symbols[np.uintp(min(code_points[np.uintp(read)], CODE_POINT_LIMIT - 1))]
        symbols[np.uintp(end)] = symbol
        # An invisible character is written over, and so is a leading space.
        end += symbol > (PAD if end > start else SPACE)
        trimmed = end if symbol > SPACE else trimmed
        read += 1
    return read, trimmed


@_step
def _score_tile(
    tables: Tables,
    scratch: Unsigned,
    bounds: Unsigned,
    multi_label: bool,
    features: Floats,
    logits: Floats,
    scores: Floats,
) -> None:
    """Fill `scores` for up to TILE texts. Text i lies between bounds[i] and bounds[i + 1]."""
    maps, labels = tables.words.shape[1], scores.shape[1]
    low_rank = features.shape[1] > maps
    for lane in range(0, logits.size, HEAD_LANES):
        store(logits, lane, spread(0, HEAD_LANES))
    for text in range(len(scores)):
        start, end = int(bounds[text]) + 1, int(bounds[text + 1])
        if start < end:
            _pool(tables, scratch[SYMBOLS], scratch[WORDS], start, end, features[text])
            sums = features[text, maps:] if low_rank else logits[text]
            _sum_ngrams(tables, scratch[NODES], start, end, sums)
    _add_head(tables.head, features, logits)
    for text in range(len(scores)):
        if multi_label:
            _sigmoid(logits[text], labels)
        else:
            _softmax(logits[text], labels)
    for text in range(len(scores)):
        inked = np.float32(bounds[text] + 1 < bounds[text + 1])
        for label in range(labels):
            scores[text, label] = logits[text, label] * inked


@partial(_step, allocates=True)
def _score_chunks(joined: bytes, tables: Tables, multi_label: bool, scores: Floats) -> bool:
    code_points = np.frombuffer(joined, np.uint32)
    # Room for one text as long as them all, of which only a chunk is usually touched.
    scratch = np.empty((5, len(code_points) + len(scores) + AHEAD), np.uint32)
    symbols, bounds = scratch[SYMBOLS], scratch[BOUNDS]
    features = np.zeros((TILE, tables.head.shape[1] - 1), np.float32)
    logits = np.empty((TILE, len(tables.head) * HEAD_LANES), np.float32)

    row = read = 0
    while row < len(scores):
        # Lay out a chunk of texts as symbols, with one PAD before each and more after the last.
        first = row
        bounds[0] = end = 0
        while row < len(scores) and end < CHUNK:
            symbols[end] = PAD
            read, end = _read_text(tables, code_points, read, symbols, end + 1)
            read, row = read + 1, row + 1
            bounds[row - first] = end
        for at in range(end, end + AHEAD):
            symbols[at] = scratch[NODES, at] = scratch[WORDS, at] = PAD
        _find_nodes(tables, scratch, end)
        for at in range(AHEAD):  # nothing before these fetches their rows
            prefetch(tables.ngrams, scratch[NODES, at] * tables.ngrams.shape[1])
            _fetch_maps(tables, symbols, scratch[WORDS], at, 0)
        for text in range(first, row, TILE):
            tile = scores[text : min(text + TILE, row)]
            _score_tile(
                tables, scratch, bounds[text - first :], multi_label, features, logits, tile
            )
    return read >= len(code_points) + min(len(scores), 1)


def score_texts(joined: bytes, tables: Tables, multi_label: bool, scores: Floats) -> bool:
    """Fill `scores`, as (texts, labels), for UTF-32 texts with a NUL between each two.

    Returns false, and scores that mean nothing, if there are more NULs than that.
    """
    return _score_chunks(joined, tables, multi_label, scores)
