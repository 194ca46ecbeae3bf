"""From a path or standard input to bytes, text and lines."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, cast

import chardet

from fenlei.data.limits import MAX_ROW_LENGTH, MAX_UNPACKED
from fenlei.data.table import Report
from fenlei.errors import InputError

STDIN = Path("-")

_BLOCK = 2**20
_ENCODINGS = ("utf-8", "utf-8-sig", "gb18030", "big5hkscs", "utf-16", "utf-16-le", "utf-16-be")
# Damaged UTF-8 often decodes as GB18030 or Big5, but to characters that nobody writes.
_LEAST_CONFIDENCE = 0.005


class Source:
    """An open file, unpacked if it is gzip. `whole` says that all of it will be held in memory."""

    def __init__(self, path: Path, file: io.BufferedReader, report: Report, whole: bool) -> None:
        self.report = report
        self.packed = file.peek(2).startswith(b"\x1f\x8b")
        self.suffix = suffix_of(path)
        self.size = path.stat().st_size if is_ordinary_file(path) else None
        self._file = file
        self._stream = gzip.GzipFile(fileobj=file) if self.packed else file
        # What is typed at a terminal is answered line by line.
        self._read = _gzip_errors(report)(file.read1 if file.isatty() else self._stream.read)
        self._whole = False
        self._unpacked = 0
        if whole:
            self.hold_whole()
        self.head = self._read(_BLOCK)

    def hold_whole(self) -> None:
        """Apply the size limit: at once to a file, and to a pipe as its bytes arrive."""
        if self.size and not self._whole:
            position = self._stream.tell()
            with _gzip_errors(self.report):
                self._stream.seek(MAX_UNPACKED)
            self.check_unpacked(MAX_UNPACKED + len(self._read(1)))
            self._stream.seek(position)
        self._whole = True

    def check_unpacked(self, size: int) -> None:
        if size > MAX_UNPACKED:
            limit = f"{MAX_UNPACKED / 2**30:g} GiB"
            raise self.report.error(f"holds over {limit}, the most that is read whole. Split it.")

    def count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._whole:
            self.check_unpacked(self._unpacked)

    def done(self) -> float | None:
        return self._file.tell() / self.size if self.size else None

    def blocks(self) -> Iterator[bytes]:
        block = self.head
        while block:
            self.count_unpacked(len(block))
            yield block
            block = self._read(_BLOCK)

    def encoding(self) -> str:
        # Old corpora pad files with NULs.
        found = chardet.detect(
            self.head.rstrip(b"\0"),
            include_encodings=_ENCODINGS,
            no_match_encoding="utf-8",
            compat_names=False,
        )
        if found["encoding"] is None:
            raise self.report.error(
                f"is not a text file, a workbook or Parquet (it looks like {found['mime_type']}). "
                "If it is text, name its encoding with --encoding."
            )
        return found["encoding"] if found["confidence"] >= _LEAST_CONFIDENCE else "utf-8"

    def text(self, encoding: str) -> Iterator[str]:
        """The text in pieces, with "\\n" for every kind of line end and without NULs."""
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise InputError(f'--encoding: "{encoding}" is not a known encoding.') from None
        decoder = codecs.getincrementaldecoder(encoding)()
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        blocks, line, last = self.blocks(), 1, False
        while not last:
            block = next(blocks, b"")
            last = not block
            try:
                piece = newlines.decode(decoder.decode(block, last), last)
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    before = error.object[: error.start].decode(error.encoding, "ignore")
                    line += newlines.decode(before, True).count("\n")
                advice = "Mend the line, or name the right encoding with --encoding."
                raise self.report.error(f"is not valid {encoding}. {advice}", line) from None
            yield (piece.removeprefix("\ufeff") if line == 1 else piece).replace("\0", "")
            line += piece.count("\n")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_ordinary_file(path: Path) -> bool:
    """Whether `path` can be read a second time, as a pipe cannot."""
    return path != STDIN and path.is_file()


@contextmanager
def open_source(path: Path, report: Report, *, whole: bool) -> Iterator[Source]:
    try:
        opened: BinaryIO | nullcontext[BinaryIO]
        opened = nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb")
    except OSError as error:
        raise report.error(f"{error.strerror}.") from error
    with opened as file:
        yield Source(path, cast(io.BufferedReader, file), report, whole)


@contextmanager
def _gzip_errors(report: Report) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise report.error(f"is a damaged or cut-off gzip file ({error}).") from error


def read_text(path: Path, encoding: str | None) -> str:
    with open_source(path, Report(str(path)), whole=True) as source:
        return "".join(source.text(encoding or source.encoding()))


def split_lines(pieces: Iterable[str], report: Report) -> Iterator[list[str]]:
    """Blocks of whole lines, without their ends."""
    rest, number = "", 1
    for piece in pieces:
        lines = piece.split("\n")
        lines[0] = rest + lines[0]
        # Only a line that spans pieces can be this long.
        if len(lines[0]) > MAX_ROW_LENGTH:
            raise report.error(f"is longer than the limit, {MAX_ROW_LENGTH:,} characters.", number)
        rest = lines.pop()
        number += len(lines)
        if lines:
            yield lines
    if rest:
        yield [rest]
