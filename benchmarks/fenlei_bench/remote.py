"""Load on a running server. Each call is one message: nothing is merged or split."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle

import grpc

from fenlei.client import Client, Credentials
from fenlei.client.connection import Connection
from fenlei.errors import InputError, option
from fenlei.v1 import classifier_pb2 as pb
from fenlei_bench.rows import Grid, Row, Sample, summarise
from fenlei_bench.texts import make_batches

TIMEOUT = 10
MAX_CALLERS = 1024
MAX_PLANNED_CALLS = 10_000_000


class Load:
    """Sends `requests` in turn, and notes what becomes of each."""

    def __init__(self, connection: Connection, requests: Sequence[object]) -> None:
        self._connection = connection
        self._requests = cycle(requests)
        self._sample = Sample()

    def closed_loop(self, callers: int, seconds: float) -> Sample:
        """Each caller sends again as soon as it has its reply."""
        started = time.perf_counter()

        def caller(_: int) -> None:
            self._send(time.perf_counter())
            while (now := time.perf_counter()) < started + seconds:
                self._send(now)

        with ThreadPoolExecutor(callers) as threads:
            list(threads.map(caller, range(callers)))
        self._sample.seconds = time.perf_counter() - started
        return self._sample

    def open_loop(self, rate: float, seconds: float) -> Sample:
        """Calls are sent on a schedule, and latency counts from it (no coordinated omission)."""
        started = time.perf_counter()
        free = threading.Semaphore(MAX_CALLERS)
        with ThreadPoolExecutor(MAX_CALLERS) as threads:
            for number in range(max(1, round(rate * seconds))):
                planned = started + number / rate
                time.sleep(max(0, planned - time.perf_counter()))
                if time.perf_counter() < planned + TIMEOUT and free.acquire(blocking=False):
                    threads.submit(self._send, planned).add_done_callback(lambda _: free.release())
                else:
                    self._fail("NOT_SENT", planned)
        self._sample.seconds = max(seconds, time.perf_counter() - started)
        return self._sample

    def _send(self, since: float) -> None:
        try:
            self._connection.call(next(self._requests))
        except grpc.RpcError as error:
            self._fail(error.code().name, since)
        else:
            self._sample.latencies.append(time.perf_counter() - since)

    def _fail(self, status: str, since: float) -> None:
        self._sample.failures.setdefault(status, []).append(time.perf_counter() - since)


def measure_server(
    address: str,
    grid: Grid,
    *,
    model: str = "",
    concurrency: Sequence[int] = (1,),
    rate: Sequence[float] = (),
    credentials: Credentials | None = None,
) -> list[Row]:
    """A row for each cell of `grid` under each load.

    Args:
        address: The server's HOST:PORT.
        model: The model's name, if several are served.
        concurrency: Numbers of callers to try. Each waits for its reply before it calls again.
        rate: Calls a second to try, sent whether or not the replies keep up.
    """
    if not all(1 <= callers <= MAX_CALLERS for callers in concurrency):
        raise InputError(f"{option('concurrency')} must be from 1 to {MAX_CALLERS}.")
    if not all(0 < each * grid.seconds <= MAX_PLANNED_CALLS for each in rate):
        raise InputError(
            f"{option('rate')} times {option('seconds')} must be from 1 to {MAX_PLANNED_CALLS:,}."
        )
    connection = Connection(address, credentials or Credentials(), TIMEOUT)
    with Client(address, model, credentials=credentials) as client, closing(connection.channel):
        served = client.describe()
        rows = []
        for length, batch in grid.cells():
            requests = [_request(served.name, texts) for texts in make_batches(length, batch)]
            try:
                connection.call(requests[-1])  # connects, and shows a refusal before any timing
            except grpc.RpcError as error:
                raise connection.explain(error) from None
            for callers, per_second in [*((c, 0.0) for c in concurrency), *((0, r) for r in rate)]:
                load = Load(connection, requests)
                if callers:
                    sample = load.closed_loop(callers, grid.seconds)
                else:
                    sample = load.open_loop(per_second, grid.seconds)
                row = summarise(
                    sample,
                    target=address,
                    backend=served.backend,
                    precision=served.precision,
                    length=length,
                    batch=batch,
                    load_seconds=served.load_seconds,
                    peak_memory=client.list_models().peak_memory_bytes,
                    concurrency=callers or None,
                    rate=per_second or None,
                )
                rows.append(row)
        return rows


def _request(model: str, texts: list[str]) -> object:
    if len(texts) == 1:
        return pb.ClassifyRequest(text=texts[0], model=model)
    return pb.ClassifyBatchRequest(texts=texts, model=model)
