"""From a file on disk, in an archive or on standard input to bytes, text and lines."""

import codecs
import gzip
import io
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path, PurePath
from typing import IO, cast

import chardet

from fenlei.data.limits import MAX_ROW_LENGTH, MAX_UNPACKED
from fenlei.data.options import Request
from fenlei.data.table import Report
from fenlei.errors import DataError, InputError, option

STDIN = Path("-")
ZIP_START = b"PK\x03\x04"
TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".json", ".jsonl", ".ndjson", ".parquet"}

_BLOCK = 2**20
_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, EOFError, zlib.error)
_FIRST_LINES = 500
_ENCODINGS = ("utf-8", "utf-8-sig", "gb18030", "big5hkscs", "utf-16", "utf-16-le", "utf-16-be")
# Damaged UTF-8 often decodes as GB18030 or Big5, but to characters that nobody writes.
_LEAST_CONFIDENCE = 0.005
_NO_MATCH_CONFIDENCE = 0.1  # chardet's, in the UTF-8 that we ask for where nothing fits


class EncodingError(DataError):
    """A file's bytes are not text in the encoding that was chosen."""


@dataclass(frozen=True)
class File:
    path: Path  # for a member of an archive, the archive's path and then its own
    unpack: Callable[[], IO[bytes]] | None = None  # opens such a member

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    @property
    def is_on_disk(self) -> bool:
        return self.unpack is None and is_ordinary_file(self.path)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if self.unpack:
            return self.unpack()
        return nullcontext(sys.stdin.buffer) if self.path == STDIN else self.path.open("rb")


