"""The fold model's forward pass, compiled by Numba for this machine's vector unit.

It trusts its tables: `folding.fold_tables` checks every size and index first.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fenlei._util.arrays import Floats
from fenlei._util.simd import (
    choose,
    floats,
    largest,
    load,
    maximum,
    prefetch,
    spread,
    step,
    store,
    total,
)
from fenlei.spec import BASE, CODE_POINT_LIMIT, PAD, PARENT, SPACE, TRIE_DEPTH, WORD
from fenlei.text.cleaning import LOOK_AHEAD, Cleaner, clean_next

MAP_LANES = 128  # maps are padded to a multiple of this
LANES = 16  # and labels and n-gram columns, to this
TILE = 3  # texts that meet the head together: their sums fill AVX2's registers
CHUNK = 2048  # positions looked up together: their cache misses overlap
AHEAD = 24  # positions between a prefetch and its use
# The rows of the scratch space. Text i of a chunk lies between BOUNDS i and i + 1.
SYMBOLS, NODES, WORDS, LIVE, PLACES, BOUNDS = range(6)
NODE, LEAF = 3, 2**32 - 1  # a column of the slots, and the BASE of a node with no children

Unsigned = NDArray[np.uint32]  # as indices these spare Numba's test for a negative one


class Tables(NamedTuple):
    cleaner: Cleaner
    symbols: NDArray[np.uint16]  # (code points,)
    bases: Unsigned  # (symbols,): where each one's children lie among the slots
    slots: Unsigned  # (slots, 4): the row of the node in each, and then that NODE
    characters: NDArray[Any]  # (symbols, 3, maps): its share as previous, own and next character
    words: NDArray[Any]  # (words, maps)
    ngrams: NDArray[Any]  # (nodes, columns)
    units: Floats  # (columns,): what one step of each n-gram column is worth
    sparse_labels: NDArray[np.uint16]  # (nodes, entries): the labels that a node speaks most for
    sparse_weights: Floats  # (nodes, entries): what it adds to their logits
    repeats: Floats  # the weight of a node's first occurrence, its second and so on
    length_terms: tuple[float, float, float]
    affine: Floats  # (2, maps): the scale and bias that turn a sum of rows into an activation
    # (labels / LANES, rows, LANES). A row for each map; then one for each n-gram column,
    # unless those columns are the labels themselves; then the bias.
    head: Floats
    logits: int  # the labels, and "none of these" if the model has it
    multi_label: bool


@step
def _at_most(value: int, most: int) -> Any:
    return np.uintp(choose(np.intp(value) < most, value, most))


@step
def _find_nodes(tables: Tables, scratch: Unsigned, end: int) -> None:
    """The longest n-gram at each position, or PAD if there is only the character; and its word.

    Each step down has a pass of its own, free of branches, whose slots the pass before has
    prefetched. So the cache misses of a whole chunk overlap.
    """
    symbols, nodes, words = scratch[SYMBOLS], scratch[NODES], scratch[WORDS]
    live, places = scratch[LIVE], scratch[PLACES]  # the positions still walking, and their slots
    slots, last = tables.slots, len(tables.slots) - 1
    for at in range(end):
        places[at] = _at_most(tables.bases[symbols[at]] + symbols[at + 1], last)
        prefetch(slots, 4 * places[at])
    count = np.uintp(0)
    for at in range(end):
        slot = places[at]
        found = slots[slot, PARENT] == symbols[at]
        nodes[at], words[at] = (
            choose(found, slots[slot, NODE], PAD),
            choose(found, slots[slot, WORD], 0),
        )
        base = np.uint32(choose(found, slots[slot, BASE], LEAF))
        live[count], places[count] = at, base
        count += np.uintp(base != LEAF)
    for depth in range(2, TRIE_DEPTH):
        for index in range(count):
            places[index] = _at_most(places[index] + symbols[live[index] + np.uint32(depth)], last)
            prefetch(slots, 4 * places[index])
        walking, count = count, np.uintp(0)
        for index in range(walking):
            at, slot = live[index], places[index]
            found = slots[slot, PARENT] == nodes[at]
            nodes[at] = choose(found, slots[slot, NODE], nodes[at])
            words[at] = choose(found, slots[slot, WORD], words[at])
            base = np.uint32(choose(found, slots[slot, BASE], LEAF))
            live[count], places[count] = at, base
            count += np.uintp(base != LEAF)


@step
def _activations(tables: Tables, symbols: Unsigned, words: Unsigned, at: int, lane: int) -> Any:
    maps = tables.words.shape[1]
    at = np.uintp(at)  # type: ignore[assignment]
    return (
        load(tables.characters, symbols[at - np.uintp(1)] * 3 * maps + lane, MAP_LANES)
        + load(tables.characters, (symbols[at] * 3 + 1) * maps + lane, MAP_LANES)
        + load(tables.characters, (symbols[at + np.uintp(1)] * 3 + 2) * maps + lane, MAP_LANES)
        + load(tables.words, words[at] * maps + lane, MAP_LANES)
    )


@step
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


@step
def _fetch_maps(tables: Tables, symbols: Unsigned, words: Unsigned, at: int, lane: int) -> None:
    maps = tables.words.shape[1]
    word, symbol = words[np.uintp(at)], symbols[np.uintp(at)]
    for line in range(0, MAP_LANES, 64):
        prefetch(tables.words, word * maps + lane + line)
        for tap in range(3):
            prefetch(tables.characters, (symbol * 3 + tap) * maps + lane + line)


@step
def _weigh(
    tables: Tables, scratch: Unsigned, end: int, before: int, tallies: Unsigned, weights: Floats
) -> None:
    """Each position's character and n-gram, which count for less the more often they came before.

    A node's tally is where its last text began in the call, plus its count there. So one from an
    earlier text lies below this text's beginning, and needs no clearing.
    """
    symbols, nodes, last, beginning = scratch[SYMBOLS], scratch[NODES], len(tables.repeats) - 1, 0
    for at in range(end):
        symbol = symbols[at]
        node = np.uintp(choose(nodes[at] == PAD, symbol, nodes[at]))  # spares PAD's tally
        beginning = choose(symbol == PAD, before + at, beginning)
        characters = choose(tallies[symbol] > beginning, tallies[symbol], beginning)
        ngrams = choose(tallies[node] > beginning, tallies[node], beginning)
        tallies[symbol], tallies[node] = characters + 1, ngrams + 1
        weights[SYMBOLS, at] = tables.repeats[_at_most(characters - beginning, last)]
        weights[NODES, at] = tables.repeats[_at_most(ngrams - beginning, last)]


@step
def _sum_ngrams(
    tables: Tables,
    scratch: Unsigned,
    weights: Floats,
    start: int,
    end: int,
    sums: Floats,
    logits: Floats,
) -> None:
    """The dense part of their rows goes to `sums`, and the sparse part is added to `logits`."""
    symbols, nodes, table = scratch[SYMBOLS], scratch[NODES], tables.ngrams
    columns, entries = table.shape[1], tables.sparse_labels.shape[1]
    constant, linear, square = tables.length_terms
    factor = np.float32(1 / np.sqrt(constant + (end - start) * (linear + square * (end - start))))
    for lane in range(0, columns, LANES):
        prefetch(table, nodes[np.uintp(start + AHEAD - 1)] * columns + lane)
        characters = ngrams = spread(0, LANES)
        for at in range(np.uintp(start), np.uintp(end)):
            prefetch(table, nodes[at + np.uintp(AHEAD)] * columns + lane)
            row = floats(load(table, symbols[at] * columns + lane, LANES))
            characters = characters + row * spread(weights[SYMBOLS, at], LANES)
            row = floats(load(table, nodes[at] * columns + lane, LANES))
            ngrams = ngrams + row * spread(weights[NODES, at], LANES)
        units = load(tables.units, lane, LANES) * spread(factor, LANES)
        store(sums, lane, (characters + ngrams) * units)
    for at in range(start, end if entries else start):
        prefetch(tables.sparse_labels, nodes[at + AHEAD] * entries)
        prefetch(tables.sparse_weights, nodes[at + AHEAD] * entries)
        for node, weight in (
            (symbols[at], weights[SYMBOLS, at]),
            (nodes[at], weights[NODES, at]),
        ):
            for entry in range(entries if weight else 0):
                added = factor * weight * tables.sparse_weights[node, entry]
                logits[tables.sparse_labels[node, entry]] += added


@step
def _add_head(head: Floats, features: Floats, logits: Floats) -> None:
    """For TILE texts at once, so that each weight is fetched once for all of them. Odd and even
    rows are summed apart, so that no addition waits for the one before."""
    rows, width = head.shape[1] - 1, logits.shape[1]
    for block in range(len(head)):
        first, lane = block * (rows + 1) * LANES, block * LANES
        a, b = load(logits, lane, LANES), load(logits, lane + width, LANES)
        c = load(logits, lane + 2 * width, LANES)
        d = e = f = load(head, first + rows * LANES, LANES)  # the bias
        for pair in range(rows // 2):
            even = load(head, first + 2 * pair * LANES, LANES)
            odd = load(head, first + (2 * pair + 1) * LANES, LANES)
            a = a + spread(features[0, 2 * pair], LANES) * even
            b = b + spread(features[1, 2 * pair], LANES) * even
            c = c + spread(features[2, 2 * pair], LANES) * even
            d = d + spread(features[0, 2 * pair + 1], LANES) * odd
            e = e + spread(features[1, 2 * pair + 1], LANES) * odd
            f = f + spread(features[2, 2 * pair + 1], LANES) * odd
        store(logits, lane, a + d)
        store(logits, lane + width, b + e)
        store(logits, lane + 2 * width, c + f)


@step
def _exp(x: Any) -> Any:
    """Of values up to zero, to 1e-5, as the 32nd power of a series: libm's would not vectorise."""
    x = maximum(x, spread(-40, LANES)) * spread(1 / 32, LANES)
    series = spread(1, LANES)
    for term in range(9, 0, -1):
        series = spread(1, LANES) + series * (x * spread(1 / term, LANES))
    for _ in range(5):
        series = series * series
    return series


