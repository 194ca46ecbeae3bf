"""The fold model's forward pass, compiled by Numba for this machine's vector unit.

It trusts its tables: `folding.fold_tables` checks every size and index first.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fenlei._util.arrays import Floats
from fenlei._util.simd import floats, largest, load, maximum, prefetch, spread, step, store, total
from fenlei.spec import BASE, CODE_POINT_LIMIT, PAD, PARENT, SPACE, TRIE_DEPTH, WORD
from fenlei.text.cleaning import LOOK_AHEAD, Cleaner, clean_next

MAP_LANES = 128  # maps are padded to a multiple of this
HEAD_LANES = 32  # labels, to this
LANES = 16  # and n-gram columns, to this
TILE = 3  # texts that meet the head together: their sums fill AVX2's registers
CHUNK = 2048  # positions looked up together: their cache misses overlap
AHEAD = 24  # positions between a prefetch and its use
# The rows of the scratch space. Text i of a chunk lies between BOUNDS i and i + 1, and its terms
# between TERM_BOUNDS i and i + 1.
SYMBOLS, NODES, WORDS, STEPS, BOUNDS, TERM_BOUNDS = range(6)
# A slot of the table of repeats holds, from the top: the text's number, a node, and a count.
NODE_BITS, COUNT_BITS = 24, 8
FEWEST_SLOTS = 1024  # so that a headline's nodes seldom collide

Unsigned = NDArray[np.uint32]  # as indices these spare Numba's test for a negative one


class Tables(NamedTuple):
    cleaner: Cleaner
    symbols: NDArray[np.uint16]  # (code points,)
    trie: Unsigned  # (nodes, 3)
    slots: Unsigned
    characters: NDArray[Any]  # (symbols, 3, maps): its share as previous, own and next character
    words: NDArray[Any]  # (words, maps)
    ngrams: NDArray[Any]  # (nodes, columns)
    units: Floats  # (columns,): what one step of each n-gram column is worth
    sparse_labels: NDArray[np.uint16]  # (nodes, entries): the labels that a node speaks most for
    sparse_weights: Floats  # (nodes, entries): what it adds to their logits
    repeats: Floats  # the weight of a node's first occurrence, its second and so on
    length_terms: tuple[float, float, float]
    affine: Floats  # (2, maps): the scale and bias that turn a sum of rows into an activation
    # (labels / HEAD_LANES, rows, HEAD_LANES). A row for each map; then one for each n-gram column,
    # unless those columns are the labels themselves; then the bias.
    head: Floats
    logits: int  # the labels, and "none of these" if the model has it
    multi_label: bool
    characters_apart: bool


class Terms(NamedTuple):
    """The n-gram rows to add up for a chunk of texts."""

    nodes: Unsigned
    weights: Floats


@step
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
def _weight_of_next(
    tables: Tables, seen: NDArray[np.int64], mask: int, text: int, node: int
) -> Any:
    """Count one more occurrence of `node`. A slot of an earlier text is free."""
    key = (text << NODE_BITS | node) << COUNT_BITS
    slot, least = node * 0x9E3779B1 >> 16 & mask, text << NODE_BITS + COUNT_BITS
    held = seen[np.uintp(slot)]
    while (held >= least) & ((held ^ key) >> COUNT_BITS != 0):
        slot = slot + 1 & mask
        held = seen[np.uintp(slot)]
    earlier = max(held - key, 0)
    seen[np.uintp(slot)] = key + min(earlier + 1, len(tables.repeats) - 1)
    return tables.repeats[np.uintp(earlier)]


@step
def _slot_count(tables: Tables, length: int) -> int:
    """A power of two, of which a text fills a quarter at most."""
    count = FEWEST_SLOTS
    while count < 8 * min(length, len(tables.trie)):
        count *= 2
    return count


@step
def _list_terms(
    tables: Tables, scratch: Unsigned, texts: int, before: int, seen: Any, terms: Terms
) -> None:
    """For a chunk's texts, which follow `before` others. Repeats count for less and less."""
    symbols, nodes, bounds = scratch[SYMBOLS], scratch[NODES], scratch[BOUNDS]
    constant, linear, square = tables.length_terms
    apart, columns = tables.characters_apart, tables.ngrams.shape[1]
    count = scratch[TERM_BOUNDS, 0] = 0
    for text in range(texts):
        start, end, number = int(bounds[text]) + 1, int(bounds[text + 1]), before + text + 1
        length = max(end - start, 1)
        factor = np.float32(1 / np.sqrt(constant + length * (linear + square * length)))
        mask = _slot_count(tables, length) - 1
        for at in range(start, end):
            symbol, node = int(symbols[np.uintp(at)]), int(nodes[np.uintp(at)])
            prefetch(tables.ngrams, node * columns)
            if apart:
                terms.nodes[np.uintp(count)] = symbol
                weight = _weight_of_next(tables, seen, mask, number, symbol)
                terms.weights[np.uintp(count)] = factor * weight
                count += 1
            # A branch here would often be guessed wrongly, so a lone character's node is counted
            # under a spare key, and then written over.
            counts = (node != symbol) | (not apart)
            key = node | (not counts) << NODE_BITS - 1
            terms.nodes[np.uintp(count)] = node
            weight = _weight_of_next(tables, seen, mask, number, key)
            terms.weights[np.uintp(count)] = factor * weight
            count += counts
        scratch[TERM_BOUNDS, text + 1] = count
    for at in range(count, count + AHEAD):
        terms.nodes[at] = PAD


