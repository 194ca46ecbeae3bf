"""A file's rows as texts and labels."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, repeat
from os import PathLike
from pathlib import Path
from typing import Any, cast

from fenlei._util.files import StrPath
from fenlei.data.checks import LabelledRows
from fenlei.data.columns import (
    LabelColumns,
    choose_labels,
    choose_text,
    has_names,
    texts_of,
)
from fenlei.data.hierarchy import deepest_paths
from fenlei.data.inputs import tables_by_path
from fenlei.data.labels import LabelReader, look_alikes, name_classes, split_lists
from fenlei.data.nested import cells_named
from fenlei.data.options import ReadOptions, Request
from fenlei.data.table import Chunk, Labels, Report, Table, as_texts, beside, quoted
from fenlei.errors import DataError, InputError, option
from fenlei.spec import MAX_LABELS

_DEFAULTS = ReadOptions()
_TOTALS = ("total", "合计", "总计", "合計", "總計")


@dataclass(frozen=True)
class Dataset:
    """Texts and their labels, with an account of where they came from.

    Attributes:
        texts: The texts, trimmed. None is empty.
        labels: A tuple for each text. It holds one label, unless the data is multi-label.
        rows: Each row's line or row number in its file.
        source: The files' names.
        notes: What was chosen and left out, for people to read.
        hierarchy: Whether the files gave labels as paths of a tree, such as "parent##child".
        text_columns: The columns that the text came from, joined by `TEXT_JOINER`. Empty if the
            files do not name their columns, or do not all use the same.
        label_columns: Likewise, the columns that the labels came from.
        cells: Each row's cells in those columns, if they were asked for.
    """

    texts: list[str]
    labels: list[Labels]
    rows: Sequence[int]
    source: str
    notes: list[str]
    hierarchy: bool = False
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    cells: dict[str, list[str]] = field(default_factory=dict)

    def fingerprint(self) -> str:
        """Equal for the same texts and labels, in any order and from any kind of file."""
        rows = sorted(zip(self.texts, map(sorted, self.labels), strict=True))
        digest = hashlib.sha256()
        for text, labels in rows:
            digest.update("\0".join([text, *labels, "\n"]).encode(errors="surrogatepass"))
        return digest.hexdigest()[:16]

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        """The rows of `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        return Dataset(
            texts=[text for part in parts for text in part.texts],
            labels=[labels for part in parts for labels in part.labels],
            rows=array("q", chain.from_iterable(part.rows for part in parts)),
            source=", ".join(part.source for part in parts),
            notes=[note for part in parts for note in part.notes],
            hierarchy=any(part.hierarchy for part in parts),
            text_columns=_shared({part.text_columns for part in parts}),
            label_columns=_shared({part.label_columns for part in parts}),
            cells={
                name: [cell for part in parts for cell in part.cells[name]]
                for name in _shared({tuple(part.cells) for part in parts})
            },
        )


def read_labelled(
    paths: StrPath | Sequence[StrPath],
    options: ReadOptions = _DEFAULTS,
    *,
    multi_label: bool = False,
    hierarchy: bool | None = None,
    training: bool = False,
    remembered: Sequence[str] = (),
    remembered_labels: Sequence[str] = (),
    keep_cells: bool = False,
) -> Dataset:
    """Read texts and labels. Rows that lack either are left out, and counted in the notes.

    Args:
        paths: A file, a folder or a zip archive, or several. "-" is standard input.
        options: What the files do not make plain, such as the label's column.
        multi_label: A row may have several labels.
        hierarchy: Whether several label columns are the levels of a tree, or each holds a label.
            By default they are levels, unless `multi_label` is set.
        training: Refuse a file with hardly two rows of any class, as a test file may be.
        remembered: A model's text columns. They are used if `options` names none and the file has
            them all. If there are several, a file with other named columns is refused.
        remembered_labels: A model's label columns, used if the file has them all.
        keep_cells: Also give the text's and the labels' columns as the file has them.

    Raises:
        DataError: A file cannot be read, leaves a choice open, or is no classification set.

    Example:
        data = read_labelled("工单.xlsx", ReadOptions(text_column=["标题", "正文"]))
    """
    request = _request(
        options,
        multi_label=multi_label,
        hierarchy=hierarchy,
        training=training,
        remembered=remembered,
        remembered_labels=remembered_labels,
        keep_cells=keep_cells,
    )
    data = Dataset.joined(_read_paths(paths, request))
    if not data.texts:
        raise DataError(f"{data.source}: has no row with both a text and a label.")
    if len(set(chain(*set(data.labels)))) > MAX_LABELS:
        raise DataError(f"{data.source}: more than {MAX_LABELS:,} classes, which is the limit.")
    return data


def read_as_found(
    paths: StrPath | Sequence[StrPath],
    options: ReadOptions = _DEFAULTS,
    *,
    hierarchy: bool | None = None,
) -> list[Dataset]:
    """Like `read_labelled`, path by path, and rows may have one label, several, or none at all."""
    return _read_paths(paths, _request(options, hierarchy=hierarchy))


def read_texts(
    path: StrPath, options: ReadOptions = _DEFAULTS, *, remembered: Sequence[str] = ()
) -> list[str]:
    """Read the text of every row, empty ones too. The file need not have labels.

    Args:
        path: A file, a folder or a zip archive. "-" is standard input.
        options: What the file does not make plain, such as the text's column.
        remembered: A model's text columns, as for `read_labelled`.
    """
    chunks = stream_texts(path, options, [], remembered=remembered)
    return [text for _, texts in chunks for text in texts]


def stream_texts(
    path: StrPath,
    options: ReadOptions,
    reports: list[Report],
    *,
    most_rows: int = 2**31,
    remembered: Sequence[str] = (),
) -> Iterator[tuple[Chunk, list[str]]]:
    """Chunks of rows with their texts, in constant memory. Each table's report joins `reports`.

    The data files of a folder are read in turn, and each row says which it is from.
    """
    request = _request(options, labelled=False, streamed=True, remembered=remembered)
    last, has_rows = Chunk([], {}), False
    for table in chain.from_iterable(tables_by_path([Path(path)], request)):
        reports.append(table.report)
        last, chunks = table.peek()
        if not last:
            continue
        names, has_rows = choose_text(last.columns, request, table.report), True
        _note_columns(last, names, LabelColumns(), table.report)
        for part in (part for chunk in chunks for part in chunk.split(most_rows)):
            yield _from_file(part, table.file) if table.file else part, texts_of(part, names)
    if not has_rows:
        yield last, []  # for its columns


def _request(options: ReadOptions, **wanted: Any) -> Request:
    return Request(**vars(options) | wanted)


def _shared(names: set[tuple[str, ...]]) -> tuple[str, ...]:
    return names.pop() if len(names) == 1 else ()


def _from_file(chunk: Chunk, name: str) -> Chunk:
    ours = {"file": [name] * len(chunk)}
    return replace(chunk, columns=ours | beside(chunk.columns, ours))


def _read_paths(given: StrPath | Sequence[StrPath], request: Request) -> list[Dataset]:
    if not (paths := list(map(Path, [given] if isinstance(given, str | PathLike) else given))):
        raise InputError("No data file was named.")
    return [
        Dataset.joined([_read_table(table, path, request) for table in tables])
        for path, tables in zip(paths, tables_by_path(paths, request), strict=True)
    ]


def _read_table(table: Table, path: Path, request: Request) -> Dataset:
    report = table.report
    first, chunks = table.peek()
    if not first:
        raise report.error("has no rows of data.")
    text_names = choose_text(first.columns, request, report)
    columns, fixed = LabelColumns(), () if table.label is None else (table.label,)
    if not fixed:
        columns = choose_labels(first.columns, text_names, request, report)
    _note_columns(first, text_names, columns, report)
    if fixed:
        report.choices.append(f"every row of the class {quoted(fixed)}")
    elif not columns.names:
        advice = _where_labels_may_be(first, text_names, report)
        if request.multi_label is not None:
            raise report.error(f"has no labels. {advice}.")
        report.choices.append(f"no labels. {advice}")

    def labels_of(chunk: Chunk) -> Sequence[Labels | None]:
        return reader.read(chunk) if columns.names else [fixed] * len(chunk)

    reader = LabelReader(columns, request, report)
    kept_names = [*text_names, *columns.names] if request.keep_cells else []
    cells: dict[str, list[str]] = {name: [] for name in kept_names}
    texts, labels, rows = _usable_rows(chunks, text_names, labels_of, cells, request, report)
    labels, counts, has_paths = _resolved(labels, columns, path, request, report)
    if columns.names:
        LabelledRows(texts, labels, rows, counts, columns, request, report).check()
    if request.multi_label is False and max(map(len, counts), default=0) > 1:
        index = next(index for index, row in enumerate(labels) if len(row) > 1)
        raise _several_labels(labels[index], rows[index], columns, report)

    def named(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(names) if has_names(names, report) else ()

    notes, is_tree = report.notes(), columns.levels or has_paths
    names = named(text_names), named(columns.names)
    return Dataset(texts, labels, rows, report.name, notes, is_tree, *names, cells)


def _usable_rows(
    chunks: Iterator[Chunk],
    text_names: list[str],
    labels_of: Callable[[Chunk], Sequence[Labels | None]],
    cells: dict[str, list[str]],
    request: Request,
    report: Report,
) -> tuple[list[str], list[Labels], Sequence[int]]:
    """Texts, labels and row numbers. The columns in `cells` are filled too."""
    texts: list[str] = []
    labels: list[Labels] = []
    rows = array("q")
    for chunk in chunks:
        stripped = list(map(str.strip, texts_of(chunk, text_names)))
        found, numbers = labels_of(chunk), chunk.numbers
        kept: Iterable[bool] = repeat(True)
        if not (all(stripped) and all(found)):
            if request.multi_label is False:
                found = [row or None for row in found]
            kept = _usable(numbers, stripped, found, report)
            stripped, found = list(compress(stripped, kept)), list(compress(found, kept))
            numbers = list(compress(numbers, kept))
        texts += stripped
        labels += cast(list[Labels], found)
        rows.extend(numbers)
        for name, column in cells.items():
            if name in text_names:
                column += compress(texts_of(chunk, [name]), kept)
            else:
                column += compress(as_texts(cells_named(name, chunk.columns)), kept)
    if texts and texts[-1].casefold() in _TOTALS and labels.count(labels[-1]) == 1:
        report.count("rows of totals, left out", [rows.pop()])
        del texts[-1], labels[-1]
        for column in cells.values():
            column.pop()
    return texts, labels, rows


def _usable(
    numbers: Sequence[int], texts: list[str], labels: Sequence[Labels | None], report: Report
) -> list[bool]:
    kept = [bool(text) and row is not None for text, row in zip(texts, labels, strict=True)]
    for index in (index for index, usable in enumerate(kept) if not usable):
        if texts[index] or labels[index]:
            missing = "label" if texts[index] else "text"
            report.count(f"rows with no {missing}, left out", [numbers[index]])
    return kept


def _resolved(
    labels: list[Labels], columns: LabelColumns, path: Path, request: Request, report: Report
) -> tuple[list[Labels], Counter[Labels], bool]:
    """The steps that need every row: the labels after them, their counts, and if they are paths."""
    counts = Counter(labels)

    def change(changes: dict[Labels, Labels]) -> bool:
        nonlocal labels, counts
        if changed := any(old != new for old, new in changes.items()):
            labels = list(map(changes.__getitem__, labels))
            counts = Counter(labels)
        return changed

    if request.label_separator is None and not (columns.levels or columns.flags):
        change(split_lists(counts))
    change(name_classes(counts, path, request, report))
    if has_paths := change({row: deepest_paths(row) for row in counts}):
        report.choices.append("labels are paths of a tree, read without their ancestors")
    if alike := look_alikes(counts):
        report.choices.append(f"these look alike, but are separate classes: {quoted(alike)}")
    return labels, counts, has_paths


def _where_labels_may_be(first: Chunk, text: list[str], report: Report) -> str:
    if others := [name for name in first.columns if name not in text]:
        return f"If one of {quoted(others)} is the label, name it with {option('label_column')}"
    per_class = f"each file is named after its class, add {option('file_per_class', True)}"
    if report.unit == "file":
        return f"If its files hold rows with labels, name the files themselves; if {per_class}"
    if report.unit == "line":
        divided = f"name what divides them with {option('separator')}"
        return f"If its lines have a text and a label, {divided}; if {per_class}"
    return f"If {per_class}"


def _several_labels(labels: Labels, row: int, columns: LabelColumns, report: Report) -> DataError:
    other_way = f"keep each cell as one class with {option('label_separator', '')}"
    if len(columns.names) > 1 and not columns.levels:
        other_way = f"choose one column with {option('label_column')}"
    advice = f"Train with {option('multi_label', True)}, or {other_way}."
    return report.error(f"has several labels ({quoted(labels)}). {advice}", row)


def _note_columns(chunk: Chunk, text: list[str], labels: LabelColumns, report: Report) -> None:
    if len(chunk.columns) > 1:
        report.choices.append(f"text from {quoted(text)}")
    if labels.names:
        kind = "the 0/1 columns " if labels.flags else "the levels " if labels.levels else ""
        report.choices.append(f"labels from {kind}{quoted(labels.names)}")
