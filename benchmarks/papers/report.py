"""An experiment's table, as Markdown, and its plot."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.common.tables import markdown
from benchmarks.papers.experiments import Cells, Experiment
from benchmarks.papers.lab import Result
from fenlei._util.files import write_whole, written_whole


def write_tables(
    path: Path, experiment: Experiment, cells: dict[str, Cells], results: dict[str, Result]
) -> str:
    columns = {tuple(row) for row in cells.values()}
    if len(columns) == 1:
        header = [experiment.axis, *(_heading(column) for column in columns.pop())]
        rows = [[name, *(f"{v:.2f}" for v in row.values())] for name, row in cells.items()]
    else:
        header = ["", experiment.axis, experiment.unit]
        rows = [
            [name, _heading(column), f"{value:.2f}"]
            for name, row in cells.items()
            for column, value in row.items()
        ]
    trials = markdown(
        ["trial", "parameters", "epochs", "seconds", "dev, %", "test, %"],
        ([name, *_details(result)] for name, result in results.items()),
    )
    page = f"# {experiment.title} ({experiment.unit})\n\n{markdown(header, rows)}\n{trials}"
    write_whole(path, page.encode())
    return page


def write_plot(path: Path, experiment: Experiment, cells: dict[str, Cells]) -> None:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    (_lines if experiment.axis else _dots)(axes, experiment, cells)
    axes.set_title(experiment.title)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    with written_whole(path) as draft:
        figure.savefig(draft, format="png")


def _lines(axes: Axes, experiment: Experiment, cells: dict[str, Cells]) -> None:
    for name, row in cells.items():
        axes.plot(list(row), list(row.values()), "o-", markersize=4, label=name)
    axes.set(xlabel=experiment.axis, ylabel=experiment.unit)
    if all(all(row) for row in cells.values()):  # no column is zero
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:,g}")


def _dots(axes: Axes, experiment: Experiment, cells: dict[str, Cells]) -> None:
    """The table's longer side runs down the plot, and its shorter side is the legend."""
    columns = next(iter(cells.values()))
    if len(columns) <= max(len(cells), 3):
        cells = {column: {name: row[column] for name, row in cells.items()} for column in columns}
    for name, series in cells.items():
        axes.plot(list(series.values()), list(series), "o", label=name)
    axes.set_xlabel(experiment.unit)
    axes.invert_yaxis()


def _heading(column: str | float) -> str:
    return column if isinstance(column, str) else f"{column:g}"


def _details(result: Result) -> list[str]:
    return [
        f"{result.parameters:,}",
        str(len(result.dev_by_epoch) or ""),
        f"{result.seconds:.0f}" if result.seconds else "resumed",
        f"{result.dev:.2f}",
        f"{result.test:.2f}",
    ]
