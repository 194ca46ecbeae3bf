"""CSV, TSV and their like: finding the separator, and splitting lines into cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from fenlei.data.columns import HAN, is_categorical
from fenlei.data.formats import lines as plain_lines
from fenlei.data.grid import Batch, Row, read_grid, usual_width, width_of
from fenlei.data.header import TITLE_ROWS, cells_of, known_names
from fenlei.data.limits import MAX_ROW_LENGTH
from fenlei.data.options import Request
from fenlei.data.source import Source
from fenlei.data.table import Report, Table
from fenlei.errors import DataError, InputError, option

_SEPARATOR_OF_SUFFIX = {".csv": ",", ".tsv": "\t"}

# A spreadsheet runs a CSV cell that starts so, unless an apostrophe comes first.
FORMULA = re.compile(r"'*\s*[-+=@]|'*[\t\r]")

# A quick test for a block that may hold such a cell, with its apostrophe.
_ESCAPED = re.compile(r"""'(?<![^\s,"']')[-+=@\s]""")

_SEPARATORS = ("\t", "_!_", ",", ";", "|")  # the first wins a tie
# Commas can be on every line by chance, as between labels. Tabs on this many lines are meant.
_SURE_TABS = 0.8
_EXCEL_HINT = re.compile(r"sep=([,;\t|])(?=\n)")
_SIGNS = re.compile(r"[|*#@$%^&+=:;,_/\\-]{2,}")


class UnnamedSeparatorError(DataError):
    """The lines have columns, divided by something that only the user can confirm."""


def is_declared(source: Source) -> bool:
    return source.request.separator is not None or bool(_EXCEL_HINT.match(source.opening))


def read(source: Source) -> Iterator[Table]:
    request, report = source.request, source.report
    separator = _declared_separator(source) or _find_separator(source)
    one_column = separator is None
    is_table = source.suffix in _SEPARATOR_OF_SUFFIX or request.header or request.text_column
    if one_column and not is_table:
        yield from plain_lines.read(source)
        return
    separator = separator or _SEPARATOR_OF_SUFFIX.get(source.suffix, "\t")
    shown = "tab" if separator == "\t" else f'"{separator}"'
    report.choices.insert(0, "one column" if one_column else f"separated by {shown}")
    batches = Splitter(source.lines(), separator, request, report).batches(source.done)
    yield Table(report, read_grid(batches, request, report, separator, one_column=one_column))


def refuse_long_separator(source: Source, found: str | None) -> None:
    """Stop if the lines share a mark such as `|,|` that splitting at `found` leaves in the text."""
    lines = source.first_lines
    # Such marks read the same in both directions, as a comma before a minus sign does not.
    runs = Counter(
        run
        for line in lines
        for run in set(_SIGNS.findall(line.strip()))
        if run == run[::-1] and run[0] not in ",;" and run.strip(found or "")
    )
    mark = max(runs, key=runs.__getitem__, default=None)
    if mark is None or len(lines) < 2 or mark not in lines[0]:
        return
    if found is None:
        texts, other_way = [line.strip()[1:-1] for line in lines], option("lines", True)
    else:
        is_whole = found in f" {mark}"
        texts = lines if is_whole else [max(line.split(found), key=_weight) for line in lines]
        other_way = option("separator", found)
    if sum(mark in text.replace("://", "") for text in texts) >= 0.9 * len(lines):
        raise source.report.error(
            f'its lines hold "{mark}". If that divides the columns, add '
            f"{option('separator', mark)}; if it is part of the texts, add {other_way}.",
            kind=UnnamedSeparatorError,
        )


def _weight(cell: str) -> tuple[int, int]:
    return len(HAN.findall(cell)), len(cell)


def _declared_separator(source: Source) -> str | None:
    given = source.request.separator
    if given in ("", '"', "\n", "\r"):
        raise InputError(f"{option('separator')} cannot be {given!r}.")
    if hint := _EXCEL_HINT.match(source.opening):
        given, source.opening = given or hint[1], source.opening[hint.end() :]
    return "\t" if given in ("tab", r"\t") else given