@step
def _sum_ngrams(tables: Tables, terms: Terms, start: int, end: int, sums: Floats) -> None:
    columns, nodes = tables.ngrams.shape[1], terms.nodes
    for lane in range(0, columns, LANES):
        rows = spread(0, LANES)
        for at in range(start, end):
            prefetch(tables.ngrams, nodes[np.uintp(at + AHEAD)] * columns + lane)
            row = floats(load(tables.ngrams, nodes[np.uintp(at)] * columns + lane, LANES))
            rows = rows + row * spread(terms.weights[np.uintp(at)], LANES)
        store(sums, lane, rows * load(tables.units, lane, LANES))


@step
def _add_sparse(tables: Tables, terms: Terms, start: int, end: int, logits: Floats) -> None:
    entries = tables.sparse_labels.shape[1]
    for at in range(start, end if entries else start):
        node, weight = terms.nodes[np.uintp(at)], terms.weights[np.uintp(at)]
        prefetch(tables.sparse_labels, terms.nodes[np.uintp(at + AHEAD)] * entries)
        prefetch(tables.sparse_weights, terms.nodes[np.uintp(at + AHEAD)] * entries)
        for entry in range(entries):
            logits[tables.sparse_labels[node, entry]] += weight * tables.sparse_weights[node, entry]


@step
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
def _write_symbols(
    tables: Tables, text: Unsigned, length: int, symbols: Unsigned, start: int
) -> int:
    """Of a cleaned text, without spaces at its ends. Returns where they end."""
    end = trimmed = start
    for at in range(length):
        symbol = tables.symbols[np.uintp(min(text[np.uintp(at)], CODE_POINT_LIMIT - 1))]
        symbols[np.uintp(end)] = symbol
        end += symbol > (PAD if end > start else SPACE)
        trimmed = end if symbol > SPACE else trimmed
    return trimmed


@step
def _score_tile(
    tables: Tables,
    scratch: Unsigned,
    terms: Terms,
    first: int,
    features: Floats,
    logits: Floats,
    scores: Floats,
) -> None:
    """Fill `scores` for up to TILE texts of the chunk, from its text `first` on."""
    bounds, term_bounds = scratch[BOUNDS, first:], scratch[TERM_BOUNDS, first:]
    maps = tables.words.shape[1]
    low_rank = features.shape[1] > maps
    for lane in range(0, logits.size, HEAD_LANES):
        store(logits, lane, spread(0, HEAD_LANES))
    for text in range(len(scores)):
        start, end = int(bounds[text]) + 1, int(bounds[text + 1])
        if start < end:
            _pool(tables, scratch[SYMBOLS], scratch[WORDS], start, end, features[text])
            start, end = int(term_bounds[text]), int(term_bounds[text + 1])
            sums = features[text, maps:] if low_rank else logits[text]
            _sum_ngrams(tables, terms, start, end, sums)
            _add_sparse(tables, terms, start, end, logits[text])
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
    room = len(code_points) + len(scores) + max(AHEAD, LOOK_AHEAD)
    scratch = np.empty((6, room), np.uint32)
    terms = Terms(np.empty(2 * room, np.uint32), np.empty(2 * room, np.float32))
    seen, cleared = np.empty(_slot_count(tables, room), np.int64), 0
    symbols, bounds = scratch[SYMBOLS], scratch[BOUNDS]
    features = np.zeros((TILE, tables.head.shape[1] - 1), np.float32)
    logits = np.empty((TILE, len(tables.head) * HEAD_LANES), np.float32)

    row = read = 0
    while row < len(scores):
        # Lay out a chunk of texts as symbols, with one PAD before each and more after the last.
        first, longest = row, 0
        bounds[0] = end = 0
        while row < len(scores) and end < CHUNK:
            symbols[end] = PAD
            read, length = clean_next(tables.cleaner, code_points, read, scratch[STEPS])
            end = _write_symbols(tables, scratch[STEPS], length, symbols, end + 1)
            read, row, longest = read + 1, row + 1, max(longest, length)
            bounds[row - first] = end
        for at in range(end, end + AHEAD):
            symbols[at] = scratch[NODES, at] = scratch[WORDS, at] = PAD
        _find_nodes(tables, scratch, end)
        for at in range(AHEAD):  # nothing before these fetches their rows
            _fetch_maps(tables, symbols, scratch[WORDS], at, 0)
        for slot in range(cleared, _slot_count(tables, longest)):
            seen[np.uintp(slot)] = 0
        cleared = max(cleared, _slot_count(tables, longest))
        _list_terms(tables, scratch, row - first, first, seen, terms)
        for text in range(first, row, TILE):
            tile = scores[text : min(text + TILE, row)]
            _score_tile(tables, scratch, terms, text - first, features, logits, tile)
    return read >= len(code_points) + min(len(scores), 1)


def score_texts(joined: bytes, tables: Tables, scores: Floats) -> bool:
    """Fill `scores`, as (texts, labels), for UTF-32 texts with a NUL between each two.

    Returns false, and scores that mean nothing, if there are more NULs than that.
    """
    return _score_chunks(joined, tables, scores)
