"""Our server beside its peers."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path

import grpc
import numpy as np

import fenlei
from benchmarks.common.data_sets import DATA_SETS
from fenlei.inference.v1 import inference_pb2
from fenlei.v1 import classifier_pb2 as pb

from .harness import (
    FENLEI,
    PLAIN_SERVER,
    Figure,
    Running,
    Speed,
    Target,
    median_speeds,
    running,
    wait_until,
)
from .plain_training import train_plain_model

FRAMEWORKS = "benchmarks.serving.frameworks"
HEADLINES = DATA_SETS["thucnews-10k"]


@dataclass
class Setup:
    model: Path
    heavy_model: Path
    peers_python: Path
    rounds: int
    scratch: Path
    transport: str
    soak_seconds: float

    @cached_property
    def headlines(self) -> list[str]:
        return HEADLINES.read("test").texts

    @cached_property
    def fasttext_model(self) -> Path:
        path = self.scratch / "fasttext.bin"
        train_plain_model(HEADLINES.read("train"), path)
        return path

    def peer(self, stack: ExitStack, name: str, *arguments: object) -> dict[str, Running]:
        """One under Linux's usual scheduling, and one under the kind that we choose on one core."""
        program = (
            PLAIN_SERVER
            if name == "plain"
            else [self.peers_python, "-m", FRAMEWORKS, name, "{port}"]
        )
        command = *program, *arguments
        return {
            f"{name} {policy} {arguments}": stack.enter_context(
                running("chrt", policy, 0, *command)
            )
            for policy in ("--other", "--batch")
        }

    def ours(self, stack: ExitStack, *arguments: object) -> Running:
        return stack.enter_context(running(*FENLEI, *arguments, "--transport", self.transport))


def _best(speeds: dict[str, Speed], peer: str) -> Speed:
    """The best figures that any of a peer's settings gave."""
    own = [speed for name, speed in speeds.items() if name.startswith(peer)]
    rates, latencies, cpu_rates = zip(*own, strict=True)
    return Speed(max(rates), min(latencies), max(cpu_rates))


def _faster(what: str, ours: Speed, theirs: Speed, bound: float) -> Figure:
    detail = f"{ours.calls_per_second:,.0f} against {theirs.calls_per_second:,.0f} calls/s"
    if not np.isnan(by_cpu := ours.calls_per_cpu_second / theirs.calls_per_cpu_second):
        detail += (
            f"; by CPU time {by_cpu:.2f}, "
            f"{ours.calls_per_cpu_second:,.0f} against {theirs.calls_per_cpu_second:,.0f}"
        )
    return Figure(what, ours.calls_per_second / theirs.calls_per_second, ">=", bound, detail)


def _slower(what: str, ours: Speed, theirs: Speed, target: float) -> Figure:
    detail = f"{ours.median_ms:.3f} against {theirs.median_ms:.3f} ms"
    return Figure(what, ours.median_ms / theirs.median_ms, "<=", target, detail)


