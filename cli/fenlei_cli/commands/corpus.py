"""`fenlei corpus`."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from fenlei._util.files import claimed_output
from fenlei.data import corpus, read_labelled
from fenlei.errors import InputError
from fenlei_cli.reading import NO_READ_FLAGS, ReadFlags
from fenlei_cli.terminal import print_table, remark

app = App(name="corpus", help="Build train, dev and test files.")

Folder = Annotated[Path, Parameter(alias="-o")]


@app.command
def sogou(
    dumps: list[Path],
    /,
    *,
    output: Folder,
    hosts: Path | None = None,
    ratio: str = "8:1:1",
    force: bool = False,
) -> None:
    """Label the articles of SogouCA and SogouCS dumps by their host, and split them.

    Args:
        dumps: Unpacked dump files, of any size.
        output: The folder for train.tsv, dev.tsv and test.tsv.
        hosts: A JSON file such as {"sports.sohu.com": "体育", "auto": "汽车"}, in place of the
            paper's five classes. A key is a host, a domain, or a host's first name.
        ratio: The shares of train, dev and test.
        force: Replace existing files.
    """
    for dump in dumps:
        dump.stat()  # a missing file is reported now, not after hours of the others
    dropped: Counter[str] = Counter()
    articles = chain.from_iterable(map(corpus.read_dump, dumps))
    rows = corpus.label_articles(articles, _hosts(hosts) if hosts else corpus.SOGOU_HOSTS, dropped)
    _write(rows, dumps, output, ratio, force, dropped)


@app.command
def split(
    data: list[Path],
    /,
    *,
    output: Folder,
    ratio: str = "8:1:1",
    force: bool = False,
    read: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Split labelled files, class by class, without repeated texts.

    Args:
        data: Files with one label a row.
        output: The folder for train.tsv, dev.tsv and test.tsv.
        ratio: The shares of train, dev and test.
        force: Replace existing files.
    """
    dataset = read_labelled(data, read, training=True)
    remark(*dataset.notes)
    rows = map(corpus.Row, dataset.texts, chain.from_iterable(dataset.labels))
    _write(rows, data, output, ratio, force, Counter())


def _write(
    rows: Iterable[corpus.Row],
    sources: list[Path],
    output: Path,
    ratio: str,
    force: bool,
    dropped: Counter[str],
) -> None:
    if not (shares := re.fullmatch(r"([1-9]\d?):(\d\d?):(\d\d?)", ratio)):
        raise InputError(f"--ratio takes three numbers under 100, such as 8:1:1, not {ratio!r}.")
    with ExitStack() as claims:
        for path in corpus.part_paths(output):
            claims.enter_context(claimed_output(path, force=force, inputs=sources))
        written = corpus.write_split(rows, output, tuple(map(int, shares.groups())), dropped)
    remark(*(f"Left out {count:,} texts: {reason}." for reason, count in dropped.items()))
    print_table(
        ["label", *corpus.PARTS],
        (
            [label, *(written[label, part] for part in corpus.PARTS)]
            for label in sorted({label for label, _ in written})
        ),
    )


def _hosts(path: Path) -> dict[str, str]:
    label = Annotated[str, msgspec.Meta(pattern=r"\S")]
    try:
        hosts = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, label])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: must be a JSON object of hosts and labels: {error}.") from error
    return {host.lower(): name for host, name in hosts.items()}
