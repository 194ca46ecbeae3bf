"""Several server processes on one port, replaced when they die or hang."""

import dataclasses
import logging
import multiprocessing
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from fenlei._util.machine import usable_cores
from fenlei._util.network import join_address
from fenlei.errors import FenleiError, InputError
from fenlei_serve.monitoring.logs import log, log_to_stderr
from fenlei_serve.monitoring.metrics import Counts, added_up, without_gauges
from fenlei_serve.options import ServeOptions
from fenlei_serve.process import StopSignal, settle
from fenlei_serve.security import Security
from fenlei_serve.server import Server
from fenlei_serve.transports.ports import cannot_listen, free_port

REPORT_SECONDS = 0.5
HUNG_SECONDS = 60  # without a report; loading a new version may hold the interpreter for a while
_LONGEST_PAUSE = 30  # seconds between tries at a worker that cannot start


class _Worker:
    """The supervisor's view of a process, which sends its counts, or the error that stopped it."""

    def __init__(self, paths: Sequence[Path], options: ServeOptions, pause: float = 0) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawn.Pipe(duplex=False)
        self.process = spawn.Process(target=_work, args=(paths, options, pause, theirs))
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


def _work(paths: Sequence[Path], options: ServeOptions, pause: float, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # while loading, leave Ctrl-C to the supervisor
    log_to_stderr(options.log_format)
    time.sleep(pause)
    with suppress(BrokenPipeError):  # the supervisor has gone, or wants this worker to stop
        try:
            server = Server(paths, options)
            server.share_ports = True
            stop = StopSignal()
            with server:
                settle()
                while not stop:
                    pipe.send(server.counts())
                    time.sleep(REPORT_SECONDS)
        except FenleiError as error:
            pipe.send(error)


class Supervisor:
    """Making one starts the workers, and returns when all of them are serving."""

    metrics_port: int | None = None

    def __init__(self, paths: Sequence[Path], options: ServeOptions, workers: int) -> None:
        if sys.platform != "linux":
            raise InputError("--workers needs Linux, which spreads connections over processes.")
        self._paths, self._options = paths, options
        self._security = Security(options)
        self._workers: list[_Worker] = []
        self._of_the_dead: Counts = {("worker_restarts",): 0}
        self._lock = threading.Lock()  # so that a scrape never counts a dead worker twice
        with ExitStack() as stack:
            port = _claim(stack, options.host, options.port)
            self.address = join_address(options.host, port)
            self.health_port = options.health_port
            if self.health_port is not None:
                self.health_port = _claim(stack, options.host, self.health_port)
            if options.metrics_port is not None:
                from fenlei_serve.monitoring.exporter import Exporter

                exporter = Exporter(options.host, options.metrics_port, self._security, self.counts)
                stack.callback(exporter.close)
                self.metrics_port = exporter.port
            self._for_workers = dataclasses.replace(
                options,
                port=port,
                health_port=self.health_port,
                metrics_port=None,
                processes=workers,
                threads=options.threads or max(1, usable_cores() // workers),
            )
            stack.callback(self._stop)
            for _ in range(workers):
                self._workers.append(_Worker(self._paths, self._for_workers))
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
            successor = _Worker(self._paths, self._for_workers, pause)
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
        deadline = time.monotonic() + self._options.drain_seconds + 2
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.reap(max(0, deadline - time.monotonic()))


def _claim(stack: ExitStack, host: str, port: int) -> int:
    """Make sure that nobody has the port, since the workers would share it with them unawares."""
    port = free_port(host, port)
    # Until the workers listen, this name tells another supervisor that the port is taken.
    token = stack.enter_context(socket.socket(socket.AF_UNIX))
    try:
        token.bind(f"\0fenlei {join_address(host, port)}")
    except OSError as error:
        raise cannot_listen(host, port, "Address already in use") from error
    return port
