"""python -m benchmarks.accuracy [EXPERIMENT...]"""

from benchmarks.accuracy.experiments import EXPERIMENTS
from benchmarks.accuracy.models import FOLDER, kept
from benchmarks.common.script import run
from benchmarks.common.tables import print_table
from fenlei.errors import InputError


def main(*names: str) -> None:
    """Accuracy of the exported default model beside tuned peers, on the public data sets.

    Finished runs and figures are kept under results/accuracy, so it goes on where it stopped.
    Remove that folder to measure afresh.

    Args:
        names: The experiments to run. By default, all of them.
    """
    if unknown := [name for name in names if name not in EXPERIMENTS]:
        choices = ", ".join(EXPERIMENTS)
        raise InputError(f"No experiment is called {unknown[0]!r}. Choose from: {choices}.")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names or EXPERIMENTS:
        figures = kept(name, EXPERIMENTS[name])
        print_table([name, ""], [[figure, f"{value:.4g}"] for figure, value in figures.items()])


if __name__ == "__main__":
    run(main)
