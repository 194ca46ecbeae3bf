"""From rows of cells, as a CSV file or a sheet holds them, to named columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from fenlei.data.columns import choose_text
from fenlei.data.header import cells_of, column_names, find_header
from fenlei.data.options import Request
from fenlei.data.table import Chunk, Columns, Report, is_blank, quoted, slices
from fenlei.errors import option

Row = list[Any]


@dataclass(frozen=True)
class Batch:
    numbers: Sequence[int]
    rows: list[Row]
    done: float | None


def read_grid(
    batches: Iterator[Batch],
    request: Request,
    report: Report,
    separator: str | None = None,
    *,
    one_column: bool = False,
) -> Iterator[Chunk]:
    """`separator` is what split the rows, and may have split a text too. A sheet has none."""
    if (first := next(batches, None)) is None:
        return
    header: Row = []
    if (index := find_header(first.rows, request, report, one_column=one_column)) is None:
        report.choices.append("no header")
    else:
        header = first.rows[index]
        report.choices.append(f"header on {report.unit} {first.numbers[index]}")
        above = zip(first.numbers[:index], first.rows, strict=False)
        report.count("rows above the header, skipped", [n for n, row in above if width_of(row)])
        first = Batch(first.numbers[index + 1 :], first.rows[index + 1 :], first.done)

    def layout_of(width: int) -> _Layout:
        size = report.rows_per_chunk(width)
        return _Layout(header, width, first.rows[:size], separator, request, report)

    widths = [] if one_column else [width for width in map(width_of, first.rows) if width]
    layout = layout_of(1 if one_column else width_of(header) or usual_width(widths))
    if (widest := max(widths, default=0)) > layout.width and layout.has_sparse_columns(first.rows):
        layout = layout_of(widest)

    yield Chunk([], layout.columns([]))  # so that a file of no rows still has its columns
    for batch in chain([first], batches):
        for part in slices(len(batch.rows), report.rows_per_chunk(layout.width)):
            numbers, rows = layout.fit(batch.numbers[part], batch.rows[part])
            yield Chunk(numbers, layout.columns(rows), batch.done)


def width_of(row: Row) -> int:
    """The number of cells up to the last that holds something."""
    width = len(row)
    while width and is_blank(row[width - 1]):
        width -= 1
    return width


def usual_width(widths: Sequence[int]) -> int:
    counts = Counter(width for width in widths if width > 1)
    # Of widths that are equally common, the least leaves no row short of its last cell.
    return min(counts, key=lambda width: (-counts[width], width), default=1)


@dataclass
class _Layout:
    """A table's columns, and the way to fit rows of other widths to them."""

    header: Row
    width: int
    sample: list[Row]
    separator: str | None
    request: Request
    report: Report

    def columns(self, rows: list[Row]) -> Columns:
        names = column_names(cells_of(self.header), self.width)
        return {name: [row[i] for row in rows] for i, name in enumerate(names)}

    def has_sparse_columns(self, rows: list[Row]) -> bool:
        """Whether cells past the usual width are columns that few rows use, not pieces of text."""
        if self.separator is None:
            return True
        # A spreadsheet gives every row as many cells as the widest needs.
        if len({len(row) for row in (self.header, *rows) if len(row) > 1}) > 1:
            return False
        if self._text == self.width - 1:
            return True
        seen = self._values_after_text(rows)
        return not all(self._rejoined(row, seen) for row in rows if width_of(row) > self.width)

    def fit(self, numbers: Sequence[int], rows: list[Row]) -> tuple[Sequence[int], list[Row]]:
        width = self.width
        # Files put end to end bring their headers along, and their byte-order marks.
        marked = [f"\ufeff{cell}" for cell in self.header[:1]] + self.header[1:]
        repeats = (self.header, marked)
        if set(map(len, rows)) == {width} and not any(row in rows for row in repeats):
            return numbers, rows
        kept, fitted, seen = [], [], None
        for number, row in zip(numbers, rows, strict=True):
            if width > 1 and len(row) < 2 and not width_of(row):
                continue  # a blank line is not a row of a table
            if width > 1 and row in repeats:
                self.report.count("repeats of the header, skipped", [number])
                continue
            if width == 1 and self.separator and len(self.header) < 2:
                row = [self.separator.join(row)]
            if width_of(row) > width:
                seen = self._values_after_text(rows) if seen is None else seen
                row = self._rejoined(row, seen) or self._refuse(number, row)
                self.report.count("texts that hold the separator, kept whole", [number])
            kept.append(number)
            fitted.append(row[:width] + [""] * (width - len(row)))
        return kept, fitted

    def _rejoined(self, row: Row, seen: set[str]) -> Row | None:
        """`row` with its surplus cells put back in the text, if the next column bears that out."""
        if self.separator is None:
            return None
        start, end = self._text, self._text + width_of(row) - self.width + 1
        if start < self.width - 1 and (
            row[end].strip() not in seen or row[start + 1].strip() in seen
        ):
            return None
        return [*row[:start], self.separator.join(row[start:end]), *row[end:]]

    def _values_after_text(self, rows: list[Row]) -> set[str]:
        if self.separator is None:
            return set()
        regular = self._regular(self.sample + rows)
        cells = (cell for row in regular for cell in row[self._text + 1 : self._text + 2])
        return set(cells_of(list(cells))) - {""}

    @cached_property
    def _text(self) -> int:
        columns = self.columns(self._regular(self.sample))
        return list(columns).index(choose_text(columns, self.request, self.report)[-1])

    def _regular(self, rows: list[Row]) -> list[Row]:
        return [row for row in rows if width_of(row) <= self.width <= len(row)]

    def _refuse(self, number: int, row: Row) -> Row:
        raise self.report.error(
            f"has {width_of(row)} cells where the table has {self.width} "
            f"({quoted(cells_of(row))}). Put quotes around a text that holds the separator, "
            f"or name the right one with {option('separator')}.",
            number,
        )
