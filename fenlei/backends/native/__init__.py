"""The `native` backend: the fold architecture as one compiled kernel on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from operator import length_hint
from threading import current_thread, main_thread

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from fenlei import text
from fenlei._util.arrays import Floats
from fenlei._util.compiling import compile_for
from fenlei._util.machine import usable_cores
from fenlei.backends import Options
from fenlei.backends.native import kernel
from fenlei.backends.native.folding import fold_tables
from fenlei.errors import BackendError, InputError, option
from fenlei.modelfile import ModelFile

_PIECE = 20_000  # characters that a thread takes at a time: about half a millisecond of work
_PIECES_A_THREAD = 3  # with fewer, starting it costs what it gains
_MOST_THREADS = 8  # by default; beyond this, making and reading the lists takes the time
_SAMPLE = 16  # texts whose lengths stand for those of a call


class NativeBackend:
    name = "native"
    inline = True

    def __init__(self, file: ModelFile, threads: int | None = None) -> None:
        self._tables = fold_tables(file)
        self._labels = len(file.info.labels)
        self._threads = threads
        no_scores = np.empty((0, self._labels), np.float32)
        self._kernel = compile_for(kernel.score_texts, b"", self._tables, no_scores)

    def scores(self, texts: list[str]) -> Floats:
        scores = np.empty((len(texts), self._labels), np.float32)
        if len(texts) <= _SAMPLE or not self._share_out(texts, scores):
            self._fill(texts, scores)
        return scores

    def _fill(self, texts: list[str], scores: Floats) -> None:
        if not self._kernel(text.join(texts, "\0"), self._tables, scores):
            self._fill([one.replace("\0", "") for one in texts], scores)

    def _share_out(self, texts: list[str], scores: Floats) -> bool:
        """Fill `scores` on several threads, if that is worth it."""
        # A caller with threads of its own, such as a server, keeps the cores busy already.
        threads = self._threads or (_MOST_THREADS if current_thread() is main_thread() else 1)
        if threads == 1:
            return False
        sample = texts[:: len(texts) // _SAMPLE]
        rows = 1 + _PIECE * len(sample) // (len(sample) + sum(map(length_hint, sample)))
        threads = min(threads, len(texts) // (rows * _PIECES_A_THREAD))
        if threads < 2 or (threads := min(threads, self._threads or usable_cores())) < 2:
            return False
        starts = iter(range(0, len(texts), rows))

        def work() -> None:
            for start in starts:
                self._fill(texts[start : start + rows], scores[start : start + rows])

        try:
            # A pool that outlived the call would hang in a forked process.
            with ThreadPoolExecutor(threads - 1) as pool:
                others = [pool.submit(work) for _ in range(threads - 1)]
                work()
                for other in others:
                    other.result()
        except InputError:
            return False  # it numbers the bad text within a piece; the caller's try will not
        return True


def open_backend(file: ModelFile, options: Options) -> NativeBackend:
    if file.info.traits.cost != "light":
        raise BackendError(
            f"{file.path}: the native backend runs only fold models, and this one is "
            f"{file.info.architecture}. Use {option('backend', 'onnx')}."
        )
    return NativeBackend(file, options.threads)


def describe() -> str:
    return f"Numba {numba.__version__}, for a {get_host_cpu_name()} CPU; fold models only"