def unary(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    texts = setup.headlines[:4]
    requests = [pb.ClassifyRequest(text=text) for text in texts]
    on_grpcio = stack.enter_context(running(*FENLEI, setup.model, "--transport", "grpcio"))
    servers = {"ours": setup.ours(stack, setup.model, "--metrics-port", 0), "grpcio": on_grpcio}
    targets = {name: Target.grpc(server, "Classify", requests) for name, server in servers.items()}
    targets |= {n: Target.grpc(s, "Echo", requests) for n, s in setup.peer(stack, "plain").items()}
    alone = median_speeds({n: partial(t.load, 1, 0.1) for n, t in targets.items()}, setup.rounds)

    def loaded(name: str, server: Running) -> bool:
        with suppress(grpc.RpcError):
            method = "inference.GRPCInferenceService/ModelInfer"
            targets[name] = Target.grpc(server, method, list(map(_infer_request, texts)))
        return name in targets

    for peer in setup.peer(stack, "mlserver", setup.model).items():
        wait_until(partial(loaded, *peer))
    trials = {n: partial(t.load, 64, 0.3) for n, t in targets.items()}
    trials |= {f"{n} 256": partial(t.load, 256, 0.3) for n, t in targets.items() if "mls" not in n}
    busy = median_speeds(trials | _mosec_trials(setup, stack, 0.3), setup.rounds)
    ours = _best(busy, "ours")
    for peer_name, what, bound in (
        ("plain --other", "an empty grpcio server", 4),
        ("plain --batch", "the same under SCHED_BATCH", 4),
        ("fasttext_mosec", "mosec around fastText", 1.5),
        ("mlserver", "MLServer", 10),
        ("grpcio", "our own grpcio transport", 1),
    ):
        yield _faster(f"Classify / {what}", ours, _best(busy, peer_name), bound)
    yield _slower("Lone caller's median / empty grpcio", alone["ours"], _best(alone, "plain"), 1)


def _mosec_trials(setup: Setup, stack: ExitStack, seconds: float) -> dict[str, Callable[[], Speed]]:
    """Over HTTP/2, which is its faster protocol, with as many callers as fill a batch or more."""
    bodies = [text.encode() for text in setup.headlines[:4]]
    return {
        name: partial(Target.http(server, "/inference", bodies, "http2").load, 256, seconds)
        for size in (64, 256)
        for name, server in setup.peer(stack, "fasttext_mosec", size, setup.fasttext_model).items()
    }


def json_(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    bodies = [json.dumps({"text": t}, ensure_ascii=False).encode() for t in setup.headlines[:4]]
    servers = {"ours": stack.enter_context(running(*FENLEI, setup.model, "--metrics-port", 0))}
    servers |= setup.peer(stack, "fasttext_fastapi", setup.fasttext_model)
    targets = {name: Target.http(s, "/v1/classify", bodies, "json") for name, s in servers.items()}
    trials = {name: partial(target.load, 64, 0.4) for name, target in targets.items()}
    speeds = median_speeds(trials, setup.rounds)
    ours, theirs = speeds["ours"], _best(speeds, "fasttext")
    yield _faster("JSON over HTTP/1.1 / FastAPI around fastText", ours, theirs, 4)


def _infer_request(text: str) -> inference_pb2.ModelInferRequest:
    request = inference_pb2.ModelInferRequest(model_name="model")
    tensor = request.inputs.add(name="text", datatype="BYTES", shape=[1])
    tensor.contents.bytes_contents.append(text.encode())
    return request


def batch(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    requests = [pb.ClassifyBatchRequest(texts=setup.headlines[n::39][:256]) for n in range(8)]
    servers = {"ours": setup.ours(stack, setup.model, "--metrics-port", 0)}
    servers |= setup.peer(stack, "plain", setup.fasttext_model)
    targets = {name: Target.grpc(s, "ClassifyBatch", requests) for name, s in servers.items()}
    speeds = median_speeds({n: partial(t.load, 8, 0.5) for n, t in targets.items()}, setup.rounds)
    ours, theirs = speeds["ours"], _best(speeds, "plain")
    yield _faster("256 headlines a call / fastText behind grpcio", ours, theirs, 6)


def callers(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    """Ours pays for a Python client. mosec is driven by h2load, which costs it nothing."""
    address = setup.ours(stack, setup.model).address
    trials = {"ours": lambda: asyncio.run(_async_callers(address, setup.headlines, 256, 0.4))}
    speeds = median_speeds(trials | _mosec_trials(setup, stack, 0.4), setup.rounds)
    ours, theirs = speeds["ours"], _best(speeds, "fasttext")
    yield _faster("256 AsyncClient callers / mosec around fastText", ours, theirs, 2)


async def _async_callers(address: str, texts: list[str], callers: int, seconds: float) -> Speed:
    latencies = []
    supply = cycle(texts)
    async with fenlei.AsyncClient(address) as client:
        await client.predict(texts[:1])
        started = time.perf_counter()

        async def caller() -> None:
            while (sent := time.perf_counter()) < started + seconds:
                await client.predict([next(supply)])
                latencies.append(time.perf_counter() - sent)

        await asyncio.gather(*(caller() for _ in range(callers)))
        elapsed = time.perf_counter() - started
    return Speed(len(latencies) / elapsed, 1000 * float(np.median(latencies)))


def batching(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    requests = [pb.ClassifyRequest(text=text) for text in setup.headlines[::156][:64]]
    servers = {
        "on": setup.ours(stack, setup.heavy_model, "--threads", 1),
        "off": setup.ours(stack, setup.heavy_model, "--threads", 1, "--batch-characters", 0),
    }
    targets = {name: Target.grpc(server, "Classify", requests) for name, server in servers.items()}
    busy = median_speeds({n: partial(t.load, 64, 0.8) for n, t in targets.items()}, setup.rounds)
    alone = median_speeds({n: partial(t.load, 1, 0.2) for n, t in targets.items()}, setup.rounds)
    name = fenlei.Client(servers["on"].address).describe().architecture
    gain = _faster(f"{name}, 64 callers, batching / none", busy["on"], busy["off"], 1)
    yield gain._replace(relation=">")
    yield _slower(f"{name}, lone caller's median, batching / none", alone["on"], alone["off"], 1.1)


def triton(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    import tritonclient.grpc as api  # type: ignore[import-untyped, import-not-found, unused-ignore]

    address, texts = setup.ours(stack, setup.model).address, setup.headlines
    ours = stack.enter_context(fenlei.Client(address)).classify(texts)
    tensor = api.InferInput("text", [len(texts)], "BYTES")
    tensor.set_data_from_numpy(np.array(texts, object))
    result = stack.enter_context(api.InferenceServerClient(address)).infer(ours.model, [tensor])
    pairs = zip(ours.answers, result.as_numpy("label"), strict=True)
    differing = sum((answer or "") != cell.decode() for answer, cell in pairs)
    yield Figure("Labels that differ in tritonclient", differing, "<=", 0, f"of {len(texts):,}")


def startup(setup: Setup, stack: ExitStack) -> Iterator[Figure]:
    texts, seconds = setup.headlines[:1], []
    for _ in range(6):
        started = time.perf_counter()
        with ExitStack() as own:
            client = own.enter_context(fenlei.Client(setup.ours(own, setup.model).address))
            client.predict(texts)
            seconds.append(time.perf_counter() - started)
            peak = client.list_models().peak_memory_bytes
    warm = seconds[1:]  # the first start may have filled the compile cache
    yield Figure("Seconds from start to first reply", float(np.median(warm)), "<", 1.5)
    yield Figure("Peak MB by then", peak / 1e6, "<", 250)
