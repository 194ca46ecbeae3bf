"""Drills: things go wrong while the server is under load."""

import shutil
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np
import psutil

import fenlei
from fenlei._util.network import SERVICE
from fenlei.client import Credentials
from fenlei.client.connection import Connection
from fenlei.v1 import classifier_pb2 as pb
from fenlei_bench.remote import Load

from .compare import Setup
from .harness import Figure, Running, plain_channel, wait_until


@contextmanager
def calling(calls: Sequence[Callable[[], str]]) -> Iterator[list[str]]:
    """Repeat each call on a thread of its own until the block ends, and list the outcomes."""
    outcomes: list[str] = []
    stop = threading.Event()

    def repeat(call: Callable[[], str]) -> None:
        while not stop.is_set():
            try:
                outcomes.append(call())
            except fenlei.FenleiError as error:
                outcomes.append(str(error))

    with ThreadPoolExecutor(len(calls)) as threads:
        futures = [threads.submit(repeat, call) for call in calls]
        try:
            yield outcomes
        finally:
            stop.set()
        for future in futures:
            future.result()


def _failures(what: str, outcomes: list[str]) -> Figure:
    failed = len(outcomes) - outcomes.count("ok")
    return Figure(what, failed, "<=", 0, str(dict(Counter(outcomes))))


def _swapped(setup: Setup, server: Running, number: int) -> None:
    """Copy the other model over the served one, in place, and wait until it is serving."""
    shutil.copy((setup.heavy_model, setup.model)[number % 2], setup.scratch / "live.onnx")
    wait_until(lambda: len(server.events("model loaded")) == number + 2)


