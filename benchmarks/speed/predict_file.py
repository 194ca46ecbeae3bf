"""`fenlei predict` on millions of headlines, whole process, beside fastText on the same lines.

FENLEI_DATA=... python -m benchmarks.speed.predict_file MODEL
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import psutil

from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.script import run
from benchmarks.common.tables import print_table
from benchmarks.common.timing import AS_INSTALLED, timed, use_one_core
from benchmarks.serving.plain_training import train_plain_model

# fastText's quickest way through a file. It stays in C++, and writes no label out.
FASTTEXT = "import sys, fasttext; fasttext.load_model(sys.argv[1]).test(sys.argv[2])"


def main(model: Path, lines: int = 5_000_000) -> None:
    """Time a model that was trained on thucnews-10k, as fastText is here."""
    headlines = DATA_SETS["thucnews"].read("train").texts
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peer = folder / "fasttext.bin"
        train_plain_model(DATA_SETS["thucnews-10k"].read("train"), peer)

        def file_of(texts: Sequence[str], count: int) -> Path:
            path = folder / "lines.txt"
            with path.open("wb") as file:
                file.writelines(islice(cycle([f"{text}\n".encode() for text in texts]), count))
            return path

        def ours(count: int) -> tuple[float, int]:
            return measure("-m", "fenlei", "predict", model, file_of(headlines, count))

        # `test` passes over lines that have no label.
        split = file_of([f"__label__0 {' '.join(text)}" for text in headlines], lines)
        peer_seconds, peer_memory = measure("-c", FASTTEXT, peer, split)
        ours(1)  # fills the compiler's cache
        runs = {1: sorted(ours(1) for _ in range(5))[2]}
        runs |= {count: ours(count) for count in (lines // 10, lines)}
        use_one_core()  # fastText predicts on one in any case
        one_core = ours(lines)

    rows = [("fenlei", count, *measured) for count, measured in runs.items()]
    rows += [("fenlei, one core", lines, *one_core), ("fastText", lines, peer_seconds, peer_memory)]
    print_table(
        ["program", "lines", "seconds", "peak MB"],
        [(who, f"{n:,}", f"{seconds:.2f}", round(peak / 1e6)) for who, n, seconds, peak in rows],
    )
    print(f"fenlei is {peer_seconds / runs[lines][0]:.2f}x as fast as fastText.")
    print(f"On one core it is {peer_seconds / one_core[0]:.2f}x.")
    print(f"Ten times the lines take {runs[lines][0] / runs[lines // 10][0]:.1f}x the time.")


def measure(*arguments: str | Path) -> tuple[float, int]:
    """The seconds that a Python process takes, and its peak memory, sampled every 20 ms."""
    return timed(lambda: _peak_memory([sys.executable, *map(str, arguments)]))


def _peak_memory(command: list[str]) -> int:
    peak = 0
    with Popen(command, stdout=DEVNULL, stderr=PIPE, env=AS_INSTALLED) as child:
        process = psutil.Process(child.pid)
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if child.returncode:
            raise SystemExit(child.communicate()[1].decode())
    return peak


if __name__ == "__main__":
    run(main)
