"""From label cells to class names."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain, compress
from pathlib import Path
from unicodedata import normalize

import msgspec

from fenlei.data.checks import check_label
from fenlei.data.columns import FLAG_VALUES, LabelColumns
from fenlei.data.hierarchy import paths_of
from fenlei.data.nested import cells_named
from fenlei.data.options import Request
from fenlei.data.source import STDIN, File, open_source
from fenlei.data.table import Chunk, Labels, Report, as_text, as_texts, quoted
from fenlei.errors import option
from fenlei.spec import LEVEL_SEPARATOR, MAX_LABELS

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")
_CELL_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
_LIST_MARKS = re.compile("[,，;；、]")
_FLAG_LIST = re.compile(r"[01](?:[ ,][01]){2,}")


class LabelReader:
    """Gives each row its labels: None if it has none, and () if it says that none apply."""

    def __init__(self, columns: LabelColumns, request: Request, report: Report) -> None:
        self._columns, self._report = columns, report
        self._separator = "|" if request.label_separator is None else request.label_separator
        self._splits_items = bool(request.label_separator)
        self._parsed: dict[str, Labels | None] = {}
        self._paths: dict[tuple[Labels | None, ...], Labels | None] = {}
        self._classes: set[str] = set()

    def read(self, chunk: Chunk) -> list[Labels | None]:
        columns = [as_texts(cells_named(name, chunk.columns)) for name in self._columns.names]
        if self._columns.flags:
            rows = zip(chunk.numbers, zip(*columns, strict=True), strict=True)
            return [self._flagged(number, cells) for number, cells in rows]
        for cell in sorted(set(chain(*columns)) - self._parsed.keys()):
            self._parsed[cell] = labels = self._parse(cell)
            for label in labels or ():
                if self._separator:
                    check_label(label, self._columns, self._report)
                self._classes.update(_LIST_MARKS.split(label))  # as it may yet prove to be a list
        if len(self._classes) > MAX_LABELS:
            raise self._report.error(
                f"{quoted(self._columns.names)} holds more than {MAX_LABELS:,} classes, which is "
                f"the limit. If it is not the label, choose another with {option('label_column')}."
            )
        parsed = [list(map(self._parsed.__getitem__, cells)) for cells in columns]
        if len(parsed) == 1:
            return parsed[0]
        if self._columns.levels:
            return list(map(self._joined, chunk.numbers, zip(*parsed, strict=True)))
        return [_unique(chain(*filter(None, row))) or None for row in zip(*parsed, strict=True)]

    def _joined(self, number: int, levels: tuple[Labels | None, ...]) -> Labels | None:
        if levels not in self._paths:
            try:
                self._paths[levels] = paths_of(levels, self._columns.names)
            except ValueError as error:
                advice = "Several label columns are the levels of a tree, from the top"
                raise self._report.error(f"{error}. {advice}: mend the row.", number) from None
        return self._paths[levels]

    def _flagged(self, number: int, cells: tuple[str, ...]) -> Labels:
        try:
            flags = [FLAG_VALUES[cell.strip().lower()] for cell in cells]
        except KeyError as error:
            problem = f"{quoted(error.args)} stands in a column of 0s and 1s."
            raise self._report.error(problem, number) from None
        return tuple(compress(self._columns.names, flags))

    def _parse(self, cell: str) -> Labels | None:
        cell = cell.strip()
        if not self._separator:
            return _unique([_cleaned(cell)]) or None
        if (items := _items(cell)) is None:
            return _unique(map(_cleaned, cell.split(self._separator))) or None
        if self._splits_items:
            items = [part for item in items for part in item.split(self._separator)]
        return _unique(map(_cleaned, items))


def _items(cell: str) -> list[str] | None:
    """The items of a cell that is a list, as JSON or pandas writes one."""
    if _FLAG_LIST.fullmatch(cell):
        cell = f"[{cell.replace(' ', ',')}]"
    elif cell.startswith('{"choices":'):  # Label Studio's flat exports
        cell = cell.removeprefix('{"choices":').removesuffix("}").strip()
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(msgspec.DecodeError, RecursionError):
            items = msgspec.json.decode(cell if '"' in cell else cell.replace("'", '"'))
            if len(items) > 2 and all(item in (0, 1) for item in items):
                items = compress(range(len(items)), items)  # a 0 or 1 for every class
            return list(map(as_text, items))
    return None


def split_lists(found: Collection[Labels]) -> dict[Labels, Labels]:
    """Labels such as `a,b` split up, if the file shows that its commas join classes."""
    names = set(chain(*found))
    has_paths = any(LEVEL_SEPARATOR in name for name in names)
    # In PaddleNLP's trees only "," joins, and a level's name may hold the other marks.
    marks = re.compile(",") if has_paths else _LIST_MARKS
    parts = {name: _unique(map(_cleaned, marks.split(name))) for name in names}
    uses = Counter(chain(*parts.values()))
    lists = {name: pieces for name, pieces in parts.items() if len(pieces) > 1}
    # Chinese commas stand inside the names of classes too, so there every part must recur.
    proven = sum(
        has_paths or (any if "," in name else all)(uses[piece] > 1 for piece in pieces)
        for name, pieces in lists.items()
    )
    if 2 * proven <= len(lists):
        return {}
    return {labels: _unique(chain(*map(parts.__getitem__, labels))) for labels in found}


def name_classes(
    found: Collection[Labels], path: Path, request: Request, report: Report
) -> dict[Labels, Labels]:
    """Numeric labels replaced by their names, if a file gives them."""
    labels = set(chain(*found))
    file = Path(request.class_names or path.parent / "class.txt")
    is_implied = path != STDIN and labels and all(map(str.isdecimal, labels)) and file.is_file()
    if not (request.class_names or is_implied):
        return {}
    names = _read_class_names(file)
    if unknown := sorted(labels - names.keys() - set(names.values())):
        problem = f"{file} has no name for the label {quoted(unknown)} (its first line is label 0)"
        if request.class_names:
            raise report.error(f"{problem}. Add it, or write each line as: label name.")
        report.choices.append(f"labels stay numbers, as {problem}")
        return {}
    report.choices.append(f"class names from {file}")
    return {row: _unique(names.get(label, label) for label in row) for row in found}


def look_alikes(found: Collection[Labels]) -> list[str]:
    """Classes whose names differ only in case, width or a last full stop: likely slips."""
    spellings = defaultdict(list)
    for name in sorted(set(chain(*found))):
        spellings[normalize("NFKC", name).casefold().rstrip(".。")].append(name)
    return [name for names in spellings.values() if len(names) > 1 for name in names]


def _read_class_names(file: Path) -> dict[str, str]:
    """Lines of `name`, numbered from 0, or of `label name` or `name number`."""
    with open_source(File(file), Request()) as source:
        lines = [line.strip() for line in source.whole_text().strip().split("\n")]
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
