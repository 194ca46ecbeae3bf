"""Setting up a process whose only job is to serve."""

import gc
import os
import signal
import sys
from contextlib import suppress
from types import FrameType

from fenlei._util.machine import usable_cores


class StopSignal:
    """Becomes true on SIGTERM or Ctrl-C. A flag, since a handler must take no lock."""

    def __init__(self) -> None:
        self._received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._receive)

    def __bool__(self) -> bool:
        return self._received

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._received = True


def settle() -> None:
    """Spare the garbage collector what start-up made, and what calls will free by themselves."""
    gc.freeze()
    gc.set_threshold(20_000)  # more objects than several hundred calls in progress hold


def share_cores(workers: int) -> None:
    """Where a worker's threads share one core, keep a woken thread from pushing another aside.

    It would only wait for the interpreter's lock, and those switches cost a fifth of each call.
    Threads and workers started afterwards inherit the setting.
    """
    if sys.platform == "linux" and workers >= usable_cores():
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
