"""The file formats. To add one, write a module with `matches` and `read`, and give it a row."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from fenlei.data.formats import (
    delimited,
    fasttext,
    label_studio,
    lines,
    markup,
    parquet,
    rasa,
    records,
    spaced,
    workbook,
)
from fenlei.data.source import Source
from fenlei.data.table import Table


class Format(NamedTuple):
    matches: Callable[[Source], bool]  # looks at `suffix`, and at `head` or `opening`
    read: Callable[[Source], Iterator[Table]]


# The first that matches reads the file. Binary formats come before any that asks for text.
FORMATS = (
    Format(workbook.matches, workbook.read),
    Format(parquet.matches, parquet.read),
    Format(lines.is_declared, lines.read),
    Format(delimited.is_declared, delimited.read),
    Format(rasa.is_json, rasa.read_json),
    Format(rasa.is_yaml, rasa.read_yaml),
    Format(rasa.is_markdown, rasa.read_markdown),
    Format(label_studio.matches, label_studio.read),
    Format(records.matches, records.read),
    Format(markup.matches, markup.refuse),
    Format(fasttext.matches, fasttext.read),
    Format(spaced.matches, spaced.read),
)


def read_source(source: Source) -> Iterator[Table]:
    """One table, unless several sheets were asked for. Read each before asking for the next."""
    read = next((one.read for one in FORMATS if one.matches(source)), delimited.read)
    return read(source)
