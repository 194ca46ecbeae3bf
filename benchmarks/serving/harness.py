"""Servers on one core, load on another, and figures beside their bounds."""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any, Literal, NamedTuple

import grpc
import numpy as np
import psutil
from google.protobuf.message import Message

from benchmarks.common.timing import in_turns
from fenlei._util.network import SERVICE
from fenlei_serve.transports.ports import free_port

SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
FENLEI = [sys.executable, "-m", "fenlei", "serve", "--port", "{port}"]
PLAIN_SERVER = [sys.executable, "-m", "benchmarks.serving.plain_server", "{port}"]
NO_PROXY = [("grpc.enable_http_proxy", 0)]
_JSON = {"Content-Type": "application/json"}


class Figure(NamedTuple):
    what: str
    value: float
    relation: Literal[">=", "<=", ">", "<"]
    bound: float
    detail: str = ""

    @property
    def met(self) -> bool:
        if self.value == self.bound:
            return "=" in self.relation
        return (self.value > self.bound) == (">" in self.relation)

    @property
    def cells(self) -> tuple[str, ...]:
        bound = f"{self.relation} {self.bound:g}: {'yes' if self.met else 'NO'}"
        return self.what, f"{self.value:.4g}", bound, self.detail


@dataclass
class Running:
    process: psutil.Popen
    address: str
    log: Path

    def events(self, name: str) -> list[dict[str, Any]]:
        lines = self.log.read_text("utf-8").splitlines(keepends=True)
        return [json.loads(line) for line in lines if f'"{name}"' in line and line.endswith("\n")]

    def cpu_seconds(self) -> float:
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(member.cpu_times()[:2]) for member in family)

    def megabytes(self) -> float:
        return float(self.process.memory_info().rss / 1e6)


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.005)


@contextmanager
def running(*command: object) -> Iterator[Running]:
    """Run a server on its core until the block ends. `{port}` stands for a free loopback port."""
    port = free_port("127.0.0.1", 0)
    words = [str(word).replace("{port}", str(port)) for word in command]
    with tempfile.NamedTemporaryFile() as log:
        pinned = ["taskset", "-c", str(SERVER_CORE), *words]
        process = psutil.Popen(pinned, stdout=subprocess.DEVNULL, stderr=log)
        server = Running(process, f"127.0.0.1:{port}", Path(log.name))

        def listening() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{words} ended: {server.log.read_text('utf-8')}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(listening)
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                process.terminate()
                with suppress(psutil.TimeoutExpired):
                    process.wait(5)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def plain_channel(address: str, *more: tuple[str, int]) -> grpc.Channel:
    """With no retries, so that every failure shows."""
    return grpc.insecure_channel(address, [*NO_PROXY, ("grpc.use_local_subchannel_pool", 1), *more])


class Speed(NamedTuple):
    calls_per_second: float
    median_ms: float
    # Of the server's own CPU time. Other work on the machine disturbs it far less.
    calls_per_cpu_second: float = nan


@dataclass
class Target:
    """Requests for h2load to repeat, each from a process of its own."""

    server: Running
    url: str
    bodies: list[bytes]
    reply_sizes: list[int]
    protocol: Literal["grpc", "http2", "json"] = "grpc"

    @classmethod
    def grpc(cls, server: Running, method: str, requests: Sequence[Message]) -> "Target":
        path = f"/{method}" if "/" in method else f"/{SERVICE}/{method}"
        messages = [request.SerializeToString() for request in requests]
        with plain_channel(server.address) as channel:
            call: Any = channel.unary_unary(path)
            sizes = [5 + len(call(message, timeout=30)) for message in messages]
        bodies = [struct.pack(">BI", 0, len(message)) + message for message in messages]
        return cls(server, f"http://{server.address}{path}", bodies, sizes)

    @classmethod
    def http(
        cls, server: Running, path: str, bodies: list[bytes], protocol: Literal["http2", "json"]
    ) -> "Target":
        url = f"http://{server.address}{path}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        requests = (urllib.request.Request(url, body, _JSON) for body in bodies)
        return cls(
            server,
            url,
            bodies,
            [len(direct.open(request).read()) for request in requests],
            protocol,
        )

    def load(self, callers: int, seconds: float) -> Speed:
        """`callers` calls are kept in flight, shared out among the requests."""
        bodies = self.bodies[:callers]
        seconds += 0.015 * len(bodies)  # for the processes to start
        each = callers // len(bodies)
        protocol = {
            "grpc": ["-c1", f"-m{each}", "-Hcontent-type: application/grpc", "-Hte: trailers"],
            "http2": ["-c1", f"-m{each}"],
            "json": ["--h1", f"-c{each}", "-Hcontent-type: application/json"],
        }[self.protocol]
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            processes, logs, before = [], [], self.server.cpu_seconds()
            for number, body in enumerate(bodies):
                (file := Path(folder, str(number))).write_bytes(body)
                logs.append(file.with_suffix(".log"))
                flags = [f"-D{seconds * 1000:.0f}ms", f"-d{file}", f"--log-file={logs[-1]}"]
                command = ["h2load", *protocol, *flags, self.url]
                process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
            reports = [process.communicate(timeout=seconds + 10)[0] for process in processes]
            spent = max(self.server.cpu_seconds() - before, 0.01)  # the clock's tick
            calls = [np.loadtxt(log, np.int64, ndmin=2) for log in logs]  # start µs, status, µs
        for report, rows, size in zip(reports, calls, self.reply_sizes, strict=False):
            # h2load takes a gRPC error for a success, but such a reply has no body.
            received = int(re.findall(r"\((\d+)\) data", report)[0])
            if received < size * len(rows) or (rows[:, 1] != 200).any():
                raise RuntimeError(f"{self.url} failed some calls:\n{report}")
        # Only the time in which every process was sending counts.
        opens = max(rows[:, 0].min() for rows in calls)
        closes = min(rows[:, 0].min() for rows in calls) + seconds * 1e6
        start, _, duration = np.concatenate(calls).T
        inside = (start + duration > opens) & (start + duration <= closes)
        if not inside.any():
            raise RuntimeError("the load never came together: the machine is too busy")
        return Speed(
            1e6 * inside.sum() / (closes - opens),
            float(np.median(duration[inside])) / 1e3,
            len(start) / spent,
        )


def median_speeds(trials: Mapping[str, Callable[[], Speed]], rounds: int) -> dict[str, Speed]:
    found = in_turns(trials, rounds)
    return {name: Speed(*np.median(speeds, axis=0)) for name, speeds in found.items()}
