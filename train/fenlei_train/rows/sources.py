"""Texts without labels, which training takes beside its labelled rows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fenlei._util.files import StrPath
from fenlei.data import ReadOptions, read_texts
from fenlei.errors import DataError
from fenlei.text import as_list

Texts = StrPath | Iterable[str]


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
