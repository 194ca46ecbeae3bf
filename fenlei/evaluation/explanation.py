"""Which spans of a text drive a label: those whose loss lowers its score the most.

It needs only scores, so it works alike for every architecture and backend.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from msgspec import Struct

from fenlei._util.arrays import Floats

_WINDOW = 3  # characters hidden at a time in a short text
_MAX_PIECES = 64  # a longer text is probed in wider pieces, so that time stays linear
_MAX_SPAN_PIECES = 6
_LEAST_SHARE = 0.2  # of the strongest piece's weight; a weaker peak is noise
_TINY = np.float32(1e-12)

_Range = tuple[int, int]  # of pieces


class Span(Struct, frozen=True):
    """`text[start:end]`, and how far the label's log-odds fall when it is hidden."""

    start: int
    end: int
    text: str
    weight: float


def explain(
    score: Callable[[list[str]], Floats], text: str, labels: list[int], limit: int
) -> list[Span]:
    """Up to `limit` spans of `text` that speak for a label, the strongest first, by occlusion.

    `score` is a model's `predict_proba`, and `label` one of its columns.
    """
    if not text:
        return []
    width = -(-len(text) // _MAX_PIECES)

    def drops(ranges: list[_Range]) -> Floats:
        # U+FFFD is a character that no model knows; a space would be a signal of its own.
        hidden = [f"{text[: a * width]}\ufffd{text[b * width :]}" for a, b in ranges]
        odds = _log_odds(score([text, *hidden]), labels)
        return odds[:1] - odds[1:]

    ranges, shares = _probes(-(-len(text) // width), _WINDOW if width == 1 else 1)
    probed = drops(ranges)
    peaks = _peaks(shares.dot(probed).tolist(), limit)
    drop_of = dict(zip(ranges, probed.tolist(), strict=True))
    if wider := [peak for peak in peaks if peak not in drop_of]:
        drop_of.update(zip(wider, drops(wider).tolist(), strict=True))
    return [
        Span(a * width, min(b * width, len(text)), text[a * width : b * width], round(drop, 3))
        for a, b in sorted(peaks, key=drop_of.__getitem__, reverse=True)
        if (drop := drop_of[a, b]) > 0
    ]


@cache
def _probes(pieces: int, window: int) -> tuple[list[_Range], Floats]:
    """The ranges to hide, and (pieces, ranges) shares that average their drops over each piece."""
    ranges = [(a, a + size) for size in range(1, window + 1) for a in range(pieces - size + 1)]
    covers = np.array([[a <= piece < b for a, b in ranges] for piece in range(pieces)])
    return ranges, (covers / covers.sum(axis=0) / covers.sum(axis=1)[:, None]).astype(np.float32)


def _log_odds(scores: Floats, labels: list[int]) -> Floats:
    own = np.minimum(scores[:, labels].sum(axis=1), 1)
    # Near 1, float32 cannot hold 1 - own; the other scores of a softmax still can.
    scores[:, labels] = 0
    rest, complement = scores.sum(axis=1), 1 - own
    against = rest if abs(rest - complement).max() < 1e-4 else complement
    odds: Floats = np.log(np.maximum(own, _TINY) / np.maximum(against, _TINY))
    return odds


def _peaks(weights: list[float], limit: int) -> list[_Range]:
    """Ranges grown outwards from the heaviest pieces, while their neighbours weigh half as much."""
    peaks: list[_Range] = []
    floor = max(max(weights) * _LEAST_SHARE, 0)
    while len(peaks) < limit and (top := max(weights)) > floor:
        a = weights.index(top)
        b = a + 1
        while b - a < _MAX_SPAN_PIECES:
            left = weights[a - 1] if a else 0
            right = weights[b] if b < len(weights) else 0
            if max(left, right) < top / 2:
                break
            a, b = (a - 1, b) if left > right else (a, b + 1)
        peaks.append((a, b))
        weights[a:b] = [0] * (b - a)
    return peaks
