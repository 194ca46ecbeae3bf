"""A fold model's scores for texts that are longer than a batch is wide.

Each piece carries its neighbours' nearest characters as negative code points, which the graph
reads but does not pool. So the pieces' features join into exactly those of the whole text.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fenlei import spec
from fenlei._util.arrays import Floats, Ints
from fenlei.modelfile import ModelFile, tables
from fenlei.text import Encoded

FEATURES_NAME = "features"  # the fold graph's second output: float32 (batch, maps + n-gram sums)

_BEFORE, _AFTER = 1, spec.TRIE_DEPTH - 1  # how far a position looks


def split(code_points: Ints, width: int) -> Ints:
    """One text as (pieces, width)."""
    step = width - _BEFORE - _AFTER
    padded = np.pad(code_points, (_BEFORE, -len(code_points) % step + _AFTER))
    pieces = sliding_window_view(padded, width)[::step].copy()
    pieces[:, :_BEFORE] *= -1
    pieces[:, -_AFTER:] *= -1
    return pieces


def scores(
    file: ModelFile, texts: Encoded, width: int, run: Callable[[Encoded], list[Floats]]
) -> Floats:
    """`run` gives the scores and the features of texts that are `width` long at most."""
    spans = zip(texts.starts, texts.starts + texts.lengths, strict=True)
    parts = [split(texts.code_points[start:end], width) for start, end in spans]
    firsts = np.cumsum([0, *map(len, parts[:-1])])
    pieces = np.concatenate(parts)
    ends = width - (pieces[:, ::-1] != 0).argmax(axis=1)
    own_scores, features = run(Encoded(pieces.ravel(), np.arange(len(pieces)) * width, ends))

    maps = tables.map_count(file)
    counts = np.count_nonzero(pieces > 0, axis=1)[:, None]
    maxima = np.maximum.reduceat(features[:, :maps], firsts)
    sums = np.add.reduceat(features[:, maps:] / spec.length_factor(counts), firsts)
    joined = np.hstack([maxima, sums * spec.length_factor(texts.lengths[:, None])])
    labels = len(file.info.labels)
    logits = joined @ tables.numbers(file, "head_weight", joined.shape[1], labels)
    logits += tables.numbers(file, "head_bias", labels)

    if file.info.multi_label:
        totals = np.logaddexp(0, logits)
    else:
        totals = np.logaddexp.reduce(logits, axis=1, keepdims=True)
    not_blank = np.logical_or.reduceat(own_scores.any(axis=1), firsts)
    return np.asarray(np.exp(logits - totals) * not_blank[:, None], np.float32)