def _find_separator(source: Source) -> str | None:
    found = usual_separator(source)
    if found not in ("\t", "_!_") and (found or source.request.labelled):
        refuse_long_separator(source, found)
    return found


def usual_separator(source: Source) -> str | None:
    """What divides the lines into columns, or None if each of them is best taken whole."""
    lines, request, report = source.first_lines, source.request, source.report
    usual = _SEPARATOR_OF_SUFFIX.get(source.suffix)
    splits = {mark: _loose_rows(lines, mark) for mark in _SEPARATORS}
    scores = {mark: _score(rows, request) for mark, rows in splits.items()}
    if scores["\t"][1] >= _SURE_TABS:
        scores["\t"] = scores["\t"][0], 1.0
    best = max(scores, key=lambda mark: (scores[mark], mark == usual))
    names, regularity = scores[best]
    if not names and regularity < (0.5 if best == "\t" else 0.6):
        return None
    given = request.text_column or request.label_column or request.header is not None
    if request.labelled or given:
        if not names and scores[","] == scores[";"] == scores[best] > scores["\t"]:
            raise report.error(
                f'both "," and ";" could divide it. Say which with {option("separator")}.'
            )
        return best
    # Texts hold commas and tabs too, so without a sure sign of a table no line is divided.
    rows = splits[best]
    if usual is not None:
        return best if names or _has_one_text(rows) or _names_its_columns(rows) else None
    known = known_names(cells_of(rows[0]), request)
    has_header = len(known) > 1 or (bool(known) and (best == "\t" or known[0].isascii()))
    is_table = has_header or (best in ("\t", "_!_") and _has_one_text(rows))
    return best if is_table and len(rows) > 1 else None


def _loose_rows(lines: list[str], separator: str) -> list[Row]:
    if not any(separator in line for line in lines):
        return []
    rows = [line.split(separator) for line in lines]
    if len(separator) == 1:
        csv.field_size_limit(MAX_ROW_LENGTH)
        with suppress(csv.Error):
            # The better of the two readings counts, as quotes may be mere text.
            parsed = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            rows = max(rows, parsed, key=_regularity)
    return [row for row in rows if width_of(row)]


def _score(rows: list[Row], request: Request) -> tuple[int, float]:
    """How many usual column names the separator lays bare, and how regular it makes the rows."""
    width = usual_width([len(row) for row in rows])
    headers = (
        row
        for i, row in enumerate(rows[:TITLE_ROWS])
        if len(row) > 1 and (len(row) == width or not i)
    )
    names = max((len(known_names(cells_of(row), request)) for row in headers), default=0)
    return names, _regularity(rows)


def _regularity(rows: list[Row]) -> float:
    lengths = [len(row) for row in rows if width_of(row)]
    width = usual_width(lengths)
    return lengths.count(width) / len(lengths) if width > 1 else 0.0


def _has_one_text(rows: list[Row]) -> bool:
    """Whether every column but one holds numbers, codes or a few values over and over."""
    width = usual_width([width_of(row) for row in rows])
    regular = {tuple(row[:width]) for row in rows if width_of(row) == width}
    if width < 2 or len(regular) < 0.5 * len(set(map(tuple, rows))):
        return False
    prose = [
        cells
        for cells in zip(*regular, strict=True)
        if not is_categorical(cells) and any(HAN.search(c) or " " in c.strip() for c in cells)
    ]
    return len(prose) <= 1


def _names_its_columns(rows: list[Row]) -> bool:
    """Whether the rows are all alike in width, under a first row of short cells."""
    return len(rows) > 1 and _regularity(rows) == 1 and all(len(cell) <= 20 for cell in rows[0])


