"""Batches for a heavy model, made of whatever is already waiting.

There is no batching thread and no timer. A caller that finds the model idle runs it at once.
Callers that come meanwhile wait; the one in charge runs batches for everybody until its own texts
are done, and then hands over. A large request is cut into pieces that take turns with the others.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fenlei._util.arrays import Floats
from fenlei_serve.errors import Abandoned, Busy

# Padding that a batch may add to a piece: this share of its length, and a few characters more.
_SLACK, _SLACK_CHARACTERS = 1.1, 2
_MAX_YIELDS = 8
# Past this, only requests that fit in one batch are queued, so that memory stays bounded.
MAX_QUEUED_CHARACTERS = 4_000_000


class _Piece(NamedTuple):
    rows: list[int]  # of its job's texts
    width: int  # characters in the longest


class _Job:
    def __init__(self, texts: list[str], pieces: list[_Piece], alive: Callable[[], bool]) -> None:
        self.texts = texts
        self.pieces = pieces  # the next is the last
        self.alive = alive
        self.characters = sum(map(len, texts))
        self.arrived = time.perf_counter()
        self.scores: Floats | None = None
        self.error: Exception | None = None
        self.wake = threading.Lock()  # released when the job is over, or its caller is in charge
        self.wake.acquire()

    def fail(self, error: Exception) -> None:
        self.error = error
        self.pieces.clear()


class Batcher:
    def __init__(
        self,
        model: Callable[[list[str]], Floats],
        *,
        budget: int,
        max_queue: int,
        max_length: int | None = None,
        on_wait: Callable[[float], None] = lambda seconds: None,
    ) -> None:
        self._model = model
        self._budget = budget
        self._max_queue = max_queue
        self._max_length = max_length
        self._on_wait = on_wait
        self._lock = threading.Lock()
        self._waiting: deque[_Job] = deque()
        self._characters = 0
        self._contended = False  # callers have lately had to wait for each other
        self._in_charge: object = None

    def __len__(self) -> int:
        return len(self._waiting)

    def scores(self, texts: list[str], alive: Callable[[], bool]) -> Floats:
        """Scores as (texts, labels). Nothing more is run once `alive` says False."""
        if not texts:
            return self._model(texts)
        if len(texts) == 1 and self._take_charge_if_idle():
            try:
                self._on_wait(0)
                return self._model(texts)
            finally:
                self._hand_over()
        job = _Job(texts, self._cut(texts), alive)
        with self._lock:
            crowded = self._characters > MAX_QUEUED_CHARACTERS and job.characters > self._budget
            if crowded or len(self._waiting) >= self._max_queue:
                raise Busy("The model's queue is full. Try again later.")
            self._waiting.append(job)
            self._characters += job.characters
            if self._in_charge is None:
                self._in_charge = job
                job.wake.release()
            else:
                self._contended = True
        job.wake.acquire()
        if self._in_charge is job:
            try:
                while job.pieces:
                    self._run_next_batch()
            finally:
                self._hand_over()
        if job.error or job.scores is None:
            raise job.error or RuntimeError("a job ended with no scores")
        return job.scores

    def _take_charge_if_idle(self) -> bool:
        """For a lone text, which needs none of a job's bookkeeping."""
        with self._lock:
            if idle := self._in_charge is None and not self._contended:
                self._in_charge = "a lone text"
            return idle

    def _hand_over(self) -> None:
        with self._lock:
            self._in_charge = successor = self._waiting[0] if self._waiting else None
            if successor:
                successor.wake.release()

    def _cut(self, texts: list[str]) -> list[_Piece]:
        """Pieces of like length, each within the budget (or a single text)."""
        widths = [max(1, min(len(text), self._max_length or len(text))) for text in texts]
        pieces: list[_Piece] = []
        for row in sorted(range(len(texts)), key=widths.__getitem__, reverse=True):
            last = pieces[-1] if pieces else None
            if last and self._fit(len(last.rows) + 1, widths[row], last.width):
                last.rows.append(row)
            else:
                pieces.append(_Piece([row], widths[row]))
        return pieces

    def _fit(self, texts: int, narrowest: int, widest: int) -> bool:
        alike = widest <= narrowest * _SLACK + _SLACK_CHARACTERS
        return alike and texts * widest <= self._budget

    def _let_arrivals_in(self) -> None:
        """On a shared core, calls that have arrived reach the queue only if this thread yields."""
        for _ in range(_MAX_YIELDS):
            before = len(self._waiting)
            time.sleep(0)
            if len(self._waiting) == before:
                break
        self._contended = len(self._waiting) > 1

    def _run_next_batch(self) -> None:
        if self._contended:
            self._let_arrivals_in()
        with self._lock:
            batch = self._take_batch()
        self._run([job for job in batch if self._wanted(job)])
        with self._lock:
            for job in batch:
                if job.pieces:
                    self._waiting.append(job)
                else:
                    self._characters -= job.characters
                    if job is not self._in_charge:
                        job.wake.release()

    def _take_batch(self) -> list[_Job]:
        """The job that has waited longest, and every other whose next piece fits with it."""
        batch = [self._waiting.popleft()]
        rows, narrowest = batch[0].pieces[-1]
        texts, widest = len(rows), narrowest
        for _ in range(len(self._waiting)):
            job = self._waiting.popleft()
            rows, width = job.pieces[-1]
            grown = texts + len(rows), min(narrowest, width), max(widest, width)
            if self._fit(*grown):
                batch.append(job)
                texts, narrowest, widest = grown
            else:
                self._waiting.append(job)
        return batch

    def _wanted(self, job: _Job) -> bool:
        if not job.alive():
            job.fail(Abandoned())
        return job.error is None

    def _run(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        started = time.perf_counter()
        try:
            scores = self._model([job.texts[row] for job in jobs for row in job.pieces[-1].rows])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].fail(error)
            else:  # each again on its own, so that only the one at fault fails
                for job in jobs:
                    self._run([job])
            return
        start = 0
        for job in jobs:
            rows = job.pieces.pop().rows
            if job.scores is None:
                self._on_wait(started - job.arrived)
                job.scores = np.empty((len(job.texts), scores.shape[1]), np.float32)
            job.scores[rows] = scores[start : start + len(rows)]
            start += len(rows)
