"""What every format is read into: named columns, a chunk of rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec

from fenlei._util.messages import printable
from fenlei.data.limits import MAX_COLUMNS
from fenlei.errors import DataError

Columns = dict[str, list[Any]]
Labels = tuple[str, ...]

CHUNK_ROWS = 20_000
_CHUNK_CELLS = 500_000


@dataclass(frozen=True)
class Chunk:
    numbers: Sequence[int]  # each row's line or row number in its file
    columns: Columns
    done: float | None = None  # the share of the file read so far, if its size is known

    def __len__(self) -> int:
        return len(self.numbers)

    def split(self, size: int) -> Iterator["Chunk"]:
        for part in slices(len(self), size):
            columns = {name: cells[part] for name, cells in self.columns.items()}
            yield Chunk(self.numbers[part], columns, self.done)


@dataclass
class Report:
    """The reader's account of one file or sheet: what it chose, skipped or cannot accept."""

    name: str
    unit: str = "line"
    choices: list[str] = field(default_factory=list)
    has_columns: bool = True  # False where the reader makes them up, as for plain lines
    _counts: dict[str, tuple[int, int]] = field(default_factory=dict)  # what -> how many, the first

    def count(self, what: str, numbers: Sequence[int]) -> None:
        if numbers:
            total, first = self._counts.get(what, (0, numbers[0]))
            self._counts[what] = total + len(numbers), first

    def notes(self) -> list[str]:
        counts = [
            f"{what}: {total:,} ({'first at ' if total > 1 else ''}{self.unit} {first})"
            for what, (total, first) in self._counts.items()
        ]
        return [printable(f"{self.name}: {note}.") for note in ("; ".join(self.choices), *counts)]

    def error(
        self, message: str, number: int | None = None, kind: type[DataError] = DataError
    ) -> DataError:
        place = self.name if number is None else f"{self.name}, {self.unit} {number}"
        return kind(printable(f"{place}: {message}"))

    def rows_per_chunk(self, width: int) -> int:
        if width > MAX_COLUMNS:
            raise self.error(f"has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        return min(CHUNK_ROWS, _CHUNK_CELLS // max(width, 1))


@dataclass(frozen=True)
class Table:
    report: Report
    chunks: Iterator[Chunk]
    file: str | None = None  # its name, if it is one of a folder's data files
    label: str | None = None  # the class of every row, if the file is named after one

    def peek(self) -> tuple[Chunk, Iterator[Chunk]]:
        """The first chunk that has rows, by which columns are chosen, and then all the chunks."""
        first = Chunk([], {})
        for first in self.chunks:
            if first:
                break
        return first, chain([first], self.chunks)


def beside(given: Columns, ours: Columns) -> Columns:
    """The input's columns, then ours. Where names clash, the input's gets the prefix `input_`."""
    columns: Columns = {}
    for name, cells in given.items():
        if name in ours:
            while name in ours or name in given:
                name = f"input_{name}"
        columns[name] = cells
    return columns | ours


def slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))


def as_text(cell: Any) -> str:
    """A cell of any format, as a CSV file would hold it."""
    if cell is None or cell != cell:  # NaN is pandas' empty cell
        return ""
    if isinstance(cell, list | dict):
        return msgspec.json.encode(cell, enc_hook=str).decode()
    return str(cell)


def as_texts(cells: list[Any]) -> list[str]:
    return cells if set(map(type, cells)) == {str} else list(map(as_text, cells))


def is_blank(cell: Any) -> bool:
    return not (cell if type(cell) is str else as_text(cell)).strip()


def quoted(names: Iterable[str], most: int = 8) -> str:
    """Names for a message, as `"a", "b"`."""
    shown = [f'"{name[:40]}…"' if len(name) > 40 else f'"{name}"' for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest
