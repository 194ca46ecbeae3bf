"""The one table writer. Tables are Markdown, so that they can go into the docs as they are."""

from collections.abc import Iterable, Sequence

Rows = Iterable[Sequence[object]]


def markdown(header: Sequence[str], rows: Rows) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)


def print_table(header: Sequence[str], rows: Rows, title: str = "") -> None:
    print((f"{title}\n\n" if title else "") + markdown(header, rows), flush=True)


def _cell(value: object) -> str:
    return " ".join(str(value).split()).replace("|", r"\|")