class Source:
    """An open file, unpacked if it is gzip. It is read once, as bytes or as text."""

    def __init__(self, file: File, stream: io.BufferedReader, request: Request) -> None:
        self.file, self.request, self.report = file, request, Report(file.name)
        self.suffix = suffix_of(file.path)
        self._size = file.path.stat().st_size if file.is_on_disk else None
        self._raw = stream
        with self._unpacking():
            self._is_gzip = stream.peek(2).startswith(b"\x1f\x8b")
        self._stream = gzip.GzipFile(fileobj=stream) if self._is_gzip else stream
        # What is typed at a terminal is answered line by line.
        self._read = self._unpacking()(stream.read1 if stream.isatty() else self._stream.read)
        self._whole = False
        self._unpacked = 0
        if not request.streamed:
            self._hold_whole()
        self.head = self._read(_BLOCK)

    @cached_property
    def opening(self) -> str:
        """The head as text, by which text formats are told apart."""
        return next(self._pieces)

    @cached_property
    def first_lines(self) -> list[str]:
        lines = self.opening.split("\n", 4 * _FIRST_LINES)[: 4 * _FIRST_LINES]
        return list(islice(filter(str.strip, lines), _FIRST_LINES))

    def lines(self) -> Iterator[list[str]]:
        """Blocks of whole lines, without their ends."""
        rest, number = "", 1
        for piece in chain([self.opening], self._pieces):
            lines = piece.split("\n")
            lines[0] = rest + lines[0]
            # Only a line that spans pieces can be this long.
            if len(lines[0]) > MAX_ROW_LENGTH:
                problem = f"is longer than the limit, {MAX_ROW_LENGTH:,} characters."
                raise self.report.error(problem, number)
            rest = lines.pop()
            number += len(lines)
            if lines:
                yield lines
        if rest:
            yield [rest]

    def numbered_lines(self) -> Iterator[tuple[range, list[str]]]:
        start = 1
        for lines in self.lines():
            yield range(start, start := start + len(lines)), lines

    def filled_lines(self) -> Iterator[tuple[list[int], list[str]]]:
        """Like `numbered_lines`, less the blank ones."""
        for numbers, lines in self.numbered_lines():
            if any(filled := list(map(str.strip, lines))):
                yield list(compress(numbers, filled)), list(compress(lines, filled))

    def whole_text(self) -> str:
        self._hold_whole()
        return "".join(chain([self.opening], self._pieces))

    def whole_bytes(self) -> io.BytesIO:
        self._hold_whole()
        return io.BytesIO(b"".join(self._blocks()))

    def seekable(self) -> Path | io.BytesIO:
        """The content for a library that jumps about in it: in place, if it lies on disk so."""
        return self.file.path if self._size and not self._is_gzip else self.whole_bytes()

    def done(self) -> float | None:
        return self._raw.tell() / self._size if self._size else None

    def check_unpacked(self, size: int) -> None:
        if size > MAX_UNPACKED:
            limit = f"{MAX_UNPACKED / 2**30:g} GiB"
            raise self.report.error(f"holds over {limit}, the most that is read whole. Split it.")

    def count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._whole:
            self.check_unpacked(self._unpacked)

    def _hold_whole(self) -> None:
        """Apply the size limit: at once to a file, and to a pipe as its bytes arrive."""
        if self._size and not self._whole:
            position = self._stream.tell()
            with self._unpacking():
                self._stream.seek(MAX_UNPACKED)
            self.check_unpacked(MAX_UNPACKED + len(self._read(1)))
            self._stream.seek(position)
        self._whole = True

    def _blocks(self) -> Iterator[bytes]:
        block = self.head
        while block:
            self.count_unpacked(len(block))
            yield block
            block = self._read(_BLOCK)

    @cached_property
    def _pieces(self) -> Iterator[str]:
        """The text, with "\\n" for every kind of line end and without NULs."""
        encoding = self.request.encoding or detect_encoding([self.head], self.report)
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            problem = f'"{encoding}" is not a known encoding.'
            raise InputError(f"{option('encoding')}: {problem}") from None
        self.report.choices.append(encoding)
        decoder = codecs.getincrementaldecoder(encoding)()
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        blocks, line, last = self._blocks(), 1, False
        while not last:
            block = next(blocks, b"")
            last = not block
            try:
                piece = newlines.decode(decoder.decode(block, last), last)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    before = error.object[: error.start].decode(error.encoding, "ignore")
                    line += newlines.decode(before, True).count("\n")
                advice = f"Mend the line, or name the right encoding with {option('encoding')}."
                problem = f"is not valid {encoding}. {advice}"
                raise self.report.error(problem, line, EncodingError) from None
            yield (piece.removeprefix("\ufeff") if line == 1 else piece).replace("\0", "")
            line += piece.count("\n")

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        try:
            with zip_errors(self.report) if self.file.unpack else nullcontext():
                yield
        except _GZIP_ERRORS as error:
            raise self.report.error(f"is a damaged or cut-off gzip file ({error}).") from error


@contextmanager
def open_source(file: File, request: Request) -> Iterator[Source]:
    try:
        opened = file.open()
    except OSError as error:
        raise Report(file.name).error(f"{error.strerror}.") from error
    with opened as stream:
        yield Source(file, cast(io.BufferedReader, stream), request)


@contextmanager
def zip_errors(report: Report) -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise report.error(f"is a damaged or cut-off zip archive ({error}).") from error


def detect_encoding(heads: Sequence[bytes], report: Report) -> str:
    """The encoding that chardet gives most of `heads`. Those that are damaged have no say."""
    found = [
        chardet.detect(
            head.rstrip(b"\0"),  # old corpora pad files with NULs
            include_encodings=_ENCODINGS,
            no_match_encoding="utf-8",
            compat_names=False,
        )
        for head in heads
    ]
    named = [(one["encoding"], one["confidence"]) for one in found if one["encoding"]]
    if found and not named:
        raise report.error(
            f"is not a text file, a workbook or Parquet (it looks like {found[0]['mime_type']}). "
            f"If it is text, name its encoding with {option('encoding')}."
        )
    votes = Counter(
        encoding
        for encoding, confidence in named
        if confidence > (_NO_MATCH_CONFIDENCE if encoding == "utf-8" else _LEAST_CONFIDENCE)
    )
    return max(votes, key=votes.__getitem__, default="utf-8")


def suffix_of(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


def is_ordinary_file(path: Path) -> bool:
    """Whether `path` can be read a second time, as a pipe cannot."""
    return path != STDIN and path.is_file()