@step
def _sigmoid(logits: Floats, labels: int) -> None:
    zero = spread(0, LANES)
    for lane in range(0, labels, LANES):
        logit = load(logits, lane, LANES)
        positive = maximum(logit, zero)
        yes, no = _exp(logit - positive), _exp(zero - positive)
        store(logits, lane, yes / (yes + no))


@step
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


@step
def _symbol(tables: Tables, code_point: int) -> Any:
    return tables.symbols[np.uintp(min(code_point, CODE_POINT_LIMIT - 1))]


@step
def _trim(tables: Tables, text: Unsigned, length: int) -> int:
    """Drop the white space at both ends. Returns the new length."""
    while length and _symbol(tables, text[np.uintp(length - 1)]) <= SPACE:
        length -= 1
    first = 0
    while first < length and _symbol(tables, text[np.uintp(first)]) <= SPACE:
        first += 1
    for at in range(length - first if first else 0):
        text[at] = text[first + at]
    return length - first


@step
def _score_tile(
    tables: Tables,
    scratch: Unsigned,
    weights: Floats,
    first: int,
    features: Floats,
    logits: Floats,
    scores: Floats,
) -> None:
    """Fill `scores` for up to TILE texts of the chunk, from its text `first` on."""
    bounds = scratch[BOUNDS, first:]
    maps = tables.words.shape[1]
    low_rank = features.shape[1] > maps
    for lane in range(0, logits.size, LANES):
        store(logits, lane, spread(0, LANES))
    for text in range(len(scores)):
        start, end = int(bounds[text]) + 1, int(bounds[text + 1])
        if start < end:
            _pool(tables, scratch[SYMBOLS], scratch[WORDS], start, end, features[text])
            sums = features[text, maps:] if low_rank else logits[text]
            _sum_ngrams(tables, scratch, weights, start, end, sums, logits[text])
    _add_head(tables.head, features, logits)
    for text in range(len(scores)):
        if tables.multi_label:
            _sigmoid(logits[text], tables.logits)
        else:
            _softmax(logits[text], tables.logits)
    for text in range(len(scores)):
        non_blank = np.float32(bounds[text] + 1 < bounds[text + 1])
        for label in range(scores.shape[1]):
            scores[text, label] = logits[text, label] * non_blank


@partial(step, allocates=True)
def _score_chunks(joined: bytes, tables: Tables, scores: Floats) -> bool:
    code_points = np.frombuffer(joined, np.uint32)
    # Room for one text as long as them all, of which only a chunk is usually touched.
    room = len(code_points) + len(scores) + AHEAD + LOOK_AHEAD
    scratch, weights = np.empty((6, room), np.uint32), np.empty((2, room), np.float32)
    tallies = np.empty(len(tables.ngrams), np.uint32)
    is_small = 8 * room < len(tallies)  # then it is quicker to clear only those that are used
    if not is_small:
        tallies[:] = 0
    symbols, bounds = scratch[SYMBOLS], scratch[BOUNDS]
    features = np.zeros((TILE, tables.head.shape[1] - 1), np.float32)
    logits = np.empty((TILE, len(tables.head) * LANES), np.float32)

    row = read = before = 0
    while row < len(scores):
        # Lay out a chunk of texts as symbols, with one PAD before each and more after the last.
        first = row
        bounds[0] = end = 0
        while row < len(scores) and end < CHUNK:
            symbols[end], text = 0, symbols[end + 1 :]
            read, length = clean_next(tables.cleaner, code_points, read, text)
            read, row, end = read + 1, row + 1, end + 1 + _trim(tables, text, length)
            bounds[row - first] = end
        for at in range(end):  # until now they were code points
            symbols[at] = _symbol(tables, symbols[at])
        for at in range(end, end + AHEAD):
            symbols[at] = scratch[NODES, at] = scratch[WORDS, at] = PAD
        _find_nodes(tables, scratch, end)
        for at in range(AHEAD):  # nothing before these fetches their rows
            prefetch(tables.ngrams, scratch[NODES, at] * tables.ngrams.shape[1])
            _fetch_maps(tables, symbols, scratch[WORDS], at, 0)
        for at in range(end if is_small else 0):
            tallies[symbols[at]] = tallies[scratch[NODES, at]] = 0
        _weigh(tables, scratch, end, before, tallies, weights)
        before += end
        for start in range(first, row, TILE):
            tile = scores[start : min(start + TILE, row)]
            _score_tile(tables, scratch, weights, start - first, features, logits, tile)
    return read >= len(code_points) + min(len(scores), 1)


def score_texts(joined: bytes, tables: Tables, scores: Floats) -> bool:
    """Fill `scores`, as (texts, labels), for UTF-32 texts with a NUL between each two.

    Returns false, and scores that mean nothing, if there are more NULs than that.
    """
    return _score_chunks(joined, tables, scores)
