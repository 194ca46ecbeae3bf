"""Fold a model file's low-rank tables into the wide ones that the kernel adds up.

Embedding and convolution are both linear, so each character's and word's share of every map can
be worked out once, at load time. Stored that way, the tables would be three times the size.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fenlei import spec
from fenlei._util.arrays import Floats, Ints
from fenlei.backends.native.kernel import LANES, LEAF, MAP_LANES, NODE, Tables
from fenlei.modelfile import ModelFile, tables
from fenlei.text.cleaning import compile_rules

_BLOCK = 4096  # rows folded at a time, so that no wide table is ever whole in floats
_NO_LABEL = -1e30  # the logit of a lane that only pads
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


class _Convolution(NamedTuple):
    characters: Floats  # (symbols, width)
    words: Floats
    taps: Floats  # (4, width, maps)
    bias: Floats


def fold_tables(file: ModelFile) -> Tables:
    if (counting := file.info.counting) is None:
        raise file.damaged("it does not say how n-grams are counted")
    symbols = tables.symbol_of_code_point(file)
    trie = tables.indices(file, "trie", None, 3)
    slots = tables.indices(file, "slots", None, 1)
    convolution = _read_convolution(file, len(trie))
    ngrams = tables.vectors(file, "ngrams", len(trie))
    maps, labels = len(convolution.bias), file.info.logits
    head = tables.numbers(file, "head_weight", maps + ngrams.shape[1], labels)

    symbol_limit = min(len(convolution.characters), len(trie), 2**16)
    tables.check_range(file, "alphabet.symbols", symbols, symbol_limit)
    tables.check_range(file, "trie", trie[:, spec.BASE], len(slots))
    tables.check_range(file, "slots", slots, len(trie))
    tables.check_range(file, "trie", trie[:, spec.WORD], len(convolution.words))

    tables.check_range(file, "trie", trie[:, spec.PARENT] + 1, len(trie) + 1)
    if not counting.characters_apart:  # the kernel always adds the character's row itself
        roots = np.arange(len(trie))
        for _ in range(1, spec.TRIE_DEPTH):
            roots = np.where(trie[roots, spec.PARENT] < 0, roots, trie[roots, spec.PARENT])
        ngrams -= ngrams[np.where(trie[:, spec.PARENT] < 0, spec.PAD, roots)]

    by_map, by_column = head[:maps], head[maps:]
    if len(by_column) >= labels:  # no wider for it, so the rows can hold logits
        ngrams, by_column = ngrams @ by_column, by_column[:0]
    wide_maps, columns = _round_up(maps, MAP_LANES), _round_up(ngrams.shape[1], LANES)
    head_rows = wide_maps + _round_up(len(by_column), LANES) + 1
    exact = file.info.precision == "fp32"
    map_type, ngram_type = (np.float32, np.float32) if exact else (np.int8, np.int16)
    sparse_labels, sparse_weights = _read_sparse(file, len(trie))
    arrays = _allocate(
        symbols=(symbols.shape, np.uint16),
        bases=((symbol_limit,), np.uint32),
        slots=((len(slots), 4), np.uint32),
        characters=((len(convolution.characters), 3, wide_maps), map_type),
        words=((len(convolution.words), wide_maps), map_type),
        ngrams=((len(trie), columns), ngram_type),
        units=((columns,), np.float32),
        sparse_labels=(sparse_labels.shape, np.uint16),
        sparse_weights=(sparse_weights.shape, np.float32),
        affine=((2, wide_maps), np.float32),
        head=((-(-labels // LANES), head_rows, LANES), np.float32),
    )
    folded = Tables(
        cleaner=compile_rules(file.info.cleaning),
        repeats=np.array(counting.weights(), np.float32),
        length_terms=counting.length_terms,
        logits=labels,
        multi_label=file.info.multi_label,
        **arrays,
    )
    folded.sparse_labels[...], folded.sparse_weights[...] = sparse_labels, sparse_weights
    folded.symbols[...], folded.bases[...] = symbols, trie[:symbol_limit, spec.BASE]
    _fold_trie(trie, slots.ravel(), folded)
    _fold_convolution(convolution, folded, exact)

    units = folded.units[: ngrams.shape[1]]
    units[...] = 1 if exact else _units(ngrams, 32767)
    ngrams /= units
    _write(ngrams, folded.ngrams[:, : len(units)])

    wide_head = np.zeros((head_rows, len(folded.head) * LANES), np.float32)
    wide_head[:maps, :labels] = by_map
    wide_head[wide_maps : wide_maps + len(by_column), :labels] = by_column
    wide_head[-1] = _NO_LABEL
    wide_head[-1, :labels] = tables.numbers(file, "head_bias", labels)
    folded.head[...] = np.split(wide_head, len(folded.head), axis=1)
    return folded


def _fold_trie(trie: Ints, slots: Ints, folded: Tables) -> None:
    """Each slot holds its node's row, so that a step down misses the cache once, not twice."""
    folded.slots[:, :NODE], folded.slots[:, NODE] = trie[slots], slots
    folded.slots[~np.isin(slots, trie[:, spec.PARENT]), spec.BASE] = LEAF


