"""Chunks of columns, written as JSON Lines, CSV, TSV, xlsx or Parquet."""

import csv
import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import msgspec

from fenlei._util.files import StrPath, written_whole
from fenlei.data.formats.delimited import FORMULA
from fenlei.data.formats.parquet import write_parquet
from fenlei.data.limits import EXCEL_CELL_LENGTH, EXCEL_ROWS, MAX_COLUMNS
from fenlei.data.table import Columns, as_text, as_texts, quoted
from fenlei.errors import OutputError

SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")

_FORMULA_AFTER_NUL = re.compile(f"\0(?:{FORMULA.pattern})")  # one search for a whole column
_PLAIN_NUMBER = re.compile(r"[-+]\d+(?:\.\d+)?")
_DATE_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
}

_encode_lines = msgspec.json.Encoder(enc_hook=str).encode_lines


def check_format(path: StrPath) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise OutputError(f"{path}: the name must end in one of {', '.join(_WRITERS)}.")


def check_fits_excel(rows: int, path: StrPath) -> None:
    if rows >= EXCEL_ROWS:
        raise OutputError(
            f"{path}: the input has more rows than the {EXCEL_ROWS - 1:,} that Excel holds. "
            "Write .csv, .jsonl or .parquet."
        )


def write_table(chunks: Iterable[Columns], path: StrPath) -> None:
    """Write the format that `path` ends in, whole or not at all.

    Args:
        chunks: The rows in parts, each a dict from a column's name to its cells.
        path: A name that ends in .jsonl, .csv, .tsv, .xlsx or .parquet. A file there is replaced.
    """
    path = Path(path)
    check_format(path)
    with written_whole(path) as draft:
        try:
            _WRITERS[path.suffix.lower()](chunks, draft)
        except OutputError as error:
            raise OutputError(f"{path}: not written: {error}") from error


def write_json_lines(chunks: Iterable[Columns], file: BinaryIO) -> None:
    for columns in chunks:
        if columns:
            file.write(_encode_lines(list(map(_row_type(tuple(columns)), *columns.values()))))
            file.flush()


@lru_cache(maxsize=1)
def _row_type(names: tuple[str, ...]) -> Callable[..., object]:
    """A Struct is built and encoded in C: faster than a dict, or than a detour through Polars."""
    fields = {f"field{position}": name for position, name in enumerate(names)}
    try:
        return msgspec.defstruct("Row", fields, rename=fields, gc=False)
    except ValueError:  # a Struct's names cannot hold what JSON must escape
        return lambda *cells: dict(zip(names, cells, strict=True))


def _write_json_lines(chunks: Iterable[Columns], path: Path) -> None:
    with path.open("wb") as file:
        write_json_lines(chunks, file)


def _under_one_header(chunks: Iterable[Columns]) -> Iterator[list[list[Any]]]:
    """Columns in a fixed order, starting with a chunk that is the header."""
    names: list[str] = []
    for columns in chunks:
        if not names:
            names = list(columns)
            yield [[name] for name in names]
        if late := [name for name in columns if name not in names]:
            raise OutputError(
                f"the column {quoted(late)} first appears far down the input, after the header "
                "was written. Write .jsonl or .parquet."
            )
        empty = [None] * max(map(len, columns.values()), default=0)
        yield [columns.get(name, empty) for name in names]


def _write_delimited(chunks: Iterable[Columns], path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        # Excel takes a file for UTF-8 only after this mark. utf-8-sig would slow every row.
        file.write("\ufeff")
        writer = csv.writer(file, delimiter=separator)
        for columns in _under_one_header(chunks):
            writer.writerows(zip(*map(never_formulas, columns), strict=True))


def never_formulas(cells: list[Any]) -> list[Any]:
    kinds = set(map(type, cells))
    if kinds <= {int, float, type(None)}:
        return cells
    texts = cells if kinds == {str} else as_texts(cells)
    if not _FORMULA_AFTER_NUL.search("\0".join(["", *texts])):
        return texts
    return [f"'{t}" if FORMULA.match(t) and not _PLAIN_NUMBER.fullmatch(t) else t for t in texts]


def write_xlsx(
    chunks: Iterable[Columns], path: Path, prepare: Callable[[Any, Any], None] | None = None
) -> None:
    """`prepare` is given XlsxWriter's workbook and sheet, before any row is written."""
    import xlsxwriter

    # The library keeps rows in temporary files, and leaves them behind if it is interrupted.
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder, path.open("wb") as file:
        book = xlsxwriter.Workbook(
            file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        )
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, MAX_COLUMNS - 1, 20)  # a date in a narrow column shows as ####
        formats = {kind: book.add_format({"num_format": f}) for kind, f in _DATE_FORMATS.items()}
        rows = (row for columns in _under_one_header(chunks) for row in zip(*columns, strict=True))
        try:
            if prepare:
                prepare(book, sheet)
            for number, row in enumerate(rows):
                if number >= EXCEL_ROWS or len(row) > MAX_COLUMNS:
                    raise OutputError("Excel holds fewer rows or columns. Write .csv.")
                for position, cell in enumerate(row):
                    _write_cell(sheet, number, position, cell, formats)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError inside, such as a full disk
        finally:
            sheet.row_data_fh.close()  # or Windows could not remove the folder


def _write_cell(sheet: Any, row: int, column: int, cell: Any, formats: dict[Any, Any]) -> None:
    kind = type(cell)
    if kind is bool:
        sheet.write_boolean(row, column, cell)
    elif (kind is int and abs(cell) < 10**15) or (kind is float and math.isfinite(cell)):
        sheet.write_number(row, column, cell)  # Excel keeps 15 digits, so a long id goes as text
    elif (
        kind in formats and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1901) > 1900
    ):
        sheet.write_datetime(row, column, cell, formats[kind])
    elif len(text := as_text(cell)) > EXCEL_CELL_LENGTH:
        raise OutputError(
            f"row {row + 1} has a cell longer than the {EXCEL_CELL_LENGTH:,} characters that Excel "
            "holds. Write .csv, .jsonl or .parquet."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup, and paste it into the sheet's XML.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, column, text)


_WRITERS: dict[str, Callable[[Iterable[Columns], Path], None]] = {
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".xlsx": write_xlsx,
    ".parquet": write_parquet,
}
