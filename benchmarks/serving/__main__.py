"""python -m benchmarks.serving --help"""

import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.common.script import remark, run
from benchmarks.common.tables import print_table

from . import compare, faults
from .harness import LOAD_CORE, Figure

PARTS = {
    part.__name__.rstrip("_"): part
    for part in (
        *(compare.unary, compare.json_, compare.batch, compare.callers, compare.batching),
        *(compare.triton, compare.startup),
        *(faults.swaps, faults.kill, faults.drain, faults.overload),
        *(faults.stalled, faults.memory, faults.soak),
    )
}


def _give_up(*_: object) -> None:
    raise RuntimeError("it ran out of time")


def main(
    *parts: str,
    model: Path,
    heavy_model: Path,
    peers_python: Path,
    rounds: int = 7,
    transport: str = "h2corn",
    soak_seconds: int = 600,
) -> None:
    """Measure the server beside its peers and under faults. Exits with 1 if a bound is passed.

    Parameters
    ----------
    parts
        Any of unary, json, batch, callers, batching, triton, startup, swaps, kill, drain,
        overload, stalled, memory and soak. By default all of them.
    model
        The default model, trained on THUCNews headlines.
    heavy_model
        A model that runs on ONNX Runtime, with as many labels.
    peers_python
        The Python of an environment that has requirements.txt and fenlei.
    rounds
        Turns that each server takes. The median counts.
    transport
        The server's.
    soak_seconds
        How long the soak lasts.
    """
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"No part is called {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    os.sched_setaffinity(0, {LOAD_CORE})
    signal.signal(signal.SIGALRM, _give_up)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # which stops the servers too
    figures: list[tuple[str, Figure]] = []
    with tempfile.TemporaryDirectory() as scratch:
        setup = compare.Setup(
            model, heavy_model, peers_python, rounds, Path(scratch), transport, soak_seconds
        )
        for name in parts or PARTS:
            remark(name)
            signal.alarm(120 + (soak_seconds if name == "soak" else 10 * rounds))
            try:
                with ExitStack() as stack:
                    figures += [(name, figure) for figure in PARTS[name](setup, stack)]
            except Exception as error:
                figures.append((name, Figure("Failures of the run", 1, "<=", 0, repr(error))))
    header = ("Part", "Figure", "Measured", "Within its bound", "Detail")
    print_table(header, [(name, *figure.cells) for name, figure in figures])
    sys.exit(not all(figure.met for _, figure in figures))


if __name__ == "__main__":
    run(main)
