"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import msgspec

from fenlei.data.grid import Batch, read_grid
from fenlei.data.source import Source
from fenlei.data.table import CHUNK_ROWS, Chunk, Report, Table, quoted, slices

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OPENS_WITH_OBJECT = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_ARRAY_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_VALUE_ON_EACH_LINE = re.compile(r'\s*[{\["][^\n]*[}\]"][ \t]*\n\s*[{\["]')

_decode = msgspec.json.Decoder().decode


def matches(source: Source) -> bool:
    is_named = source.suffix in (".json", *_LINES_SUFFIXES)
    return is_named or bool(_OPENS_WITH_OBJECT.match(source.opening))


def read(source: Source) -> Iterator[Table]:
    report, opening = source.report, source.opening
    named_lines = source.suffix in _LINES_SUFFIXES and not _ARRAY_OF_OBJECTS.match(opening)
    if named_lines or _VALUE_ON_EACH_LINE.match(opening):
        report.choices.insert(0, "JSON Lines")
        yield Table(report, _chunks(_line_batches(source), source))
    else:
        report.choices.insert(0, "JSON")
        yield records_table(_records(document_of(source), report), source)


def document_of(source: Source) -> Any:
    text = source.whole_text()
    return _parse(text, 1, source.report) if text.strip() else []


def records_table(records: list[Any], source: Source) -> Table:
    """A table of objects, lists or texts that are already in memory."""
    source.report.unit = "record"
    total = len(records)
    batches = (
        Batch(range(1, total + 1)[part], records[part], min(part.stop / total, 1))
        for part in slices(total, CHUNK_ROWS)
    )
    return Table(source.report, _chunks(batches, source))


def _chunks(batches: Iterator[Batch], source: Source) -> Iterator[Chunk]:
    report = source.report
    if (first := next(batches, None)) is None:
        return iter(())
    if isinstance(first.rows[0], list):
        return read_grid(_lists(chain([first], batches), report), source.request, report)
    report.has_columns &= isinstance(first.rows[0], dict)
    return _objects(chain([first], batches), report)


def _line_batches(source: Source) -> Iterator[Batch]:
    for numbers, lines in source.filled_lines():
        values = list(map(_parse, lines, numbers, repeat(source.report)))
        yield Batch(numbers, values, source.done())


def _parse(text: str, line: int, report: Report) -> Any:
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return _parse_slowly(text, line, report)


def _parse_slowly(text: str, line: int, report: Report) -> Any:
    """Python's own parser takes the NaN that it writes, and says on which line a fault is."""
    try:
        value = json.loads(text, parse_constant=lambda _: None, strict=False)
        msgspec.json.encode(value)
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})."
        raise report.error(problem, line + error.lineno - 1) from None
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start]).strip("'")
        line += text.count("\n", 0, max(text.lower().find(half), 0))
        raise report.error(f"holds half of a character ({half}). Remove it.", line) from None
    except (RecursionError, ValueError):
        raise report.error("holds JSON that is too deep, or a number too long.", line) from None
    return value


def _records(document: Any, report: Report) -> list[Any]:
    """The rows of a document: a list, a list inside an object, or an object of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    tables = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(tables) > 1:
        raise report.error(f"holds several tables ({quoted(tables)}). Save each in its own file.")
    if tables:
        report.choices.append(f"records under {quoted(tables)}")
        return list(document[tables[0]])
    values = list(document.values())
    if all(isinstance(value, list) for value in values):
        if len(set(map(len, values))) > 1:
            raise report.error("its columns differ in length. Give one object for each row.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if all(isinstance(value, dict) for value in values):
        # pandas writes {column: {row: cell}} by default, and {row: {column: cell}} on request.
        if not all(key.isdigit() for key in values[0]):
            return values
        rows: dict[str, dict[str, Any]] = {}
        for name, cells in document.items():
            for key, cell in cells.items():
                rows.setdefault(key, {})[name] = cell
        return list(rows.values())
    return [document]


def _lists(batches: Iterable[Batch], report: Report) -> Iterator[Batch]:
    for batch in batches:
        _expect(list, "a list, as the first row is", batch.numbers, batch.rows, report)
        yield batch


def _objects(batches: Iterable[Batch], report: Report) -> Iterator[Chunk]:
    names: dict[str, Any] = {}  # every key so far, in order
    for batch in batches:
        values: list[Any] = batch.rows
        rows = [{"text": row} if isinstance(row, str | None) else row for row in values]
        _expect(dict, "an object or a text", batch.numbers, rows, report)
        names |= dict.fromkeys(chain.from_iterable(rows))
        for part in slices(len(rows), report.rows_per_chunk(len(names))):
            columns = {name: [row.get(name) for row in rows[part]] for name in names}
            yield Chunk(batch.numbers[part], columns, batch.done)


def _expect(kind: type, what: str, numbers: Sequence[int], rows: list[Any], report: Report) -> None:
    for number, row in zip(numbers, rows, strict=True):
        if not isinstance(row, kind):
            raise report.error(f"is not {what}.", number)
