"""Building a labelled corpus as Huang did, from Sogou's news dumps, in constant memory."""

import csv
import hashlib
import html
import io
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import chardet

from fenlei._util.files import StrPath, written_whole
from fenlei.data.writers import never_formulas
from fenlei.errors import DataError, option

PARTS = ("train", "dev", "test")
MIN_LENGTH = 20

# The paper's five classes. A key is a whole host, a domain, or a host's first name.
SOGOU_HOSTS = {
    "sports": "sports",
    "2008.sohu.com": "sports",
    "2008.sina.com.cn": "sports",
    "2008.163.com": "sports",
    "business": "finance",
    "biz": "finance",
    "finance": "finance",
    "money": "finance",
    "ent": "entertainment",
    "yule": "entertainment",
    "auto": "automobile",
    "autos": "automobile",
    "it": "technology",
    "tech": "technology",
}

_LONGEST_DOCUMENT = 1 << 22  # characters
_HOST = re.compile(r"(?:\w+://)?([^/:?#]*)")


class Row(NamedTuple):
    text: str
    label: str
    title: str = ""  # kept apart, so that a reprint under a new title counts as a repeat


class Article(NamedTuple):
    host: str
    title: str
    body: str


def read_dump(path: StrPath) -> Iterator[Article]:
    """A dump has no root element, bare ampersands and broken characters, so no XML parser."""
    found, rest = False, ""
    with io.BufferedReader(io.FileIO(path), 1 << 16) as raw:
        file = io.TextIOWrapper(raw, _encoding(raw.peek()), errors="replace")
        while block := file.read(1 << 16):
            *documents, rest = (rest + block).split("</doc>")
            for document in documents:
                found, document = True, document.rpartition("<doc>")[2]
                host = _HOST.findall(_field(document, "url"))[0].lower()
                yield Article(host, _field(document, "contenttitle"), _field(document, "content"))
            if len(rest) > _LONGEST_DOCUMENT:
                raise DataError(f"{path}: has no </doc> in {_LONGEST_DOCUMENT:,} characters.")
    if not found:
        raise DataError(f"{path}: holds no <doc>. Name an unpacked SogouCA or SogouCS dump.")


def _encoding(head: bytes) -> str:
    """Sogou wrote GB18030, with broken characters. Many copies have been converted to UTF-8."""
    known = ("gb18030", "utf-8", "utf-8-sig")
    found = chardet.detect(head, include_encodings=known, no_match_encoding="gb18030")
    return found["encoding"] or "gb18030"


def _field(document: str, tag: str) -> str:
    content = document.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]
    # Only whole references: "a&copy=1" is not one. U+E40C is Sogou's paragraph mark.
    content = re.sub(r"&#?\w{1,8};", lambda match: html.unescape(match[0]), content)
    return " ".join(content.replace("\ue40c", " ").split())


def label_of(host: str, hosts: Mapping[str, str]) -> str | None:
    """By the longest domain that `hosts` names, or else by the host's first name."""
    names = host.split(".")
    keys = [*(".".join(names[start:]) for start in range(len(names) - 1)), names[0]]
    return next((hosts[key] for key in keys if key in hosts), None)


def label_articles(
    articles: Iterable[Article], hosts: Mapping[str, str], dropped: Counter[str]
) -> Iterator[Row]:
    for host, title, body in articles:
        if (label := label_of(host, hosts)) is None:
            dropped["from a host with no label"] += 1
        elif len(body) < MIN_LENGTH:
            dropped[f"under {MIN_LENGTH} characters"] += 1
        else:
            yield Row(body, label, title)


def write_split(
    rows: Iterable[Row], folder: StrPath, ratio: tuple[int, ...], dropped: Counter[str]
) -> Counter[tuple[str, str]]:
    """Split each label's distinct texts among PARTS in turn. Counts rows by label and part."""
    cycle = [part for part, share in zip(PARTS, ratio, strict=True) for _ in range(share)]
    seen: Counter[str] = Counter()
    written: Counter[tuple[str, str]] = Counter()
    with ExitStack() as stack:
        drafts = [stack.enter_context(written_whole(path)) for path in part_paths(folder)]
        files = {
            part: stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
            for part, draft in zip(PARTS, drafts, strict=True)
        }
        writers = {part: csv.writer(file, dialect="excel-tab") for part, file in files.items()}
        for writer in writers.values():
            writer.writerow(["text", "label"])
        for row in _distinct(rows, dropped):
            part = cycle[seen[row.label] % len(cycle)]
            writers[part].writerow(never_formulas([f"{row.title} {row.text}".strip(), row.label]))
            seen[row.label] += 1
            written[row.label, part] += 1
        if not written:
            reasons = "; ".join(f"{count} {reason}" for reason, count in dropped.items())
            raise DataError(f"No text is left ({reasons}). Is {option('hosts')} right?")
    return written


def part_paths(folder: StrPath) -> list[Path]:
    return [Path(folder, f"{part}.tsv") for part in PARTS]


def _distinct(rows: Iterable[Row], dropped: Counter[str]) -> Iterator[Row]:
    # With no name, SQLite keeps a private table on disk behind a small cache.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE texts (digest BLOB PRIMARY KEY) WITHOUT ROWID")
        for row in rows:
            digest = hashlib.blake2b(row.text.encode(), digest_size=16).digest()
            if seen.execute("INSERT OR IGNORE INTO texts VALUES (?)", [digest]).rowcount:
                yield row
            else:
                dropped["repeated"] += 1
