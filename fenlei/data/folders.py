"""Folders: of single texts, of classes of such texts, or of data files."""

import re
from collections.abc import Iterator
from pathlib import Path

from fenlei.data.limits import MAX_ROW_LENGTH
from fenlei.data.options import ReadOptions
from fenlei.data.source import STDIN, read_text, suffix_of
from fenlei.data.table import Chunk, Report, slices

TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".json", ".jsonl", ".ndjson", ".parquet"}

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "_success"}
_UNDECODED = re.compile("[\ud800-\udfff]")  # as after unpacking a zip file made on Windows
_FOLDER_CHUNK = 100


def is_folder(path: Path) -> bool:
    return path != STDIN and path.is_dir()


def data_files(path: Path, options: ReadOptions) -> list[Path]:
    """The files of a folder, if each of them holds many texts. Otherwise none."""
    files = _visible(path) if is_folder(path) else []
    if all(f.is_file() and (options.lines or suffix_of(f) in TABLE_SUFFIXES) for f in files):
        _check_names(path, files, Report(str(path)))
        return files
    return []


def read_folder(folder: Path, options: ReadOptions, report: Report) -> Iterator[Chunk]:
    report.unit = "file"
    entries = _visible(folder)
    if options.lines and entries:
        raise report.error("cannot be read with --lines. Name the files themselves.")
    classes = [entry for entry in entries if entry.is_dir()]
    files = [file for entry in classes for file in _visible(entry)] if classes else entries
    report.choices.append("a folder for each class" if classes else "one text in each file")
    if classes and len(entries) > len(classes):
        report.choices.append(f"files outside them, skipped: {len(entries) - len(classes):,}")
    for file in files:
        if not file.is_file() or suffix_of(file) in TABLE_SUFFIXES:
            raise report.error(
                f"holds {file.relative_to(folder)}, which is not a single text. "
                "Name the data files themselves, or the folder right above the class folders."
            )
    _check_names(folder, files, report)
    for part in slices(len(files), _FOLDER_CHUNK):
        columns = {
            "file": [file.relative_to(folder).as_posix() for file in files[part]],
            "text": [_read_document(file, options) for file in files[part]],
        }
        if classes:
            columns["label"] = [file.parent.name for file in files[part]]
        yield Chunk(range(1, len(files) + 1)[part], columns, min(part.stop / len(files), 1))


def _check_names(folder: Path, files: list[Path], report: Report) -> None:
    for file in files:
        if _UNDECODED.search(str(file.relative_to(folder))):
            raise report.error(
                f"the name {str(file)!a} is not in this system's encoding. Rename it."
            )


def _visible(folder: Path) -> list[Path]:
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER
    )


def _read_document(file: Path, options: ReadOptions) -> str:
    text = read_text(file, options.encoding)
    if len(text) > MAX_ROW_LENGTH:
        raise Report(str(file)).error(f"is longer than the limit, {MAX_ROW_LENGTH:,} characters.")
    return text.strip()
