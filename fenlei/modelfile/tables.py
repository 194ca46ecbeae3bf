"""The look-up tables of a model file as NumPy arrays, with every index in them checked."""

import numpy as np

from fenlei import spec
from fenlei._util.arrays import Floats, Ints
from fenlei.modelfile import ModelFile


def indices(file: ModelFile, name: str, *shape: int | None) -> Ints:
    table = file.table(name, *shape)
    if table.dtype != np.int32:
        raise file.damaged(f"table {name} does not hold integers")
    return table


def check_range(file: ModelFile, name: str, values: Ints, stop: int) -> None:
    if values.min() < 0 or values.max() >= stop:
        raise file.damaged(f"table {name} points outside the model")


def numbers(file: ModelFile, name: str, *shape: int | None) -> Floats:
    table = file.table(name, *shape).astype(np.float32)
    if not (np.abs(table) < 1e6).all():
        raise file.damaged(f"table {name} holds numbers that no training gives")
    return table


def vectors(
    file: ModelFile, name: str, rows: int | None = None, width: int | None = None
) -> Floats:
    """A table of vectors, whether it is stored as floats or as 8-bit codes."""
    if file.has_table(f"{name}.weight"):
        return numbers(file, f"{name}.weight", rows, width)
    table = numbers(file, f"{name}.codes", rows, width)
    table -= spec.ZERO_CODE
    table *= numbers(file, f"{name}.steps", len(table), 1)
    table *= numbers(file, f"{name}.units", table.shape[1])
    return table


def map_count(file: ModelFile) -> int:
    """Of a fold model's convolution. A fast one has none."""
    return len(file.table("convolution.bias", None)) if file.has_table("convolution.bias") else 0


def symbol_of_code_point(file: ModelFile) -> Ints:
    """The alphabet's pages, unfolded to one entry for each code point below the limit."""
    pages = indices(file, "alphabet.pages", spec.CODE_POINT_LIMIT // spec.PAGE_SIZE, 1)
    symbols = indices(file, "alphabet.symbols", None, 1)
    check_range(file, "alphabet.pages", pages, len(symbols) - spec.PAGE_SIZE + 1)
    return np.ravel(symbols[pages + np.arange(spec.PAGE_SIZE)])
