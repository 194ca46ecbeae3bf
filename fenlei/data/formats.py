"""Telling one format from another, and the formats that need only a few lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from fenlei.data.delimited import SEPARATOR_OF_SUFFIX, Splitter, find_separator, given_separator
from fenlei.data.folders import TABLE_SUFFIXES, is_folder, read_folder
from fenlei.data.grid import read_grid
from fenlei.data.options import ReadOptions
from fenlei.data.records import is_json, read_json
from fenlei.data.source import STDIN, Source, open_source, split_lines
from fenlei.data.table import Chunk, Columns, Report, Table

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|table|doclist>|doc>)", re.IGNORECASE)
_EXCEL_HINT = re.compile(r"sep=([,;\t|])(?=\n)")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+?),?(?:\s+,)?(?!\S)")
_WORD_GAP = re.compile(r"(?<=[^\x00-\x7f]) | (?=[^\x00-\x7f])")


def read_tables(path: Path, options: ReadOptions, *, labelled: bool) -> Iterator[Table]:
    """The tables of a file: one, unless several sheets were asked for.

    Read each before asking for the next. A `labelled` file is expected to have columns, and to be
    held in memory whole.
    """
    report = Report("standard input" if path == STDIN else str(path))
    if is_folder(path):
        yield Table(report, read_folder(path, options, report))
        return
    with open_source(path, report, whole=labelled) as source:
        # These two are imported late, as most files need neither.
        if source.head.startswith(_WORKBOOK_STARTS):
            from fenlei.data.workbook import read_workbook

            yield from read_workbook(source, options)
        elif source.head.startswith(b"PAR1\x15") or source.suffix == ".parquet":
            from fenlei.data.parquet import read_parquet

            yield Table(report, read_parquet(path, source))
        else:
            yield Table(report, _read_text_file(source, options, labelled))


def _read_text_file(source: Source, options: ReadOptions, labelled: bool) -> Iterator[Chunk]:
    report = source.report
    encoding = options.encoding or source.encoding()
    report.choices.append(encoding)
    pieces: Iterator[str] = source.text(encoding)
    head = next(pieces)
    separator = given_separator(options)
    if not options.lines and (hint := _EXCEL_HINT.match(head)):
        separator, head = separator or hint[1], head[hint.end() :]
    pieces = chain([head], pieces)
    blocks = split_lines(pieces, report)
    if options.lines:
        return _read_lines(blocks, source)
    if separator is None:
        if is_json(head, source.suffix):
            return read_json(head, pieces, source, options)
        if _MARKUP.match(head) and (labelled or source.suffix in TABLE_SUFFIXES):
            raise report.error("is HTML or XML. If it is a table, save it from Excel as xlsx.")
        if _FASTTEXT_LABEL.search(head.lstrip().partition("\n")[0]):
            return _read_fasttext(blocks, head, source)
        lines = head.split("\n")
        separator = find_separator(lines, source.suffix, options, report, labelled=labelled)
    one_column = separator is None
    if separator is None:
        if source.suffix not in SEPARATOR_OF_SUFFIX and not (options.header or options.text_column):
            return _read_lines(blocks, source)
        separator = SEPARATOR_OF_SUFFIX.get(source.suffix, "\t")
    shown = "tab" if separator == "\t" else f'"{separator}"'
    report.choices.insert(0, "one column" if one_column else f"separated by {shown}")
    batches = Splitter(blocks, separator, options, report).batches(source.done)
    return read_grid(batches, options, report, separator, one_column=one_column)


def _read_lines(blocks: Iterable[list[str]], source: Source) -> Iterator[Chunk]:
    source.report.choices.insert(0, "one text on each line")
    start = 1
    for lines in blocks:
        yield Chunk(range(start, start := start + len(lines)), {"text": lines}, source.done())


def _read_fasttext(blocks: Iterable[list[str]], head: str, source: Source) -> Iterator[Chunk]:
    source.report.choices.insert(0, "fastText")
    # fastText needs Chinese cut into words. The texts that a model meets later are not cut.
    sample = _FASTTEXT_LABEL.sub("", head[:20_000]).split("\n")
    gaps = sum(len(_WORD_GAP.findall(line.strip())) for line in sample)
    if segmented := gaps > 0.2 * sum(map(len, sample)):
        source.report.choices.append("spaces between Chinese words removed")
    start = 1
    for lines in blocks:
        texts = [_FASTTEXT_LABEL.sub("", line).strip() for line in lines]
        columns: Columns = {
            "text": [_WORD_GAP.sub("", text) for text in texts] if segmented else texts,
            "label": [_FASTTEXT_LABEL.findall(line) or None for line in lines],
        }
        yield Chunk(range(start, start := start + len(lines)), columns, source.done())
