"""Folders and zip archives as lists of files, and the folders whose files are single texts."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

from fenlei.data.columns import HAN
from fenlei.data.limits import MAX_ROW_LENGTH
from fenlei.data.options import Request
from fenlei.data.source import (
    TABLE_SUFFIXES,
    EncodingError,
    File,
    Source,
    detect_encoding,
    open_source,
    suffix_of,
    zip_errors,
)
from fenlei.data.table import Chunk, Columns, Report, Table, quoted, slices
from fenlei.errors import DataError, option

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "_success"}
_UNDECODED = re.compile("[\ud800-\udfff]")  # as after unpacking a zip file made on Windows
_FOLDER_CHUNK = 100
_ENCODING_VOTERS = 15
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks others unbounded
_LOCKED, _UTF8_NAME = 0x1, 0x800  # a zip member's flags


@dataclass(frozen=True)
class Folder:
    path: Path
    files: list[File]  # those right inside it
    subfolders: dict[str, list[File]]

    def name_of(self, file: File) -> str:
        return "/".join(file.path.parts[len(self.path.parts) :])

    def error(self, message: str) -> DataError:
        return Report(str(self.path)).error(message)


def list_folder(path: Path) -> Folder:
    folder = Folder(path, [], {})
    for entry in _visible(path):
        if entry.is_dir():
            folder.subfolders[entry.name] = list(map(File, _visible(entry)))
        else:
            folder.files.append(File(entry))
    for files in (folder.files, *folder.subfolders.values()):
        for file in files:
            if _UNDECODED.search(folder.name_of(file)):
                raise folder.error(
                    f"the name {file.name!a} is not in this system's encoding. Rename it, "
                    "or give the zip archive that it came from."
                )
    return folder


@contextmanager
def open_archive(source: Source) -> Iterator[Folder]:
    """A zip archive as a folder, less the folders that hold all of it. Nothing goes to disk."""
    report = source.report
    if source.file.unpack:
        raise report.error("is an archive inside an archive. Unpack the outer one.")
    with zip_errors(report):
        archive = zipfile.ZipFile(source.seekable())
    with archive:
        source.check_unpacked(sum(member.file_size for member in archive.infolist()))
        members = _members(archive, report)
        levels = map(set, zip(*(parts[:-1] for parts in members), strict=False))
        top = [name for (name,) in takewhile(lambda names: len(names) == 1, levels)]
        folder = Folder(source.file.path.joinpath(*top), [], {})
        for parts, member in sorted(members.items()):
            path = source.file.path.joinpath(*parts)
            file = File(path, partial(_open_member, archive, member, Report(str(path))))
            *above, _ = parts[len(top) :]
            (folder.subfolders.setdefault(above[0], []) if above else folder.files).append(file)
        yield folder


def read_documents(folder: Folder, request: Request) -> Table:
    """Each file as one text, labelled by its subfolder if there are any."""
    report = Report(str(folder.path), "file", has_columns=False)
    files = [file for files in folder.subfolders.values() for file in files] or folder.files
    by_class = files is not folder.files
    report.choices.append("a folder for each class" if by_class else "one text in each file")
    if by_class and folder.files:
        report.choices.append(f"files outside them, skipped: {len(folder.files):,}")
    for file in files:
        name = folder.name_of(file)
        is_file = name.count("/") < 2 and (file.unpack or file.is_on_disk)
        if not is_file or suffix_of(file.path) in TABLE_SUFFIXES:
            raise folder.error(
                f"holds {name}, which is not a single text. {'Unpack it. ' if file.unpack else ''}"
                "Name the data files themselves, or the folder right above the class folders."
            )
    encoding = request.encoding or detect_encoding(_sample_heads(files, request), report)
    report.choices.append(encoding)
    return Table(report, _documents(folder, files, replace(request, encoding=encoding), report))


def _documents(
    folder: Folder, files: list[File], request: Request, report: Report
) -> Iterator[Chunk]:
    damaged = []
    for part in slices(len(files), _FOLDER_CHUNK):
        numbers, names, texts = [], [], []
        for number, file in enumerate(files[part], part.start + 1):
            try:
                texts.append(_read_document(file, request))
            except EncodingError as error:
                if not request.skip_damaged:
                    advice = f"To leave out such files, add {option('skip_damaged', True)}."
                    raise EncodingError(f"{error} {advice}") from None
                damaged.append(folder.name_of(file))
            else:
                numbers.append(number)
                names.append(folder.name_of(file))
        columns: Columns = {"text": texts} if request.labelled else {"file": names, "text": texts}
        if files is not folder.files:
            columns["label"] = [name.partition("/")[0] for name in names]
        yield Chunk(numbers, columns, min(part.stop / len(files), 1))
    if damaged:
        report.choices.append(f"damaged files, skipped: {len(damaged):,} ({quoted(damaged, 3)})")


def _read_document(file: File, request: Request) -> str:
    with open_source(file, request) as source:
        # Much of UTF-8 is valid GB18030 too, and would be read as nonsense.
        if not str(request.encoding).lower().startswith("utf") and _is_chinese_utf8(source.head):
            problem = f"is in utf-8, and the folder in {request.encoding}. Save it in that."
            raise source.report.error(problem, kind=EncodingError)
        text = source.whole_text()
    if len(text) > MAX_ROW_LENGTH:
        raise source.report.error(f"is longer than the limit, {MAX_ROW_LENGTH:,} characters.")
    return text.strip()


def _is_chinese_utf8(content: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return bool(HAN.search(content.decode()))
    return False


def _sample_heads(files: list[File], request: Request) -> list[bytes]:
    """The start of files from all over the folder. One in plain ASCII fits any encoding."""

    def head(file: File) -> bytes:
        with open_source(file, request) as source:
            return source.head

    step = len(files) // _ENCODING_VOTERS + 1
    heads = (head(file) for start in range(step) for file in files[start::step])
    telling = (one for one in heads if not one.isascii())
    return list(islice(telling, _ENCODING_VOTERS))


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not _is_hidden(entry.name))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER  # ~$ is Excel's lock file


def _members(archive: zipfile.ZipFile, report: Report) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    """The files that are not hidden, by the parts of their names."""
    files = [member for member in archive.infolist() if not member.filename.endswith("/")]
    # Windows writes names in its own code page, and zipfile reads those as cp437.
    raw = {m: m.orig_filename.encode("cp437") for m in files if not m.flag_bits & _UTF8_NAME}
    words = {part for name in raw.values() for part in name.split(b"/") if not part.isascii()}
    encoding = detect_encoding([b"\n".join(sorted(words))], report)
    members: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    for member in files:
        name = (
            raw[member].decode(encoding, "backslashreplace") if member in raw else member.filename
        )
        parts = tuple(part for part in re.split(r"/|\\(?!x[0-9a-f]{2})", name) if part.strip("."))
        if parts and not any(map(_is_hidden, parts)):
            if member.flag_bits & _LOCKED or member.compress_type not in _COMPRESSIONS:
                raise report.error("has a password, or an unusual compression. Unpack it first.")
            if members.setdefault(parts, member) is not member:
                raise report.error(f"holds two files called {name}. Unpack the one to be read.")
    return members


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, report: Report) -> IO[bytes]:
    with zip_errors(report):
        return archive.open(member)
