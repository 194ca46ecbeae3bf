"""Several server processes on one port, replaced when they die or hang."""

import dataclasses
import logging
import multiprocessing
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from fenlei._util.machine import usable_cores
from fenlei._util.network import join_address
from fenlei.errors import FenleiError, InputError, option
from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.listening import GRPC_PORTS, Sockets, bind, serve_metrics, serving
from fenlei_serve.monitoring.logs import log
from fenlei_serve.monitoring.metrics import Counts, added_up, without_gauges
from fenlei_serve.options import ServeOptions
from fenlei_serve.process import StopSignal, settle
from fenlei_serve.security import check_ports_are_protected
from fenlei_serve.transports.ports import cannot_listen

REPORT_SECONDS = 0.5
HUNG_SECONDS = 60  # without a report; loading a new version may hold the interpreter for a while
_LONGEST_PAUSE = 30  # seconds between tries at a worker that cannot start


@dataclasses.dataclass
class _Job:
    """What each worker is given. It inherits the sockets."""

    paths: Sequence[Path]
    options: ServeOptions
    workers: int
    sockets: Sockets
    initializer: Callable[[], None] | None


class _Worker:
    """The supervisor's view of a process, which sends its counts, or the error that stopped it."""

    def __init__(self, job: _Job, pause: float = 0) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawn.Pipe(duplex=False)
        self.process = spawn.Process(target=_work, args=(job, pause, theirs))
        self.process.start()
        theirs.close()
        self.pause = pause
        self.counts: Counts = {}  # empty until it is serving
        self.error: FenleiError | None = None
        self.silence = 0.0  # seconds since its last report

    def receive(self) -> bool:
        """Take one message. False if the process has ended."""
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            return False
        if isinstance(message, FenleiError):
            self.error = message
        else:
            self.counts, self.silence = message, 0
        return True

    def missed(self, seconds: float) -> None:
        self.silence += seconds
        if self.counts and self.silence > HUNG_SECONDS:
            self.error = FenleiError(f"It hung: no report for {HUNG_SECONDS} s.")
            self.process.kill()

    def reap(self, timeout: float) -> None:
        self.pipe.close()
        self.process.join(timeout)
        self.process.kill()
        self.process.join()


def _work(job: _Job, pause: float, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # while loading, leave Ctrl-C to the supervisor
    if job.initializer:
        job.initializer()
    time.sleep(pause)
    with suppress(BrokenPipeError):  # the supervisor has gone, or wants this worker to stop
        try:
            dispatcher = Dispatcher(job.paths, job.options, job.workers)
            stop = StopSignal()
            with serving(dispatcher, job.options, job.sockets, shared=True):
                settle()
                log("worker serving")
                while not stop:
                    pipe.send(dispatcher.counts())
                    time.sleep(REPORT_SECONDS)
        except FenleiError as error:
            pipe.send(error)


class Supervisor:
    """Making one starts the workers, and returns when all of them are serving.

    Each new process calls `initializer` first. `options` then holds the ports that 0 picked.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        options: ServeOptions,
        workers: int,
        initializer: Callable[[], None] | None = None,
    ) -> None:
        if sys.platform != "linux":
            raise InputError(f"{option('workers')} needs Linux.")
        check_ports_are_protected(options)
        threads = options.threads or max(1, usable_cores() // workers)
        self.options = options = dataclasses.replace(options, threads=threads)
        self._workers: list[_Worker] = []
        self._of_the_dead: Counts = {("worker_restarts",): 0}
        self._lock = threading.Lock()  # so that a scrape never counts a dead worker twice
        with ExitStack() as stack:
            sockets = bind(options, stack)
            self.address = join_address(options.host, options.port)
            for name in GRPC_PORTS:
                if name not in sockets and (port := getattr(options, name)) is not None:
                    _claim(stack, options.host, port)
            serve_metrics(self.counts, options, sockets, stack)
            self._job = _Job(paths, options, workers, sockets, initializer)
            stack.callback(self._stop)
            for _ in range(workers):
                self._workers.append(_Worker(self._job))
            while not all(worker.counts for worker in self._workers):
                for worker in self._ended(REPORT_SECONDS):
                    raise worker.error or FenleiError("A worker died while it was starting.")
            self._running = stack.pop_all()

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def counts(self) -> Counts:
        with self._lock:
            return added_up([self._of_the_dead, *(worker.counts for worker in self._workers)])

    def tend(self, seconds: float) -> None:
        """Wait up to `seconds` for news of the workers, and replace any that died or hung."""
        for worker in self._ended(seconds):
            worker.reap(1)
            pause = 0 if worker.counts else min(2 * worker.pause + 0.5, _LONGEST_PAUSE)
            log(
                "worker died",
                logging.ERROR,
                worker=worker.process.pid,
                exit_code=worker.process.exitcode,
                reason=worker.error,
            )
            successor = _Worker(self._job, pause)
            with self._lock:
                self._of_the_dead = added_up([self._of_the_dead, without_gauges(worker.counts)])
                self._of_the_dead["worker_restarts",] += 1
                self._workers[self._workers.index(worker)] = successor

    def _ended(self, seconds: float) -> list[_Worker]:
        started = time.monotonic()
        ready = wait([worker.pipe for worker in self._workers], seconds)
        for worker in self._workers:
            if worker.pipe not in ready:
                # No more than was meant: all of us may have been paused, as in a frozen container.
                worker.missed(min(time.monotonic() - started, seconds))
        return [worker for worker in self._workers if worker.pipe in ready and not worker.receive()]

    def _stop(self) -> None:
        deadline = time.monotonic() + self.options.drain_seconds + 2
        for listener in self._job.sockets.values():
            listener.close()  # or new callers would wait there for a worker that never comes
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.reap(max(0, deadline - time.monotonic()))


def _claim(stack: ExitStack, host: str, port: int) -> None:
    """Tell other supervisors that a port is taken: grpcio's workers would share it unawares."""
    name = stack.enter_context(socket.socket(socket.AF_UNIX))
    try:
        name.bind(f"\0fenlei {join_address(host, port)}")
    except OSError as error:
        raise cannot_listen(host, port, "Address already in use") from error
