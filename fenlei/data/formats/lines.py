"""One text on each line."""

from collections.abc import Iterator

from fenlei.data.source import Source
from fenlei.data.table import Chunk, Table


def is_declared(source: Source) -> bool:
    return source.request.lines


def read(source: Source) -> Iterator[Table]:
    source.report.choices.insert(0, "one text on each line")
    source.report.has_columns = False
    blocks = source.numbered_lines()
    chunks = (Chunk(numbers, {"text": lines}, source.done()) for numbers, lines in blocks)
    yield Table(source.report, chunks)
