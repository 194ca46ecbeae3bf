"""Excel and WPS workbooks."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import python_calamine as calamine

from fenlei.data.columns import find_name
from fenlei.data.grid import Batch, Row, read_grid
from fenlei.data.options import Request
from fenlei.data.source import ZIP_START, Source
from fenlei.data.table import CHUNK_ROWS, Report, Table, quoted, slices
from fenlei.errors import option

# Python 3.10 gets an older calamine, which always loads merged cells and reads #N/A as empty.
_IS_RECENT = hasattr(calamine, "CellError")
_LOADING: dict[str, Any] = {"load_merged_cells": True} if _IS_RECENT else {}
_CONVERTING: dict[str, Any] = {"preserve_errors": True} if _IS_RECENT else {}

CHOICES_SHEET = "fenlei_labels"  # holds the drop-down list of a workbook from `suggest`

_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_XLS_START = b"\xd0\xcf\x11\xe0"
# A workbook is a zip archive too. The name of the first member, at byte 30, tells them apart.
_FIRST_MEMBER = re.compile(rb"\[Content_Types|_rels/|docProps/|customXml/|xl/|mimetype")


def matches(source: Source) -> bool:
    if source.head.startswith(ZIP_START):
        return source.suffix in _SUFFIXES or bool(_FIRST_MEMBER.match(source.head, 30))
    return source.head.startswith(_XLS_START)


def read(source: Source) -> Iterator[Table]:
    request, report = source.request, source.report
    if source.head.startswith(_XLS_START) and not _IS_RECENT:
        # That release believes the sizes in a damaged file, and so can use up all memory.
        raise report.error(
            "is an .xls workbook, or one with a password. Reading .xls needs Python 3.11 or "
            "later. Save it as .xlsx or .csv, without a password."
        )
    file = source.whole_bytes()
    with _workbook_errors(report):
        if source.head.startswith(ZIP_START):
            with zipfile.ZipFile(file) as archive:
                source.check_unpacked(sum(entry.file_size for entry in archive.infolist()))
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet and sheet.name != CHOICES_SHEET
        ]
        chosen = _given_sheets(names, request, report) or _filled_sheets(book, names)
    if len(chosen) > 1 and not request.sheet:
        raise report.error(
            f"{len(chosen)} sheets hold data ({quoted(chosen)}). "
            f"Choose one, as in {option('sheet', chosen[0])}, or name several."
        )
    for name in chosen or names[:1]:
        sheet_report = Report(report.name, "row", [f'sheet "{name}"'])
        if len(chosen) > 1:
            sheet_report.name += f" [{name}]"
        if request.sheet and (others := [other for other in names if other not in chosen]):
            sheet_report.choices.append(f"sheets not read: {quoted(others)}")
        with _workbook_errors(report):
            rows, first = _rows(book, name, sheet_report)
        yield Table(sheet_report, read_grid(_batches(rows, first), request, sheet_report))


def _given_sheets(names: list[str], request: Request, report: Report) -> list[str]:
    chosen = []
    for given in request.sheet:
        if (name := find_name(given, names)) is None:
            problem = f'{option("sheet")}: there is no "{given}"'
            raise report.error(f"{problem}. The sheets are {quoted(names)}.")
        chosen.append(name)
    return list(dict.fromkeys(chosen))


def _filled_sheets(book: calamine.CalamineWorkbook, names: list[str]) -> list[str]:
    if len(names) == 1:
        return names  # not worth parsing twice
    return [name for name in names if book.get_sheet_by_name(name, **_LOADING).height]


def _rows(book: calamine.CalamineWorkbook, name: str, report: Report) -> tuple[list[Row], int]:
    """A sheet's rows with merged cells filled downwards, and the number of the first."""
    sheet = book.get_sheet_by_name(name, **_LOADING)
    top, left = sheet.start or (0, 0)
    rows: list[Row] = sheet.to_python(**_CONVERTING)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if 0 <= first - top < sheet.height and 0 <= column - left < sheet.width:
            below = rows[first - top + 1 : last - top + 1]
            for row in below:
                row[column - left] = rows[first - top][column - left]
            report.count("merged cells, filled", range(first + 2, first + 2 + len(below)))
    return rows, top + 1


def _batches(rows: list[Row], first: int) -> Iterator[Batch]:
    numbers = range(first, first + len(rows))
    for part in slices(len(rows), CHUNK_ROWS):
        cells = [list(map(_as_typed, row)) for row in rows[part]]
        yield Batch(numbers[part], cells, min(part.stop / len(rows), 1))


def _as_typed(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e21:
        return int(Decimal(repr(cell)))  # int(cell) would make up the last digits of a long id
    return cell.value if _IS_RECENT and isinstance(cell, calamine.CellError) else cell


@contextmanager
def _workbook_errors(report: Report) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError as error:
        raise report.error("is locked with a password. Save a copy without one.") from error
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError, OSError) as error:
        raise report.error(
            f"cannot be read as a workbook ({error}). If it is one, open it and save it again."
        ) from error
