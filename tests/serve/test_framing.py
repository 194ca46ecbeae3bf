"""gRPC's framing on ASGI, with the bytes cut where no client could be made to cut them."""

import asyncio
import gzip
import zlib
from itertools import pairwise
from urllib.parse import unquote

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serve_helpers import in_progress

import fenlei
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import Application
from fenlei_serve.errors import Refusal
from fenlei_serve.transports.asgi.framing import (
    PREFIX,
    STATUS_CODES,
    Deframer,
    frame,
    timeout_seconds,
)

REQUEST = pb.ClassifyRequest(text="停电了").SerializeToString()


@pytest.fixture(scope="module")
def app(fold_model):
    app = Application(fold_model, max_message_bytes=100_000)
    yield app
    app.close()


async def exchange(app, method, chunks, headers=(), trailers=True):
    """The status, its message, and the reply's messages."""
    events = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]
    events[-1]["more_body"] = False
    sent = []

    async def receive():
        return events.pop(0)

    async def send(event):
        sent.append(event)

    headers = [(b"content-type", b"application/grpc"), *headers]
    scope = {"type": "http", "http_version": "2", "method": "POST", "headers": headers}
    scope["extensions"] = {"http.response.trailers": {}} if trailers else {}
    await app(scope | {"path": f"/fenlei.v1.Classifier/{method}"}, receive, send)
    fields = dict(pair for event in sent for pair in event.get("headers", ()))
    deframer = Deframer()
    deframer.feed(b"".join(event.get("body", b"") for event in sent))
    replies = [message for _, message in iter(deframer.take, None)]
    return int(fields[b"grpc-status"]), unquote(fields.get(b"grpc-message", b"")), replies


def call(*args):
    return asyncio.run(exchange(*args))


def compressed(content):
    return PREFIX.pack(1, len(content)) + content


@settings(max_examples=60)
@given(st.lists(st.tuples(st.booleans(), st.binary(max_size=12)), max_size=4))
def test_frames_survive_a_cut_at_every_boundary(messages):
    wire = b"".join(PREFIX.pack(flag, len(message)) + message for flag, message in messages)
    in_two = [[wire[:cut], wire[cut:]] for cut in range(len(wire) + 1)]
    for chunks in [*in_two, [bytes([byte]) for byte in wire]]:
        deframer, taken = Deframer(), []
        for chunk in chunks:
            deframer.feed(chunk)
            taken += iter(deframer.take, None)
        assert taken == messages and not deframer


def test_a_unary_reply_is_the_same_wherever_the_request_is_cut(app):
    wire = frame(REQUEST)
    whole = call(app, "Classify", [wire])
    assert whole[0] == 0
    for cut in range(len(wire) + 1):
        assert call(app, "Classify", [wire[:cut], wire[cut:]]) == whole


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.lists(st.text("停电费a", max_size=5), max_size=3), st.booleans())),
    st.lists(st.integers(0, 200), max_size=8),
)
def test_a_stream_is_the_same_however_it_is_split_and_joined(app, batches, cuts):
    messages = [pb.ClassifyBatchRequest(texts=texts).SerializeToString() for texts, _ in batches]
    wire = b"".join(
        compressed(gzip.compress(message)) if packed else frame(message)
        for message, (_, packed) in zip(messages, batches, strict=True)
    )
    chunks = [wire[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    expected = [call(app, "ClassifyBatch", [frame(message)])[2][0] for message in messages]
    assert call(app, "ClassifyStream", chunks, [(b"grpc-encoding", b"gzip")]) == (0, "", expected)


@pytest.mark.parametrize(
    ("wire", "header", "status", "words"),
    [
        (b"", b"", 13, "no message"),
        (frame(REQUEST)[:3], b"", 13, "ends inside"),
        (frame(REQUEST)[:-1], b"", 13, "ends inside"),
        (b"\2" + frame(REQUEST)[1:], b"", 13, "flag"),
        (PREFIX.pack(0, 2**32 - 1), b"", 8, "larger than max"),
        (compressed(gzip.compress(REQUEST)), b"", 13, "names no compression"),
        (compressed(REQUEST), b"grpc-encoding=snappy", 12, "gzip"),
        (compressed(REQUEST), b"grpc-encoding=gzip", 13, "damaged"),
        (compressed(zlib.compress(REQUEST)[:-2]), b"grpc-encoding=deflate", 13, "cut off"),
        (compressed(gzip.compress(bytes(10**7))), b"grpc-encoding=gzip", 8, "larger than max"),
        (frame(REQUEST), b"grpc-timeout=1s", 13, "grpc-timeout"),
        (frame(REQUEST), b"grpc-timeout=0n", 4, "deadline"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_framing_gets_its_status(app, wire, header, status, words):
    found, message, replies = call(app, "Classify", [wire], [header.partition(b"=")[::2]])
    assert (found, replies) == (status, []) and words in message
    assert in_progress(app) == 0 and app.dispatcher.admission.free_bytes == 32_000_000


def test_a_caller_that_takes_no_trailers_is_told(app):
    assert "te: trailers" in call(app, "Classify", [frame(REQUEST)], (), False)[1]


def test_a_bad_message_ends_a_stream_after_the_replies_before_it(app):
    status, _, replies = call(app, "ClassifyStream", [frame(b"") + frame(b"\xff") + frame(b"")])
    assert (status, len(replies)) == (3, 1)


def test_every_refusal_has_grpcs_own_code():
    statuses = {refusal.status for refusal in (Refusal, *Refusal.__subclasses__())}
    assert {status: grpc.StatusCode[status].value[0] for status in statuses} == STATUS_CODES


def test_timeouts_are_read_in_every_unit():
    headers = b"2H", b"2M", b"2S", b"2m", b"2u", b"99999999n"
    assert list(map(timeout_seconds, headers)) == pytest.approx([7200, 120, 2, 2e-3, 2e-6, 0.1])


@pytest.mark.parametrize("poisoned", [False, True])
def test_calls_of_one_turn_share_a_run_and_keep_their_own_answers(
    poisoned, hold, fold_model, texts, request
):
    app = Application(fold_model)
    request.addfinalizer(app.close)
    turnstile, texts = hold(app), texts[-12:] + ["有毒"] * poisoned
    turnstile.opened.set()
    turnstile.served.inline = True

    async def together():
        requests = [pb.ClassifyRequest(text=text, top_k=n % 2) for n, text in enumerate(texts)]
        wires = [frame(request.SerializeToString()) for request in requests]
        return await asyncio.gather(*(exchange(app, "Classify", [wire]) for wire in wires))

    outcomes = asyncio.run(together())
    assert turnstile.batches[0] == texts and len(turnstile.batches) == 1 + poisoned * len(texts)
    assert [status for status, _, _ in outcomes] == [0] * 12 + [13] * poisoned
    replies = [pb.ClassifyResponse.FromString(replies[0]) for _, _, replies in outcomes[:12]]
    local = fenlei.load(fold_model)
    assert [reply.label or None for reply in replies] == local.predict(texts[:12])
    assert [reply.score for reply in replies] == local.predict_proba(texts[:12]).max(1).tolist()