def _read_sparse(file: ModelFile, nodes: int) -> tuple[Ints, Floats]:
    if not file.has_table("sparse.blocks"):
        return np.empty((nodes, 0), np.int32), np.empty((nodes, 0), np.float32)
    weights = tables.vectors(file, "sparse.weights", nodes)
    blocks, places = (
        tables.numbers(file, f"sparse.{name}", *weights.shape) for name in ("blocks", "places")
    )
    labels = (blocks * spec.label_block(file.info.logits) + places).astype(np.int32)
    tables.check_range(file, "sparse.blocks", labels, file.info.logits)
    return labels, weights


def _read_convolution(file: ModelFile, nodes: int) -> _Convolution:
    if not tables.map_count(file):
        shapes = (nodes, 0), (1, 0), (4, 0, 0), (0,)
        return _Convolution(*(np.empty(shape, np.float32) for shape in shapes))
    characters = tables.vectors(file, "convolution.characters")
    width = characters.shape[1]
    bias = tables.numbers(file, "convolution.bias", None)
    return _Convolution(
        characters,
        tables.vectors(file, "convolution.words", None, width),
        tables.numbers(file, "convolution.weight", 4 * width, len(bias)).reshape(4, width, -1),
        bias,
    )


def _fold_convolution(convolution: _Convolution, folded: Tables, exact: bool) -> None:
    maps = len(convolution.bias)
    sources = (*[convolution.characters] * 3, convolution.words)
    targets = (*folded.characters.swapaxes(0, 1), folded.words)
    blocks = [
        (source[start : start + _BLOCK], tap, target[start : start + _BLOCK, :maps])
        for source, tap, target in zip(sources, convolution.taps, targets, strict=True)
        for start in range(0, len(source), _BLOCK)
    ]
    scale, bias = folded.affine[:, :maps]
    scale[...], bias[...] = 1, convolution.bias
    if not exact:
        scale[...] = _units(np.stack([_peaks(rows @ tap) for rows, tap, _ in blocks]), 127)
    for rows, tap, target in blocks:
        _write(rows @ (tap / scale), target)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _allocate(**layouts: tuple[tuple[int, ...], type[np.generic]]) -> dict[str, Any]:
    """Zeros, each table starting on a cache line, in one block that huge pages can cover."""
    sizes = [math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layouts.values()]
    memory = np.zeros(sum(sizes) + 2 * _HUGE_PAGE + len(sizes) * _CACHE_LINE, np.uint8)
    start, arrays = -memory.ctypes.data % _HUGE_PAGE, dict[str, Any]()
    for (name, (shape, kind)), size in zip(layouts.items(), sizes, strict=True):
        arrays[name] = memory[start : start + size].view(kind).reshape(shape)
        start += _round_up(size, _CACHE_LINE)
    return arrays


def _peaks(values: Floats) -> Floats:
    peaks: Floats = np.abs(values).max(axis=0)
    return peaks


def _units(values: Floats, top: int) -> Floats:
    """For each column, the step that makes its largest magnitude `top`."""
    return np.asarray(_peaks(values).clip(1e-12) / top, np.float32)


def _write(values: Floats, target: NDArray[Any]) -> None:
    target[...] = values if target.dtype == np.float32 else np.rint(values, out=values)
