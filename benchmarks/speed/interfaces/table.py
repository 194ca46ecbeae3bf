"""Timing a line, and the table of results in Markdown."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import tables
from benchmarks.common.timing import median_seconds, timed
from benchmarks.speed.interfaces.workloads import Line, Setup
from fenlei._util.files import write_whole
from fenlei.errors import InputError

TARGET = 2

_COLUMNS = ("Ratio", "Interface", "Feature", "Texts", "In a call", "fenlei", "Peer")
_TABLE = re.compile(rf"^\| {_COLUMNS[0]} \| {_COLUMNS[1]} \|.*\n(?:\|.*\n)*", re.MULTILINE)


class Result(NamedTuple):
    line: Line
    size: int
    ours: float  # seconds for a call
    peer: float

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def measure(line: Line, setup: Setup, seconds: float) -> Result:
    """Medians of turns that take about `seconds`. A far longer turn is run only once."""
    job = line.job(setup)
    contest = line.prepare(job)
    sides, taken = {"ours": contest.ours, "peer": contest.peer}, {}
    for name, side in sides.items():
        taken[name], answered = timed(side)
        if answered != job.size * contest.calls:
            raise RuntimeError(f"{line.name}: {name} answered {answered:,} texts")
    turn = sum(taken.values())
    if turn < 4 * seconds:
        taken = median_seconds(sides, rounds=max(3, int(seconds / turn)))
    return Result(line, job.size, taken["ours"] / contest.calls, taken["peer"] / contest.calls)


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def _cells(result: Result) -> tuple[str, ...]:
    line, ratio = result.line, f"{math.floor(100 * result.ratio) / 100:.2f}x"
    return (
        f"**{ratio}**" if result.ratio < TARGET else ratio,
        line.interface,
        f"`{line.feature}`",
        *((line.workload, f"{result.size:,}") if result.size else ("", "")),
        _duration(result.ours),
        _duration(result.peer) + ("" if line.peer == "fastText" else f" ({line.peer})"),
    )


def markdown(results: list[Result]) -> str:
    """The worst gap comes first, and ratios under the target are bold."""
    ordered = sorted(results, key=lambda result: result.ratio)
    return tables.markdown(_COLUMNS, map(_cells, ordered))


def check_page(page: Path) -> None:
    if not _TABLE.search(page.read_text("utf-8")):
        raise InputError(f"{page}: has no table that starts with | {' | '.join(_COLUMNS[:2])} |.")


def rewrite_page(page: Path, table: str) -> None:
    write_whole(page, _TABLE.sub(lambda _: table, page.read_text("utf-8"), count=1).encode())
