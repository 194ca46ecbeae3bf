"""python -m benchmarks.speed.interfaces --help"""

import gc
import os
import re
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common.script import remark, run
from benchmarks.serving.harness import LOAD_CORE
from benchmarks.speed.interfaces import commands, in_process, network, table
from benchmarks.speed.interfaces.workloads import WORKLOADS, Setup
from fenlei.errors import InputError

LINES = [*in_process.LINES, *network.LINES, *commands.LINES]


def main(
    *patterns: str,
    models: Path = Path("results", "accuracy"),
    peers: Path = Path("results", "fasttext"),
    seconds: float = 0.5,
    quick: bool = False,
    page: Path | None = None,
) -> None:
    """Time every feature through every interface, beside fastText. Prints a Markdown table.

    Parameters
    ----------
    patterns
        Regular expressions that choose lines by interface, feature, texts and size, such as
        "^Client" or "top.*intents". By default all lines.
    models
        The folder that benchmarks.accuracy leaves.
    peers
        Where fastText's models are kept between runs.
    seconds
        About how long each line takes turns with its peer.
    quick
        Run each line once on a few texts, to see that it works. The times mean nothing.
    page
        Replace the table in this Markdown file, such as docs/speed.md.
    """
    lines = [line for line in LINES if re.search("|".join(patterns), line.name)]
    if not lines:
        raise InputError(f"No line matches. Their names are like: {LINES[0].name}")
    if page:
        table.check_page(page)
    os.sched_setaffinity(0, {LOAD_CORE})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # which stops the servers too
    data_sets = list(dict.fromkeys(WORKLOADS[line.workload].data_set for line in lines))
    results = []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        setup = Setup(models, peers, Path(scratch), stack, data_sets, quick)
        for line in lines:
            gc.freeze()  # or both sides would pay for searching what earlier lines loaded
            results.append(table.measure(line, setup, 0 if quick else seconds))
            remark(f"{results[-1].ratio:6.2f}x  {line.name}")
    text = table.markdown(results)
    print(text, end="")
    if page:
        table.rewrite_page(page, text)


if __name__ == "__main__":
    run(main)
