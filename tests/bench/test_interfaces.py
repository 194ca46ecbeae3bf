"""The table of interfaces, with the bundled sample standing in for every public data set."""

import shutil
import subprocess
import sys

import pytest

from benchmarks.common.data_sets import DATA_SETS
from fenlei._util.machine import usable_cores

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or usable_cores() < 2, reason="needs Linux and two cores"
)

# Each process takes a second, so of the commands only those with a peer script of their own.
LINES = ("^[^c]", "--explain", "CSV", "eval intents", "--top-k")


def test_lines_run_and_the_page_gets_their_table(
    fold_model, multi_label_model, sample_file, multi_label_file, tmp_path, monkeypatch
):
    pytest.importorskip("fasttext")
    pytest.importorskip("tritonclient")
    monkeypatch.setenv("FENLEI_DATA", str(tmp_path))
    monkeypatch.delenv("FENLEI_TOKEN", raising=False)
    for name, source in DATA_SETS.items():
        model = multi_label_model if source.multi_label else fold_model
        file = multi_label_file if source.multi_label else sample_file
        (tmp_path / f"{name}-0").symlink_to(model.parent)
        source.path("train").parent.mkdir(exist_ok=True)
        for part in ("train", "test", "test-traditional"):
            shutil.copy(file, source.path(part))
    page = tmp_path / "page.md"
    page.write_text("Above.\n\n| Ratio | Interface |\n| old |\n\nBelow.\n", "utf-8")

    options = ["--quick", "--models", tmp_path, "--peers", tmp_path, "--page", page]
    command = [sys.executable, "-m", "benchmarks.speed.interfaces", *options, "--", *LINES]
    table = subprocess.check_output(command, encoding="utf-8")

    assert page.read_text("utf-8") == f"Above.\n\n{table}\nBelow.\n"
    rows = [line.split(" | ") for line in table.splitlines()[2:]]
    ratios = [float(row[0].strip("| *x")) for row in rows]
    assert ratios == sorted(ratios)
    interfaces = {"Python", "Client", "AsyncClient", "gRPC", "Open Inference", "command"}
    assert {row[1] for row in rows} == interfaces