def swaps(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    live = shutil.copy(setup.model, setup.scratch / "live.onnx")
    server = setup.ours(stack, live, "--reload-seconds", 0.05, "--max-texts", 8, "--threads", 1)
    texts = setup.headlines[:32]  # so the client splits each call in four
    models = map(fenlei.load, (setup.model, setup.heavy_model))
    expected = {model.version: model.predict_proba(texts) for model in models}

    def split_call(client: fenlei.Client) -> str:
        reply = client.classify(texts, all_scores=True)
        time.sleep(0.01)
        return "ok" if np.allclose(reply.scores, expected[reply.version], atol=1e-4) else "mixed"

    clients = [stack.enter_context(fenlei.Client(server.address)) for _ in range(2)]
    unretried = _raw(stack, server, pb.ClassifyBatchRequest(texts=texts[:8]), pause=0.005)
    with calling([unretried, *(partial(split_call, client) for client in clients)]) as outcomes:
        for number in range(100):
            _swapped(setup, server, number)
    yield _failures("Failed or mixed replies in 100 swaps", outcomes)


def _raw(
    stack: ExitStack, server: Running, request: pb.ClassifyBatchRequest, pause: float = 0
) -> Callable[[], str]:
    channel = stack.enter_context(plain_channel(server.address))
    method: Any = channel.unary_unary(f"/{SERVICE}/ClassifyBatch")

    def call() -> str:
        time.sleep(pause)
        try:
            method(request.SerializeToString(), timeout=30)
        except grpc.RpcError as error:
            return str(error.code().name)
        return "ok"

    return call


def kill(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    server = setup.ours(stack, setup.model, "--workers", 2)
    wait_until(lambda: server.events("serving"))
    texts = setup.headlines[:8]
    expected = fenlei.load(setup.model).predict(texts)

    def call(client: fenlei.Client) -> str:
        return "ok" if client.predict(texts) == expected else "wrong"

    clients = [stack.enter_context(fenlei.Client(server.address)) for _ in range(8)]
    seconds = []
    with calling([partial(call, client) for client in clients]) as outcomes:
        for number in range(3):
            time.sleep(0.5)
            victim, killed = server.events("worker serving")[number]["pid"], time.perf_counter()
            psutil.Process(victim).kill()
            wait_until(lambda: len(server.events("worker serving")) == number + 3)  # noqa: B023
            seconds.append(time.perf_counter() - killed)
    yield Figure("Seconds until a killed worker is back, worst of 3", max(seconds), "<", 5)
    yield _failures("Errors that Client saw meanwhile", outcomes)


def drain(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    """Callers that never retry keep a heavy model's queue full while SIGTERM arrives."""
    server = setup.ours(stack, setup.heavy_model, "--threads", 1)
    call = _raw(stack, server, pb.ClassifyBatchRequest(texts=setup.headlines[:64]))
    spans = []

    def timed() -> str:
        sent, outcome = time.perf_counter(), call()
        spans.append((sent, time.perf_counter(), outcome))
        time.sleep(0.05 * (outcome != "ok"))
        return outcome

    with calling([timed] * 64):
        wait_until(lambda: len(spans) > 128)
        signalled = time.perf_counter()
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(40)
    under_way = [outcome for sent, ended, outcome in spans if sent < signalled < ended]
    yield _failures("Calls under way at SIGTERM that were lost", under_way)
    later = Counter(outcome for sent, _, outcome in spans if sent >= signalled)
    yield Figure(
        "Exit status", abs(server.process.returncode), "<=", 0, f"Later calls: {dict(later)}"
    )


def overload(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    server = setup.ours(stack, setup.heavy_model, "--threads", 1)
    requests = [pb.ClassifyBatchRequest(texts=setup.headlines[n::156][:64]) for n in range(32)]
    connection = Connection(server.address, Credentials(), 30)
    stack.callback(connection.channel.close)
    full = Load(connection, requests).closed_loop(8, 2)
    capacity = len(full.latencies) / full.seconds
    memory = []
    with ThreadPoolExecutor(1) as thread:
        flood = thread.submit(Load(connection, requests).open_loop, 5 * capacity, 20)
        for _ in range(20):
            time.sleep(1)
            memory.append(server.megabytes())
        sample = flood.result()
    refusals = sample.failures.pop("RESOURCE_EXHAUSTED")
    early, late = max(memory[3:8]), max(memory[-5:])
    detail = f"{early:.0f} MB, then {late:.0f} MB, at {5 * capacity:.0f} calls/s for 20 s"
    yield Figure("Memory growth at 5x capacity, %", 100 * (late / early - 1), "<", 5, detail)
    p50, p99 = 1000 * np.percentile(refusals, [50, 99])
    detail = f"median {p50:.1f} ms; {len(refusals):,} refused, {len(sample.latencies):,} answered"
    yield Figure("p99 of a refusal, ms", p99, "<", 100, detail)
    yield Figure("Other failures", sum(map(len, sample.failures.values())), "<=", 0)


def stalled(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    """600 calls never send their message, while another caller goes on."""
    server, release = setup.ours(stack, setup.model), threading.Event()
    stack.callback(release.set)
    channel = stack.enter_context(plain_channel(server.address))
    method: Any = channel.stream_unary(f"/{SERVICE}/Classify")
    call = _raw(stack, server, pb.ClassifyBatchRequest(texts=setup.headlines[:8]), pause=0.005)
    with calling([call]) as outcomes:
        calls = [method.future(iter(release.wait, True)) for _ in range(600)]
        opened = time.perf_counter()
        ends = Counter(call.code().name for call in calls)
        seconds = time.perf_counter() - opened
    yield Figure("Seconds until 600 stalled calls are ended", seconds, "<", 12, str(dict(ends)))
    yield _failures("Other calls that failed meanwhile", outcomes)


def memory(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    """Legal requests of 3.8 MB, all at once, each on a connection of its own."""
    text = "".join(setup.headlines).encode()[: 3 * 127].decode(errors="ignore").ljust(130)
    message = pb.ClassifyBatchRequest(texts=[text] * 9900).SerializeToString()
    for callers, profile, bound in ((256, ["--profile", "cpu-small"], 900), (500, [], 1024)):
        with ExitStack() as own:
            address = setup.ours(own, setup.model, *profile).address
            channels: list[Any] = [
                own.enter_context(plain_channel(address)) for _ in range(callers)
            ]
            for channel in channels:
                grpc.channel_ready_future(channel).result()
            methods = [channel.unary_unary(f"/{SERVICE}/ClassifyBatch") for channel in channels]
            calls = [method.future(message, timeout=60) for method in methods]
            ends = Counter(call.code().name for call in calls)
            peak = own.enter_context(fenlei.Client(address)).list_models().peak_memory_bytes
        what = f"Peak MB with {callers} requests of {len(message) / 1e6:.1f} MB {' '.join(profile)}"
        yield Figure(what, peak / 1e6, "<", bound, str(dict(ends)))


def soak(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    """Mixed calls to a cheap and a heavy model, with new connections throughout."""
    server = setup.ours(stack, setup.model, setup.heavy_model, "--threads", 1)
    lister = stack.enter_context(fenlei.Client(server.address))
    cheap, heavy = (model.name for model in lister.list_models().models)
    supply = cycle(setup.headlines)

    def visit(model: str, size: int) -> str:
        with fenlei.Client(server.address, model) as client:
            for _ in range(10):
                client.predict_proba([next(supply) for _ in range(size)])
                time.sleep(0.05)
        return "ok"

    refuse = _raw(stack, server, pb.ClassifyBatchRequest(model="none"), pause=0.1)
    shapes = [(cheap, 1)] * 3 + [(cheap, 256), (heavy, 1), (heavy, 8)]
    calls = [partial(visit, *shape) for shape in shapes]
    # A stream that stays silent throughout, on a connection that is pinged every 10 s.
    pings = [("grpc.keepalive_time_ms", 10_000), ("grpc.http2.max_pings_without_data", 0)]
    channel = stack.enter_context(plain_channel(server.address, *pings))
    outbox: SimpleQueue[bytes | None] = SimpleQueue()
    stack.callback(outbox.put, None)
    method: Any = channel.stream_stream(f"/{SERVICE}/ClassifyStream")
    stream = method(iter(outbox.get, None))
    with calling([*calls, lambda: refuse().replace("NOT_FOUND", "ok")]) as outcomes:
        time.sleep(30)
        before = server.megabytes()
        time.sleep(setup.soak_seconds)
        after = server.megabytes()
    detail = f"{before:.1f} MB, then {after:.1f} MB"
    yield Figure(
        f"Memory growth in {setup.soak_seconds:g} s, %", 100 * (after / before - 1), "<", 5, detail
    )
    yield _failures("Failures meanwhile", outcomes)
    yield Figure("Silent streams dropped for their keepalives", stream.done(), "<=", 0)
