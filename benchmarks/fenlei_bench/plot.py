"""Latency against throughput: where the lines turn upwards, the server is saturated."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from fenlei._util.files import StrPath, written_whole
from fenlei_bench.rows import Row


def plot_rows(rows: Sequence[Row], path: StrPath) -> None:
    """Write the plot in the format that the suffix of `path` names."""
    lines: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.p50_ms is not None:
            load = ", fixed rate" if row.rate else ""
            batch = f"{row.batch} × " if row.rate or row.concurrency else ""
            what = f"{row.precision} {row.backend}, {batch}{row.length} characters{load}"
            lines[row.target, what].append(row)
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for (_, name), points in lines.items():
        speeds = [row.texts_per_second for row in points]
        (median,) = axes.plot(speeds, [row.p50_ms or 0 for row in points], "o-", label=name)
        axes.plot(speeds, [row.p99_ms or 0 for row in points], ".--", color=median.get_color())
    axes.set(xlabel="texts/s", ylabel="latency in ms: p50, and p99 dashed", yscale="log")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend()
    with written_whole(path) as draft:
        figure.savefig(draft, format=Path(path).suffix[1:].lower(), dpi=150)
