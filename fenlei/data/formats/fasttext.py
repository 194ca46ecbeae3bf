"""fastText's lines, with `__label__` marks anywhere on them."""

import re
from collections.abc import Iterator

from fenlei.data.source import Source
from fenlei.data.table import Chunk, Columns, Table

_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?:\s+,)?(?!\S)")
_WORD_GAP = re.compile(r"(?<=[^\x00-\x7f]) | (?=[^\x00-\x7f])")


def matches(source: Source) -> bool:
    return any(map(_LABEL.search, source.first_lines[:1]))


def read(source: Source) -> Iterator[Table]:
    source.report.choices.insert(0, "fastText")
    source.report.has_columns = False
    yield Table(source.report, _chunks(source))


def _chunks(source: Source) -> Iterator[Chunk]:
    # fastText needs Chinese cut into words. The texts that a model meets later are not cut.
    sample = _LABEL.sub("", source.opening[:20_000]).split("\n")
    gaps = sum(len(_WORD_GAP.findall(line.strip())) for line in sample)
    if segmented := gaps > 0.2 * sum(map(len, sample)):
        source.report.choices.append("spaces between Chinese words removed")
    for numbers, lines in source.numbered_lines():
        texts = [_LABEL.sub("", line).strip() for line in lines]
        columns: Columns = {
            "text": [_WORD_GAP.sub("", text) for text in texts] if segmented else texts,
            "label": [_LABEL.findall(line) or None for line in lines],
        }
        yield Chunk(numbers, columns, source.done())
