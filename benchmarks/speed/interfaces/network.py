"""A running server: our clients, each gRPC method, and the Open Inference Protocol.

A server has one core and its callers the other. The peer's callers are bare gRPC stubs.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sized
from functools import cache, partial
from itertools import islice
from typing import Any

import grpc
import numpy as np
import tritonclient.grpc as triton  # type: ignore[import-untyped, import-not-found, unused-ignore]
from tritonclient.utils import (  # type: ignore[import-untyped, import-not-found, unused-ignore]
    serialize_byte_tensor,
)

import fenlei
from benchmarks.serving.harness import FENLEI, NO_PROXY, PLAIN_SERVER, plain_channel, running
from benchmarks.serving.plain_server import INFERENCE
from benchmarks.speed.interfaces.workloads import (
    TOP_K,
    UNTUNED,
    Answerer,
    Contest,
    Job,
    Line,
    Setup,
    call_by_call,
)
from fenlei._util.network import SERVICE
from fenlei.inference.v1 import inference_pb2
from fenlei.v1 import classifier_pb2 as pb

_MOST_CALLS = 100
_CALLERS = 64


@cache
def servers(setup: Setup) -> tuple[str, str]:
    """The addresses of ours and of the peer, which gets the scheduling that ours chooses."""
    ours = running(*FENLEI, *map(setup.model, setup.data_sets))
    peer = running("chrt", "--batch", 0, *PLAIN_SERVER, *map(setup.peer, setup.data_sets))
    return setup.stack.enter_context(ours).address, setup.stack.enter_context(peer).address


@cache
def _channels(setup: Setup) -> list[grpc.Channel]:
    return [setup.stack.enter_context(plain_channel(address)) for address in servers(setup)]


def _stub(channel: Any, method: str, reply: Any, kind: str = "unary_unary") -> Any:
    path = f"/{INFERENCE if method == 'ModelInfer' else SERVICE}/{method}"
    return getattr(channel, kind)(path, lambda sent: sent.SerializeToString(), reply.FromString)


def _unpacked(reply: pb.ClassifyBatchResponse) -> Sized:
    """What our client would return."""
    names = reply.label_names[:]
    if reply.all_scores:
        return np.frombuffer(reply.all_scores, "<f4").reshape(-1, len(names))
    if reply.top_ids:
        pairs = list(zip([names[i] for i in reply.top_ids[:]], reply.top_scores[:], strict=True))
        return [pairs[start : start + TOP_K] for start in range(0, len(pairs), TOP_K)]
    if reply.chosen_counts:
        chosen = iter([names[i] for i in reply.chosen_ids[:]])
        return [list(islice(chosen, count)) for count in reply.chosen_counts[:]]
    return [names[i] for i in reply.label_ids[:]]


def _client(job: Job, method: str = "predict", *arguments: int, **fields: Any) -> Contest:
    name = job.model.name
    client = job.setup.stack.enter_context(fenlei.Client(servers(job.setup)[0], name))
    ours = getattr(client, method)
    stub = _stub(_channels(job.setup)[1], "ClassifyBatch", pb.ClassifyBatchResponse)
    return call_by_call(
        lambda texts: ours(texts, *arguments),
        lambda texts: _unpacked(stub(pb.ClassifyBatchRequest(texts=texts, model=name, **fields))),
        job.calls(_MOST_CALLS),
    )


def _async_client(job: Job, callers: int = 1) -> Contest:
    (address, peer_address), name, stack = servers(job.setup), job.model.name, job.setup.stack
    loop = _loop(job.setup)

    async def connect() -> Any:
        return grpc.aio.insecure_channel(peer_address, NO_PROXY)

    client, channel = fenlei.AsyncClient(address, name), loop.run_until_complete(connect())
    for closable in (client, channel):
        stack.callback(lambda opened: loop.run_until_complete(opened.close()), closable)
    stub = _stub(channel, "ClassifyBatch", pb.ClassifyBatchResponse)
    calls = job.calls(_MOST_CALLS if callers == 1 else 4 * callers)

    async def peer(texts: list[str]) -> Sized:
        return _unpacked(await stub(pb.ClassifyBatchRequest(texts=texts, model=name)))

    def side(predict: Callable[[list[str]], Awaitable[Sized]]) -> Callable[[], int]:
        async def caller(number: int) -> int:
            return sum([len(await predict(texts)) for texts in calls[number::callers]])

        async def together() -> int:
            return sum(await asyncio.gather(*map(caller, range(callers))))

        return lambda: loop.run_until_complete(together())

    return Contest(side(client.predict), side(peer), len(calls))


@cache
def _loop(setup: Setup) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    setup.stack.callback(loop.close)
    return loop


def _ready_made(
    stubs: list[Any], requests: list[Any], answered: Callable[[Any], int], *, streams: bool = False
) -> Contest:
    """Requests built beforehand, so that no client's own work blurs the servers' difference."""

    def side(stub: Any) -> int:
        return sum(map(answered, stub(iter(requests)) if streams else map(stub, requests)))

    return Contest(partial(side, stubs[0]), partial(side, stubs[1]), len(requests))


def _classify(job: Job, top_k: int = 0, peer_method: str = "Classify") -> Contest:
    requests = [
        pb.ClassifyRequest(text=text, model=job.model.name, top_k=top_k)
        for (text,) in job.calls(_MOST_CALLS)
    ]
    methods = zip(_channels(job.setup), ("Classify", peer_method), strict=True)
    stubs = [_stub(channel, method, pb.ClassifyResponse) for channel, method in methods]
    return _ready_made(stubs, requests, lambda reply: 1)


def _batches(job: Job, method: str = "ClassifyBatch") -> Contest:
    streams = method == "ClassifyStream"
    kind = "stream_stream" if streams else "unary_unary"
    stubs = [_stub(each, method, pb.ClassifyBatchResponse, kind) for each in _channels(job.setup)]
    calls = job.calls(_MOST_CALLS)
    requests = [pb.ClassifyBatchRequest(texts=texts, model=job.model.name) for texts in calls]
    return _ready_made(stubs, requests, lambda reply: len(reply.label_ids), streams=streams)


def _list_models(job: Job) -> Contest:
    methods = zip(_channels(job.setup), ("ListModels", "Echo"), strict=True)
    stubs = [_stub(channel, method, pb.ListModelsResponse) for channel, method in methods]
    return _ready_made(stubs, [pb.ListModelsRequest()] * _MOST_CALLS, lambda reply: 0)


def _infer(job: Job, top_k: int = 0) -> Contest:
    def request(texts: list[str]) -> inference_pb2.ModelInferRequest:
        made = inference_pb2.ModelInferRequest(model_name=job.model.name)
        made.inputs.add(name="text", datatype="BYTES", shape=[len(texts), 1])
        made.raw_input_contents.append(serialize_byte_tensor(np.array(texts, object)).item())
        output = made.outputs.add(name="scores" if top_k else "label")
        output.parameters["classification"].int64_param = top_k
        return made

    reply = inference_pb2.ModelInferResponse
    stubs = [_stub(channel, "ModelInfer", reply) for channel in _channels(job.setup)]
    requests = list(map(request, job.calls(_MOST_CALLS)))
    return _ready_made(stubs, requests, lambda reply: int(reply.outputs[0].shape[0]))


def _triton_client(job: Job) -> Contest:
    name, outputs = job.model.name, [triton.InferRequestedOutput("label")]

    def side(address: str) -> Answerer:
        opened = triton.InferenceServerClient(address, channel_args=NO_PROXY)
        client = job.setup.stack.enter_context(opened)

        def labels(texts: list[str]) -> Any:
            tensor = triton.InferInput("text", [len(texts)], "BYTES")
            tensor.set_data_from_numpy(np.array(texts, object))
            return client.infer(name, [tensor], outputs=outputs).as_numpy("label")

        return labels

    ours, peer = map(side, servers(job.setup))
    return call_by_call(ours, peer, job.calls(_MOST_CALLS))


_sync, _aio = partial(Line, "Client"), partial(Line, "AsyncClient")
_grpc, _oip = partial(Line, "gRPC"), partial(Line, "Open Inference")
_KINDS = ("headlines", "reviews", "intents", "events")
_stream = partial(_batches, method="ClassifyStream")


def _top(job: Job) -> Contest:
    return _client(job, "predict_top", TOP_K, top_k=TOP_K)


def _proba(job: Job) -> Contest:
    return _client(job, "predict_proba", all_scores=True)


LINES = [
    *(_sync("predict", name, 1, _client) for name in ("headlines", "very long")),
    *(_sync("predict", name, 1000, _client) for name in (*_KINDS, *UNTUNED)),
    _sync("predict", "articles", 100, _client),
    *(_sync("predict_top", name, 1000, _top) for name in ("headlines", "intents")),
    *(_sync("predict_proba", name, 1000, _proba) for name in ("headlines", "intents")),
    *(_aio("predict", "headlines", size, _async_client) for size in (1, 1000)),
    _aio(f"predict, {_CALLERS} callers", "headlines", 1, partial(_async_client, callers=_CALLERS)),
    *(_grpc("Classify", name, 1, _classify) for name in ("headlines", "events", "articles")),
    _grpc("Classify", "headlines", 1, partial(_classify, peer_method="Echo"), "echo"),
    _grpc("Classify, top-k", "intents", 1, partial(_classify, top_k=TOP_K)),
    *(_grpc("ClassifyBatch", "headlines", size, _batches) for size in (32, 256)),
    *(_grpc("ClassifyStream", "headlines", size, _stream) for size in (1, 32, 256)),
    _grpc("ListModels", "headlines", 0, _list_models, "echo"),
    _oip("ModelInfer", "headlines", 1, _infer),
    *(_oip("ModelInfer", name, 1000, _infer) for name in _KINDS),
    _oip("ModelInfer", "articles", 100, _infer),
    _oip("ModelInfer, top-k", "intents", 1000, partial(_infer, top_k=TOP_K)),
    _oip("tritonclient", "headlines", 1000, _triton_client),
]
