"""The array types that cross module borders, and the way back from flat arrays to rows."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

T = TypeVar("T")


def regroup(items: list[T], counts: Iterable[int]) -> list[list[T]]:
    """`items` cut into rows of these lengths."""
    return [items[start:end] for start, end in pairwise(accumulate(counts, initial=0))]
