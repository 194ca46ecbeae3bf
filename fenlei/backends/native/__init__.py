"""The `native` backend: the fold architecture as one compiled kernel on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from fenlei import text
from fenlei.arrays import Floats
from fenlei.backends import Options
from fenlei.backends.native import kernel
from fenlei.backends.native.folding import fold_tables
from fenlei.compiling import compile_for
from fenlei.errors import BackendError
from fenlei.machine import usable_cores
from fenlei.modelfile import ModelFile

_SHARE_BYTES = 1 << 18  # of UTF-32 for each thread, at least: a millisecond or two of work
_MOST_THREADS = 8  # by default; beyond this, making and reading the lists takes the time


class NativeBackend:
    name = "native"
    inline = True

    def __init__(self, file: ModelFile, threads: int | None = None) -> None:
        self._tables = fold_tables(file)
        self._labels = len(file.info.labels)
        self._multi_label = file.info.multi_label
        self._threads = threads or min(usable_cores(), _MOST_THREADS)
        no_scores = np.empty((0, self._labels), np.float32)
        self._kernel = compile_for(kernel.score_texts, b"", self._tables, False, no_scores)

    def scores(self, texts: list[str]) -> Floats:
        scores, joined = np.empty((len(texts), self._labels), np.float32), text.join(texts, "\0")
        if len(joined) < 2 * _SHARE_BYTES or self._threads == 1:
            filled = self._kernel(joined, self._tables, self._multi_label, scores)
        else:
            filled = self._share_out(joined, scores)
        return scores if filled else self.scores([one.replace("\0", "") for one in texts])

    def _share_out(self, joined: bytes, scores: Floats) -> bool:
        """As the kernel, with about as many characters for each thread."""
        separators = np.frombuffer(joined, np.uint32) == 0
        starts = 4 * np.flatnonzero(np.concatenate([[True], separators, [True]]))
        if len(starts) != len(scores) + 1:
            return False
        shares = min(self._threads, len(joined) // _SHARE_BYTES)
        own, *others = pairwise(starts.searchsorted(np.linspace(0, starts[-1], shares + 1)))

        def fill(first: int, stop: int) -> None:
            part = joined[starts[first] : starts[stop] - 4]
            self._kernel(part, self._tables, self._multi_label, scores[first:stop])

        # A pool that outlived the call would hang in a forked process.
        with ThreadPoolExecutor(len(others)) as pool:
            futures = [pool.submit(fill, *rows) for rows in others]
            fill(*own)
            for future in futures:
                future.result()
        return True


def open_backend(file: ModelFile, options: Options) -> NativeBackend:
    if file.info.architecture != "fold":
        raise BackendError(
            f"{file.path}: the native backend runs only fold models, and this one is "
            f"{file.info.architecture}. Use --backend onnx."
        )
    return NativeBackend(file, options.threads)


def describe() -> str:
    return f"Numba {numba.__version__}, for a {get_host_cpu_name()} CPU; fold models only"
