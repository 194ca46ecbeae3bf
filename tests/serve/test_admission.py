"""Callers that stall, and requests that together would take too much memory."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from serve_helpers import Stub, eventually, in_progress, refused

from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import Server, admission

TEXT = pb.ClassifyRequest(text="停电了")
LARGE = pb.ClassifyBatchRequest(texts=["停电" * 500] * 30)  # 90 KB
ROOM_FOR_ONE = {"max_message_bytes": 100_000, "max_bytes_in_flight": 150_000}


@pytest.fixture
def stall(request):
    """Open calls that never send their message."""
    release = threading.Event()
    request.addfinalizer(release.set)

    def stall(stub, count, path="/fenlei.v1.Classifier/Classify"):
        method = stub.channel.stream_unary(path)
        return [method.future(iter(release.wait, True)) for _ in range(count)]

    return stall


def test_stalled_callers_hold_no_place(start, stall, fold_model):
    server = start(fold_model, read_seconds=600)
    stub = Stub(server.address)
    calls = stall(stub, 600)
    eventually(lambda: in_progress(server) == 600)
    assert stub.Classify(TEXT, timeout=60).score
    assert not any(call.done() for call in calls)


@pytest.mark.parametrize(
    "path",
    [
        "/fenlei.v1.Classifier/Classify",
        "/grpc.health.v1.Health/Check",
        "/grpc.health.v1.Health/Watch",
    ],
)
def test_a_stalled_caller_times_out(path, transport, start, stall, fold_model):
    server = start(fold_model, read_seconds=0.1)
    (call,) = stall(Stub(server.address), 1, path)
    # grpcio can end a call that waits for its message only by cancelling it.
    assert call.code().name == ("DEADLINE_EXCEEDED" if transport == "h2corn" else "CANCELLED")
    eventually(lambda: in_progress(server) == 0)


def test_past_the_most_that_may_wait_the_oldest_goes(start, stall, fold_model, monkeypatch):
    monkeypatch.setattr(admission, "_MOST_WAITING", 2)
    server = start(fold_model, read_seconds=600, max_calls=1, max_streams=0)
    stub, calls = Stub(server.address), []
    for count in (1, 2, 3):
        calls += stall(stub, 1)
        eventually(lambda count=count: in_progress(server) == count)
    assert stub.Classify(TEXT).score
    assert calls[0].exception(60) and not calls[2].done()


def test_a_silent_stream_stays_until_its_place_is_needed(start, stall, fold_model, monkeypatch):
    monkeypatch.setattr(admission, "_STALL_SECONDS", 0)
    server = start(fold_model, max_streams=1, read_seconds=0.1)
    stub = Stub(server.address)
    (silent,) = stall(stub, 1, "/fenlei.v1.Classifier/ClassifyStream")
    assert stall(stub, 1)[0].exception(60) and not silent.done()
    assert len(list(stub.ClassifyStream(iter([pb.ClassifyBatchRequest()])))) == 1
    assert silent.exception(60)


def test_large_requests_are_admitted_by_their_bytes(start_http, hold, fold_model):
    server = start_http(fold_model, **ROOM_FOR_ONE)
    stub, turnstile = Stub(server.address), hold(server)
    first = stub.ClassifyBatch.future(LARGE)
    assert turnstile.entered.wait(30)
    for compression in (None, grpc.Compression.Gzip):
        with refused("RESOURCE_EXHAUSTED", "too many large requests"):
            stub.ClassifyBatch(LARGE, compression=compression)
    body = gzip.compress(json.dumps({"text": "a" * 90_000}).encode())
    reply = server.http("/v1/classify", body, {"Content-Encoding": "gzip"})
    assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
    small = stub.Classify.future(TEXT)
    eventually(lambda: len(turnstile.batches) == 2)
    turnstile.opened.set()
    assert first.result().scores and small.result().score
    assert stub.ClassifyBatch(LARGE).scores
    assert server.dispatcher.admission.free_bytes == 150_000


def test_a_cancelled_call_keeps_its_bytes_until_its_work_ends(start, hold, fold_model):
    server = start(fold_model, **ROOM_FOR_ONE)
    stub, turnstile = Stub(server.address), hold(server)
    first = stub.ClassifyBatch.future(LARGE)
    assert turnstile.entered.wait(30)
    first.cancel()
    with refused("RESOURCE_EXHAUSTED"):
        stub.ClassifyBatch(LARGE)
    turnstile.opened.set()
    eventually(lambda: server.dispatcher.admission.free_bytes == 150_000)


def half_sent(server, closing):
    connection = closing(socket.create_connection(("127.0.0.1", server.http.port), 60))
    head = b"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 90000\r\n\r\n"
    connection.sendall(b"POST /v1/classify HTTP/1.1\r\n" + head + b" " * 45_000)
    return connection


def test_a_body_that_stops_half_way_times_out(start_http, closing, fold_model):
    connection = half_sent(start_http(fold_model, read_seconds=0.1), closing)
    assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_stalled_upload_gives_its_bytes_up(start_http, closing, fold_model, monkeypatch):
    monkeypatch.setattr(admission, "_STALL_SECONDS", 0)
    server = start_http(fold_model, **ROOM_FOR_ONE, read_seconds=600)
    connection = half_sent(server, closing)
    eventually(lambda: server.dispatcher.admission.free_bytes == 60_000)
    assert Stub(server.address).ClassifyBatch(LARGE).scores
    assert connection.recv(12) == b"HTTP/1.1 503"


def test_a_profile_sets_the_bytes_in_flight(fold_model):
    for options, expected in (
        ({}, 32_000_000),
        ({"profile": "cpu-small"}, 900_000_000 // 32),
        ({"profile": "cpu-small", "max_bytes_in_flight": 5_000_000}, 5_000_000),
        ({"max_message_bytes": 10**8}, 10**8),  # or a legal request could never be taken
    ):
        assert Server(fold_model, **options).dispatcher.admission.free_bytes == expected


@pytest.mark.parametrize("kind", ["large", "many", "heavy", "explained"])
def test_slow_work_never_blocks_the_loop(kind, start_http, hold, fold_model, cnn_model):
    server = start_http(cnn_model if kind == "heavy" else fold_model)
    inline = server.dispatcher.models.find("").inline
    turnstile = hold(server)
    turnstile.served.inline = inline
    request = {
        "large": {"text": "电" * 20_000},
        "many": {"texts": [""] * 2000},
        "heavy": {"text": "电"},
        "explained": {"text": "电", "explain": True},
    }[kind]
    with ThreadPoolExecutor(1) as thread:
        slow = thread.submit(server.http, "/v1/classify", request)
        assert turnstile.entered.wait(30)
        assert server.http("/v1/models").status == 200
        health = health_pb2_grpc.HealthStub(Stub(server.address).channel)
        assert health.Check(health_pb2.HealthCheckRequest()).status == 1
        assert not slow.done()
        turnstile.opened.set()
        assert slow.result().status == 200
