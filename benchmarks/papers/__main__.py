"""python -m benchmarks.papers [EXPERIMENT...] -o FOLDER"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchmarks.common.script import run
from benchmarks.papers import report
from benchmarks.papers.experiments import EXPERIMENTS
from benchmarks.papers.lab import Lab
from fenlei.errors import InputError

_NAMES = "\n\n".join(f"{name}: {experiment.title}." for name, experiment in EXPERIMENTS.items())


def main(
    *names: Annotated[str, Parameter(help=f"By default, all of them.\n\n{_NAMES}")],
    output: Annotated[Path, Parameter(alias="-o")],
    only: list[str] | None = None,
    quick: bool = False,
) -> None:
    """Run experiments, and write NAME.md and NAME.png for each. Run it again to resume.

    Args:
        output: The folder for tables, plots and trained models.
        only: Just this row of the table. May be repeated.
        quick: One epoch on a few bundled messages. It tests the code, and measures nothing.
    """
    if unknown := [name for name in names if name not in EXPERIMENTS]:
        raise InputError(f"No experiment is called {unknown[0]!r}. See --help.")
    lab = Lab(output, quick)
    for name in names or EXPERIMENTS:
        experiment = EXPERIMENTS[name]
        if quick:
            experiment = experiment._replace(title=f"Quick check, no result: {experiment.title}")
        rows = {row: trials for row, trials in experiment.rows.items() if not only or row in only}
        if not rows:
            raise InputError(f"--only: the rows of {name} are {'; '.join(experiment.rows)}.")
        cells = {row: experiment.measure(lab, trials) for row, trials in rows.items()}
        details = {trial.name: lab.result(trial) for trials in rows.values() for trial in trials}
        print(report.write_tables(lab.folder / f"{name}.md", experiment, cells, details))
        report.write_plot(lab.folder / f"{name}.png", experiment, cells)


if __name__ == "__main__":
    run(main)