class Splitter:
    """Splits blocks of lines into rows, and never lets a stray quote merge two of them."""

    def __init__(
        self, blocks: Iterator[list[str]], separator: str, request: Request, report: Report
    ) -> None:
        self._blocks, self._separator, self._report = blocks, separator, report
        self._quotes = len(separator) == 1 and request.quotes is not False
        # CSV has a standard that quotes are held to. In other files they are often mere text.
        self._strict = request.quotes or separator in (",", ";")
        self._spaced: bool | None = None
        self._lines: list[str] = []  # read, and not yet split
        self._number = 1  # of the first of those
        self._literal_until = 0  # lines before this one follow a quote that never closed
        csv.field_size_limit(MAX_ROW_LENGTH)

    def batches(self, done: Callable[[], float | None]) -> Iterator[Batch]:
        while self._lines or self._read_more():
            if self._spaced is None:
                top = next((line for line in self._lines if self._separator in line), "")
                self._spaced = top.count(self._separator + " ") == top.count(self._separator) > 0
            rows = self._split_block()
            if rows is None:
                numbers, rows, taken = self._split_each()
                batch = Batch(numbers, rows, done())
            else:
                taken = len(rows)
                batch = Batch(range(self._number, self._number + taken), rows, done())
            if self._separator in (",", "\t") and _ESCAPED.search("\n".join(self._lines)):
                rows[:] = [list(map(_unescaped, r)) if "'" in "".join(r) else r for r in rows]
            del self._lines[:taken]
            self._number += taken
            yield batch

    def _read_more(self) -> bool:
        block = next(self._blocks, [])
        self._lines += block
        return bool(block)

    def _parse(self, lines: Iterator[str] | Sequence[str]) -> Iterator[Row]:
        if not self._quotes:
            return (line.split(self._separator) for line in lines)
        spaced = bool(self._spaced)
        return csv.reader(lines, delimiter=self._separator, strict=True, skipinitialspace=spaced)

    def _split_block(self) -> list[Row] | None:
        """The usual case, at the speed of C: each line is one well-formed row."""
        with suppress(csv.Error):
            rows = list(self._parse(self._lines))
            if len(rows) == len(self._lines):
                return rows
        return None

    def _split_each(self) -> tuple[list[int], list[Row], int]:
        numbers, rows, at, end = [], [], 0, len(self._lines)
        while at < end:
            row, span = self._row_at(at)
            numbers.append(self._number + at)
            rows.append(row)
            at += span
        return numbers, rows, at

    def _row_at(self, at: int) -> tuple[Row, int]:
        """The row that starts on line `at`, and the number of lines that it takes."""
        line, number = self._lines[at], self._number + at
        literal = line.split(self._separator)
        if '"' not in line or number < self._literal_until:
            return literal, 1
        taken: list[str] = []
        try:
            row = next(self._parse(self._lines_from(at, taken)))
        except csv.Error:
            if self._strict and (len(taken) > 1 or line.count('"') % 2):
                raise self._report.error(
                    "a quote opens here and is not closed where its cell ends. Mend the line, "
                    f"or add {option('quotes', False)} if quote marks are part of the texts.",
                    number,
                ) from None
            self._literal_until = number + len(taken) - 1
            return literal, 1
        if len(taken) > 1:
            separators = min(taken[0].count(self._separator), taken[-1].count(self._separator))
            if not self._strict and separators >= len(row) - 1 > 0:
                raise self._report.error(
                    f"quotes here and on line {number + len(taken) - 1} enclose what look like "
                    f"whole rows. Add {option('quotes', True)} if they are one row, "
                    f"or {option('quotes', False)} if not.",
                    number,
                )
            self._report.count("rows with line breaks inside quotes", [number])
        return row, len(taken)

    def _lines_from(self, at: int, taken: list[str]) -> Iterator[str]:
        length = 0
        while length <= MAX_ROW_LENGTH and (at < len(self._lines) or self._read_more()):
            taken.append(self._lines[at])
            length += len(taken[-1]) + 1
            at += 1
            yield taken[-1] + "\n"


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
