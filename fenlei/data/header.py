"""Whether a grid has a header, and on which row."""

import re
from collections.abc import Sequence
from statistics import median
from typing import Any

from fenlei.data.columns import (
    HAN,
    LABEL_NAMES,
    OTHER_NAMES,
    SAMPLE_ROWS,
    TEXT_NAMES,
    is_categorical,
    is_named,
    unnamed,
)
from fenlei.data.options import Request
from fenlei.data.table import Report, as_text, quoted
from fenlei.errors import option

TITLE_ROWS = 30  # how far down a header is looked for

_NAME = re.compile(r"[^\n，。！？]{0,40}")
_ASCII_NAME = re.compile(r"#?[A-Za-z_][\w .-]*", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d[\d\s.,:/eE+-]*")


def cells_of(row: Sequence[Any]) -> list[str]:
    return [as_text(cell).replace("\ufeff", "").strip() for cell in row]


def known_names(cells: Sequence[str], request: Request) -> list[str]:
    """The cells of a row that are usual column names, or names that the user or a model gave."""
    if not all(map(_NAME.fullmatch, cells)):
        return []
    given = (*request.text_column, *request.label_column)
    wanted = {name.casefold() for name in (*given, *request.remembered, *request.remembered_labels)}
    known = [
        cell
        for cell in cells
        if is_named(cell, TEXT_NAMES, LABEL_NAMES)
        or (cell.casefold() in wanted and not cell.isdigit())
    ]
    # On its own, 配送时间 is as likely a class as a column.
    others = [cell for cell in cells if is_named(cell, OTHER_NAMES) and (known or cell.isascii())]
    return known + others


def find_header(
    rows: Sequence[Sequence[Any]], request: Request, report: Report, *, one_column: bool
) -> int | None:
    """The header's index in `rows`, or None if they are all data."""
    if request.header is False:
        return None
    sample = [cells_of(row) for row in rows[:SAMPLE_ROWS]]
    if one_column:
        sample = [[",".join(filter(None, row))] for row in sample]
    filled = [sum(map(bool, row)) for row in sample]
    widest = max(filled, default=0)
    # A title takes one cell; the table starts at the first row that takes more.
    start = next((i for i, count in enumerate(filled) if count >= min(widest, 2)), 0)
    if not widest:
        return None
    for index, row in enumerate(sample[:TITLE_ROWS]):
        known = known_names(row, request)
        could_start = index == start or (index > start and max(filled[:index]) < filled[index])
        # A class can be called 评论 or 情感 too, but then it comes again.
        if len(known) > 1 or (known and could_start and not _recurs(row, sample[index + 1 :])):
            return index
    first, body = sample[start], sample[start + 1 :]
    if request.header or [cell for cell in first if cell] == list(map(str, range(max(widest, 2)))):
        return start  # pandas numbers the columns that have no name
    if widest < 2 or not all(map(_NAME.fullmatch, first)) or _recurs(first, body):
        return None
    if _recurs(first[::-1], [row[::-1] for row in body]):
        return None  # its text holds the separator, so its cells line up only from the right
    below = [[row[i] for row in body if i < len(row) and row[i]] for i in range(len(first))]
    pairs = [(cell, values) for cell, values in zip(first, below, strict=True) if cell and values]
    above_numbers = sum(_is_word_above_numbers(*pair) for pair in pairs)
    words = [(cell, values) for cell, values in pairs if not all(map(_NUMBER.fullmatch, values))]
    above_texts = [_is_name_above_texts(*pair) for pair in words]
    # The first row's label never comes again: a class of one row looks the same.
    above_classes = any(
        is_categorical(values) and not odd
        for (_, values), odd in zip(words, above_texts, strict=True)
    )
    if above_numbers + above_classes + sum(above_texts) > 1:
        return start
    if (above_numbers or above_classes) and all(
        len(cell) <= 6 or not HAN.search(cell) for cell in first
    ):
        raise report.error(
            f"the first row ({quoted(first)}) could be a header or data. "
            f"Say which with {option('header', True)} or {option('header', False)}."
        )
    return None


def column_names(header: Sequence[str], width: int) -> list[str]:
    """A name for every column, and no two alike."""
    names: dict[str, None] = {}
    for position in range(width):
        name = (header[position] if position < len(header) else "") or unnamed(position)
        while name in names:
            name = f"{name} ({position + 1})"
        names[name] = None
    return list(names)


def _recurs(cells: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    return any(
        cell and cell == below
        for row in body
        if row != cells
        for cell, below in zip(cells, row, strict=False)
    )


def _is_word_above_numbers(cell: str, values: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, values)) and not _NUMBER.fullmatch(cell)


def _is_name_above_texts(cell: str, values: Sequence[str]) -> bool:
    """Whether `cell` is an English name above Chinese, or a short one above sentences."""
    if _ASCII_NAME.fullmatch(cell) and all(map(HAN.search, values[:5])):
        return True
    return len(cell) <= 8 and 2 * len(cell) <= median(map(len, values))
