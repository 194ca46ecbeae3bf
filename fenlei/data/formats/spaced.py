"""A label, a space and the text; or the text, a space and the label."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from fenlei.data.formats.delimited import refuse_long_separator, usual_separator
from fenlei.data.grid import Batch, read_grid
from fenlei.data.source import Source
from fenlei.data.table import Table

Split = Callable[[str], list[str]]

_LABEL = re.compile(r"[-+]?\w[\w/.|-]{0,39}")
_LEAST_LINES = 4
# Texts that are cut into words repeat their first words too, but far more of those come only once.
_MOST_SINGLETONS = 0.1


def matches(source: Source) -> bool:
    request = source.request
    expects_columns = request.labelled or request.text_column
    return bool(expects_columns and _find_split(source) and not usual_separator(source))


def read(source: Source) -> Iterator[Table]:
    refuse_long_separator(source, " ")
    split, report = _find_split(source), source.report
    assert split is not None
    report.choices.insert(0, f"separated by the {'first' if split is _at_first else 'last'} space")
    batches = (
        Batch(numbers, list(map(split, lines)), source.done())
        for numbers, lines in source.filled_lines()
    )
    yield Table(report, read_grid(batches, source.request, report))


def _at_first(line: str) -> list[str]:
    return line.split(None, 1)


def _at_last(line: str) -> list[str]:
    return line.rsplit(None, 1)


def _find_split(source: Source) -> Split | None:
    lines = source.first_lines
    if len(lines) < _LEAST_LINES or 2 * sum("\t" in line for line in lines) > len(lines):
        return None
    for split, position in ((_at_first, 0), (_at_last, 1)):
        rows = (row for row in map(split, lines) if len(row) == 2)
        counts = Counter(filter(_LABEL.fullmatch, (row[position] for row in rows)))
        repeated = sum(count for count in counts.values() if count > 1)
        # One more line may be a header.
        if counts.total() >= 0.98 * len(lines) and repeated + 1 >= (1 - _MOST_SINGLETONS) * len(
            lines
        ):
            return split
    return None
