"""The threads that run calls."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

_Inbox = SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...]] | None]

# gRPC wants a future for each call but takes no result from it, and a new one costs microseconds.
_NO_RESULT: Future[Any] = Future()
_NO_RESULT.set_result(None)


class CallThreads(Executor):
    """A thread for each of up to `most` calls at once, so that none waits behind a slow one.

    The thread that finished last is used first: its stack is still in the CPU's cache. The
    standard pool takes turns over all its threads, and has no way to say how many are busy.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._inboxes: list[_Inbox] = []
        self._idle: list[_Inbox] = []
        self._overflow = ThreadPoolExecutor(4)

    def busy(self) -> int:
        return len(self._inboxes) - len(self._idle)

    def submit(self, function: Callable[..., Any], /, *args: Any, **_: Any) -> Future[Any]:
        """Called from gRPC's one polling thread only."""
        if self._idle:
            inbox = self._idle.pop()
        elif len(self._inboxes) < self._most:
            inbox = SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), daemon=True).start()
            self._inboxes.append(inbox)
        else:
            return self._overflow.submit(function, *args)
        inbox.put((function, args))
        return _NO_RESULT

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._overflow.shutdown(wait=False)
        for inbox in self._inboxes:
            inbox.put(None)

    def _work(self, inbox: _Inbox) -> None:
        while task := inbox.get():
            task[0](*task[1])  # gRPC's own wrapper, which lets no error out
            del task  # or an idle thread would keep its last request alive
            self._idle.append(inbox)
