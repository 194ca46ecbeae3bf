"""From the paths that a user names to tables: files, folders, archives, a file for each class."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from fenlei.data.class_files import class_names, is_paperwork, look_like_classes
from fenlei.data.columns import choose_labels, choose_text
from fenlei.data.folders import Folder, list_folder, open_archive, read_documents
from fenlei.data.formats import read_source, workbook
from fenlei.data.formats.delimited import UnnamedSeparatorError
from fenlei.data.options import Request
from fenlei.data.source import STDIN, TABLE_SUFFIXES, ZIP_START, File, open_source, suffix_of
from fenlei.data.table import Chunk, Report, Table, quoted
from fenlei.errors import DataError, InputError, option

Tables = Generator[Table, None, None]


def tables_by_path(paths: Sequence[Path], request: Request) -> Iterator[Tables]:
    """The tables of each path. Read each table before asking for the next."""
    for path in filter(is_model, paths):
        raise Report(str(path)).error("is a model, where a data file is expected.")
    files = [File(path) for path in paths if not _is_folder(path)]
    labels = dict(zip(files, _classes_of(files, request), strict=False))
    for path in paths:
        if _is_folder(path):
            yield _read_folder(list_folder(path), request)
        else:
            yield _read_file(File(path), request, labels.get(File(path)))


def is_model(path: Path) -> bool:
    return os.path.isfile(path if path.suffix == ".onnx" else path / "model.onnx")  # noqa: PTH113


def _is_folder(path: Path) -> bool:
    # Path.is_dir would raise on a name that is too long, such as a text given by mistake.
    return path != STDIN and os.path.isdir(path)  # noqa: PTH112


def _read_file(file: File, request: Request, label: str | None = None) -> Tables:
    if label is not None:
        tables = _read_file(file, replace(request, labelled=False))
        yield from (replace(table, label=label) for table in tables)
        return
    with open_source(file, request) as source:
        if source.head.startswith(ZIP_START) and not workbook.matches(source):
            with open_archive(source) as folder:
                yield from _read_archive(folder, request)
        else:
            yield from read_source(source)


def _read_archive(folder: Folder, request: Request) -> Tables:
    files = [file for file in folder.files if not is_paperwork(file.path)]
    if len(files) == 1 and not folder.subfolders:
        yield from _read_file(files[0], request, next(iter(_classes_of(files, request)), None))
    else:
        yield from _read_folder(replace(folder, files=files), request)


def _read_folder(folder: Folder, request: Request) -> Tables:
    files = [file for file in folder.files if not is_paperwork(file.path)]
    if folder.subfolders and request.lines:
        for label, inside in folder.subfolders.items():
            for file in inside:
                yield from _named(_read_file(file, request, label), folder.name_of(file))
    elif folder.subfolders:
        yield read_documents(folder, request)
    elif labels := _classes_of(files, request):
        for file, label in zip(files, labels, strict=True):
            yield from _read_file(file, request, label)
    elif not request.labelled and _are_data_files(folder.files, request):
        for file in folder.files:
            yield from _named(_read_file(file, request), folder.name_of(file))
    elif request.labelled and files and _are_data_files(files, request):
        raise folder.error(
            f"holds data files ({quoted(map(folder.name_of, files), 4)}), not single texts. "
            f"{'Unpack it and name' if files[0].unpack else 'Name'} those to be read, or add "
            f"{option('file_per_class', True)} if each is named after the class that it holds."
        )
    else:
        yield read_documents(folder, request)


def _named(tables: Tables, file: str) -> Iterator[Table]:
    return (replace(table, file=file) for table in tables)


def _are_data_files(files: list[File], request: Request) -> bool:
    return bool(files) and all(request.lines or suffix_of(f.path) in TABLE_SUFFIXES for f in files)


def _classes_of(files: list[File], request: Request) -> list[str]:
    """The class of each file, if each holds one. Otherwise none."""
    if not request.labelled or request.file_per_class is False:
        return []
    names = class_names([file.path for file in files])
    if request.file_per_class:
        if request.label_column:
            flags = f"{option('file_per_class', True)} and {option('label_column')}"
            raise InputError(f"{flags} both say where the labels are. Give one of them.")
        return names
    if request.label_column or not look_like_classes(names):
        return []
    return names if all(_holds_bare_texts(file, request) for file in files) else []


def _holds_bare_texts(file: File, request: Request) -> bool:
    """Whether a file holds several texts, and nothing that could be their labels."""
    if not (file.unpack or file.is_on_disk):
        return False  # a pipe cannot be read twice
    try:
        first, report = _first_rows(file, request)
        labels = choose_labels(
            first.columns, choose_text(first.columns, request, report), request, report
        )
        return len(first) > 1 and not labels.names
    except UnnamedSeparatorError:
        raise
    except DataError:
        # Commas in the texts can look like columns, until the lines are taken whole.
        with suppress(DataError):
            return len(_first_rows(file, replace(request, labelled=False))[0].columns) == 1
        return False


def _first_rows(file: File, request: Request) -> tuple[Chunk, Report]:
    with closing(_read_file(file, request)) as tables:
        table = next(tables, Table(Report(file.name), iter(())))
        return table.peek()[0], table.report
