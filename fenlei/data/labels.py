"""From label cells to class names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, compress
from pathlib import Path
from unicodedata import normalize

import msgspec

from fenlei.data.columns import FLAG_VALUES, LabelColumns
from fenlei.data.options import ReadOptions
from fenlei.data.source import STDIN, read_text
from fenlei.data.table import Chunk, Report, as_text, as_texts, quoted
from fenlei.spec import MAX_LABELS

Labels = tuple[str, ...]

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")
_CELL_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
_LIST_MARKS = re.compile("[,，;；、]")


class LabelReader:
    """Gives each row its labels: None if it has none, and () if it says that none apply."""

    def __init__(self, columns: LabelColumns, options: ReadOptions, report: Report) -> None:
        self._columns, self._report = columns, report
        self._separator = "|" if options.label_separator is None else options.label_separator
        self._parsed: dict[str, Labels | None] = {}
        self._classes: set[str] = set()

    def read(self, chunk: Chunk) -> list[Labels | None]:
        columns = [as_texts(chunk.columns[name]) for name in self._columns.names]
        if self._columns.flags:
            rows = zip(chunk.numbers, zip(*columns, strict=True), strict=True)
            return [self._flagged(number, cells) for number, cells in rows]
        for cell in set(chain(*columns)) - self._parsed.keys():
            self._parsed[cell] = labels = self._parse(cell)
            self._classes.update(labels or ())
        if len(self._classes) > MAX_LABELS:
            raise self._report.error(
                f"{quoted(self._columns.names)} holds more than {MAX_LABELS:,} classes, which is "
                "the limit. If it is not the label, choose another with --label-column."
            )
        parsed = [list(map(self._parsed.__getitem__, cells)) for cells in columns]
        if len(parsed) == 1:
            return parsed[0]
        return [_unique(chain(*filter(None, row))) or None for row in zip(*parsed, strict=True)]

    def _flagged(self, number: int, cells: tuple[str, ...]) -> Labels:
        try:
            flags = [FLAG_VALUES[cell.strip().lower()] for cell in cells]
        except KeyError as error:
            problem = f"{quoted(error.args)} stands in a column of 0s and 1s."
            raise self._report.error(problem, number) from None
        return tuple(compress(self._columns.names, flags))

    def _parse(self, cell: str) -> Labels | None:
        cell = cell.strip()
        if self._separator and cell.startswith("[") and cell.endswith("]"):
            with suppress(msgspec.DecodeError, RecursionError):
                # pandas saves a list as Python writes it.
                items = msgspec.json.decode(cell if '"' in cell else cell.replace("'", '"'))
                if len(items) > 2 and all(item in (0, 1) for item in items):
                    items = compress(range(len(items)), items)  # a 0 or 1 for every class
                return _unique(_cleaned(as_text(item)) for item in items)
        parts = cell.split(self._separator) if self._separator else [cell]
        return _unique(map(_cleaned, parts)) or None


def split_lists(found: set[Labels], options: ReadOptions) -> dict[Labels, Labels]:
    """Labels such as `a,b` split up, if the file shows that its commas join classes."""
    if options.label_separator is not None:
        return {}
    names = set(chain(*found))
    parts = {name: _unique(map(_cleaned, _LIST_MARKS.split(name))) for name in names}
    lists = [pieces for pieces in parts.values() if len(pieces) > 1]
    if 2 * sum(names.issuperset(pieces) for pieces in lists) <= len(lists):
        return {}
    return {labels: _unique(chain(*map(parts.__getitem__, labels))) for labels in found}


def name_classes(
    found: set[Labels], path: Path, options: ReadOptions, report: Report
) -> dict[Labels, Labels]:
    """Numeric labels replaced by their names, if a file gives them."""
    labels = set(chain(*found))
    file = Path(options.class_names or path.parent / "class.txt")
    is_implied = path != STDIN and labels and all(map(str.isdecimal, labels)) and file.is_file()
    if not (options.class_names or is_implied):
        return {}
    names = _read_class_names(file)
    if unknown := sorted(labels - names.keys() - set(names.values())):
        problem = f"{file} has no name for the label {quoted(unknown)} (its first line is label 0)"
        if options.class_names:
            raise report.error(f"{problem}. Add it, or write each line as: label name.")
        report.choices.append(f"labels stay numbers, as {problem}")
        return {}
    report.choices.append(f"class names from {file}")
    return {row: _unique(names.get(label, label) for label in row) for row in found}


def look_alikes(found: set[Labels]) -> list[str]:
    """Classes whose names differ only in case, width or a last full stop: likely slips."""
    spellings = defaultdict(list)
    for name in sorted(set(chain(*found))):
        spellings[normalize("NFKC", name).casefold().rstrip(".。")].append(name)
    return [name for names in spellings.values() if len(names) > 1 for name in names]


def _read_class_names(file: Path) -> dict[str, str]:
    """Lines of `name`, numbered from 0, or of `label name` or `name number`."""
    lines = [line.strip() for line in read_text(file, None).strip().split("\n")]
    for pattern in (
        r"(?P<key>[A-Z]*\d+)[\s,:：]+(?P<name>.+)",
        r"(?P<name>.+)[\s,:：](?P<key>\d+)",
    ):
        matches = [match for line in lines if (match := re.fullmatch(pattern, line))]
        if len(matches) == len(lines):
            return {match["key"]: match["name"].strip() for match in matches}
    return {str(number): line for number, line in enumerate(lines) if line}


def _cleaned(label: str) -> str:
    label = label.strip().strip("\ufeff\u200b").strip()
    if whole := _WHOLE_NUMBER.fullmatch(label):
        return whole[1]
    return "" if label in _CELL_ERRORS else label


def _unique(labels: Iterable[str]) -> Labels:
    return tuple(dict.fromkeys(filter(None, labels)))
