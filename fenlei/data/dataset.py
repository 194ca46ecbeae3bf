"""A file's rows as texts and labels."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from os import PathLike
from pathlib import Path
from typing import cast

from fenlei._util.files import StrPath
from fenlei.data.columns import LabelColumns, choose_labels, choose_text, texts_of
from fenlei.data.folders import data_files
from fenlei.data.formats import read_tables
from fenlei.data.labels import LabelReader, Labels, look_alikes, name_classes, split_lists
from fenlei.data.options import ReadOptions
from fenlei.data.table import Chunk, Report, Table, beside, quoted
from fenlei.errors import DataError
from fenlei.spec import MAX_LABELS

_DEFAULTS = ReadOptions()
_TOTALS = ("total", "合计", "总计", "合計", "總計")


@dataclass(frozen=True)
class Dataset:
    texts: list[str]
    labels: list[Labels]  # exactly one a row, unless the data is multi-label
    rows: Sequence[int]  # each row's line or row number in its file
    source: str  # the files' names
    notes: list[str]  # what was chosen and skipped, for a command to print

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        if len(parts) == 1:
            return parts[0]
        return Dataset(
            texts=[text for part in parts for text in part.texts],
            labels=[labels for part in parts for labels in part.labels],
            rows=array("q", chain.from_iterable(part.rows for part in parts)),
            source=", ".join(part.source for part in parts),
            notes=[note for part in parts for note in part.notes],
        )


def read_labelled(
    paths: StrPath | Sequence[StrPath],
    options: ReadOptions = _DEFAULTS,
    *,
    multi_label: bool = False,
) -> Dataset:
    """Rows that have no text or no label are left out, and counted in the notes."""
    data = Dataset.joined(
        [
            _read_table(table, path, options, multi_label)
            for path in map(Path, [paths] if isinstance(paths, str | PathLike) else paths)
            for table in read_tables(path, options, labelled=True)
        ]
    )
    if not data.texts:
        raise DataError(f"{data.source}: has no row with both a text and a label.")
    if len(set(chain(*set(data.labels)))) > MAX_LABELS:
        raise DataError(f"{data.source}: more than {MAX_LABELS:,} classes, which is the limit.")
    return data


def read_as_found(path: Path, options: ReadOptions = _DEFAULTS) -> Dataset:
    """Like `read_labelled`, for a file whose rows may have one label, several, or none at all."""
    tables = read_tables(path, options, labelled=True)
    return Dataset.joined([_read_table(table, path, options, None) for table in tables])


def read_texts(path: StrPath, options: ReadOptions = _DEFAULTS) -> list[str]:
    """The text of every row, empty ones too. The file need not have labels."""
    return [text for _, texts in stream_texts(Path(path), options, []) for text in texts]


def stream_texts(
    path: Path, options: ReadOptions, reports: list[Report], *, most_rows: int = 2**31
) -> Iterator[tuple[Chunk, list[str]]]:
    """Chunks of rows with their texts, in constant memory. Each table's report joins `reports`.

    The data files of a folder are read in turn, and each row says which it is from.
    """
    files, last, has_rows = data_files(path, options), Chunk([], {}), False
    for file in files or [path]:
        for table in read_tables(file, options, labelled=False):
            reports.append(table.report)
            last, chunks = _with_first(table)
            if not last:
                continue
            names, has_rows = choose_text(last.columns, options, table.report), True
            _note_columns(last, names, LabelColumns([]), table.report)
            for part in (part for chunk in chunks for part in chunk.split(most_rows)):
                yield _from_file(part, file.name) if files else part, texts_of(part, names)
    if not has_rows:
        yield last, []  # for its columns


def _from_file(chunk: Chunk, name: str) -> Chunk:
    ours = {"file": [name] * len(chunk)}
    return replace(chunk, columns=ours | beside(chunk.columns, ours))


def _with_first(table: Table) -> tuple[Chunk, Iterator[Chunk]]:
    """The chunk that the columns are chosen by, and all the chunks."""
    first = Chunk([], {})
    for first in table.chunks:
        if first:
            break
    return first, chain([first], table.chunks)


def _read_table(
    table: Table, path: Path, options: ReadOptions, multi_label: bool | None
) -> Dataset:
    report = table.report
    first, chunks = _with_first(table)
    if not first:
        raise report.error("has no rows of data.")
    text_names = choose_text(first.columns, options, report)
    label_columns = choose_labels(first.columns, text_names, options, report)
    _note_columns(first, text_names, label_columns, report)
    if not label_columns.names:
        if len(first.columns) == 1:
            advice = "If its lines have a text and a label, name what divides them with --separator"
        else:
            advice = f"If one of {quoted(first.columns)} is the label, name it with --label-column"
        if multi_label is not None:
            raise report.error(f"has no labels. {advice}.")
        report.choices.append(f"no labels. {advice}")

    reader = LabelReader(label_columns, options, report)
    texts: list[str] = []
    labels: list[Labels] = []
    rows = array("q")
    for chunk in chunks:
        stripped = list(map(str.strip, texts_of(chunk, text_names)))
        found = reader.read(chunk) if label_columns.names else [()] * len(chunk)
        numbers = chunk.numbers
        if not (all(stripped) and all(found)):
            if multi_label is False:
                found = [row or None for row in found]
            kept = _usable(numbers, stripped, found, report)
            stripped, found = list(compress(stripped, kept)), list(compress(found, kept))
            numbers = list(compress(numbers, kept))
        texts += stripped
        labels += cast(list[Labels], found)
        rows.extend(numbers)

    if texts and texts[-1].casefold() in _TOTALS and labels.count(labels[-1]) == 1:
        report.count("rows of totals, left out", [rows.pop()])
        del texts[-1], labels[-1]
    kinds = set(labels)
    if changes := split_lists(kinds, options):
        labels, kinds = [changes[row] for row in labels], set(changes.values())
    if changes := name_classes(kinds, path, options, report):
        labels, kinds = [changes[row] for row in labels], set(changes.values())
    if alike := look_alikes(kinds):
        report.choices.append(f"these look alike, but are separate classes: {quoted(alike)}")
    if multi_label is False and max(map(len, kinds), default=0) > 1:
        index = next(index for index, row in enumerate(labels) if len(row) > 1)
        raise _several_labels(labels[index], rows[index], label_columns, report)
    return Dataset(texts, labels, rows, report.name, report.notes())


def _several_labels(labels: Labels, row: int, columns: LabelColumns, report: Report) -> DataError:
    other_way = 'keep each cell as one class with --label-separator ""'
    if len(columns.names) > 1:
        other_way = "choose one column with --label-column"
    advice = f"Train with --multi-label, or {other_way}."
    return report.error(f"has several labels ({quoted(labels)}). {advice}", row)


def _usable(
    numbers: Sequence[int], texts: list[str], labels: Sequence[Labels | None], report: Report
) -> list[bool]:
    kept = [bool(text) and row is not None for text, row in zip(texts, labels, strict=True)]
    for index in (index for index, usable in enumerate(kept) if not usable):
        if texts[index] or labels[index]:
            missing = "label" if texts[index] else "text"
            report.count(f"rows with no {missing}, left out", [numbers[index]])
    return kept


def _note_columns(chunk: Chunk, text: list[str], labels: LabelColumns, report: Report) -> None:
    if len(chunk.columns) > 1:
        report.choices.append(f"text from {quoted(text)}")
    if labels.names:
        kind = "the 0/1 columns " if labels.flags else ""
        report.choices.append(f"labels from {kind}{quoted(labels.names)}")
