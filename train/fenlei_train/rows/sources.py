"""What training takes beside its labelled rows: texts without labels, and labels without texts."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fenlei._util.files import StrPath
from fenlei.data import ReadOptions, read_texts
from fenlei.data.dataset import stream_texts
from fenlei.data.table import as_text
from fenlei.errors import DataError
from fenlei.text import as_list

Texts = StrPath | Iterable[str]
Labels = StrPath | Mapping[Any, str | Iterable[str]] | Iterable[Any]

_TITLE_ROWS = 6
_HEADERS = {"label", "labels", "name", "class", "category", "标签", "类别", "分类", "名称", "部门"}


def read_more(
    source: Texts | None, read: ReadOptions = ReadOptions(), columns: Sequence[str] = ()
) -> list[str]:
    """A file is read with the training file's options, whose text came from `columns`."""
    if source is None:
        return []
    if not isinstance(source, str | os.PathLike):
        return as_list(source)
    # Columns are remembered, not demanded, so that a plain list of lines is taken too.
    options = replace(read, label_column=(), text_column=() if columns else read.text_column)
    if not (texts := [one for one in read_texts(source, options, remembered=columns) if one]):
        raise DataError(f"{source}: holds no texts.")
    return texts


def read_descriptions(
    source: Labels | None, read: ReadOptions = ReadOptions()
) -> dict[Any, list[str]]:
    """Each label with its descriptions or keywords, which may be none."""
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), read.encoding)
    if not isinstance(source, Mapping):
        return {label: [] for label in (() if source is None else source)}
    return {
        label: [more] if isinstance(more, str) else list(more) for label, more in source.items()
    }


def _from_file(path: Path, encoding: str | None) -> dict[str, list[str]]:
    """A label is first in each row. In a .txt file, a tab or a colon ends it."""
    is_plain = path.suffix.lower() == ".txt"
    options = ReadOptions(encoding=encoding, lines=is_plain, header=False, text_column="1")
    rows: list[list[str]] = []
    for chunk, texts in stream_texts(path, options, []):
        if is_plain:
            rows += [re.split("[\t:：]", line, maxsplit=1) for line in texts]
        else:
            rows += [list(map(as_text, row)) for row in zip(*chunk.columns.values(), strict=True)]
    # Under a header, the labels' column may stand anywhere. What is above a header is a title.
    cells = ((at, n, one) for at, row in enumerate(rows[:_TITLE_ROWS]) for n, one in enumerate(row))
    headers = ((at, column) for at, column, cell in cells if cell.strip().casefold() in _HEADERS)
    header, column = next(headers, (-1, 0))
    rows = [
        [*row[column : column + 1], *row[:column], *row[column + 1 :]] for row in rows[header + 1 :]
    ]
    described: dict[str, list[str]] = {}
    for label, *more in ([cell.strip() for cell in row] for row in rows):
        if label:
            described.setdefault(label, []).extend(filter(None, more))
        elif any(more):
            raise DataError(f"{path}: a row has a description, but no label.")
    if not described:
        raise DataError(f"{path}: names no labels.")
    return described
