import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from serve_helpers import eventually

import fenlei
from fenlei.client import ServerError
from fenlei.errors import InputError


def batch_calls(server):
    return server.dispatcher.counts().get(("calls", "ClassifyBatch", "OK"), 0)


@pytest.mark.parametrize("kind", ["fold_model", "cnn_model", "multi_label_model"])
@pytest.mark.parametrize("limits", [{}, {"max_texts": 7, "max_message_bytes": 6000}], ids=str)
def test_both_clients_agree_with_the_local_model(kind, limits, request, start, connect, texts):
    path = request.getfixturevalue(kind)
    local, server = fenlei.load(path), start(path, **limits)

    def check(labels, answers, scores, top, reply):
        assert labels == local.labels
        assert answers == local.predict(texts)
        assert scores.dtype == np.float32
        np.testing.assert_allclose(scores, local.predict_proba(texts), atol=1e-5)
        assert top == [
            [(label, pytest.approx(score, abs=1e-5)) for label, score in row]
            for row in local.predict_top(texts, 2)
        ]
        assert reply.cut == local.was_cut(texts).tolist()
        assert reply.version == local.version

    def ask(client):
        return (
            client.predict(texts),
            client.predict_proba(tuple(texts)),
            client.predict_top(texts, 2),
            client.classify(texts),
        )

    async def ask_async():
        async with fenlei.AsyncClient(server.address) as client:
            return await asyncio.gather(client.labels(), *ask(client))

    client = connect(server)
    check(client.labels, *ask(client))
    check(*asyncio.run(ask_async()))
    assert client.predict([]) == []
    assert client.predict_proba([]).shape == (0, len(local.labels))


def test_an_input_over_four_megabytes_is_split(start, connect, fold_model, texts):
    large = [(text * 300)[:300] for text in texts[:200]] * 25
    assert connect(start(fold_model)).predict(large) == fenlei.load(fold_model).predict(large)


def test_a_reply_over_the_limit_is_split(start, connect, fold_model):
    client = connect(start(fold_model, max_message_bytes=4096))
    assert client.predict_proba(["好"] * 1000).shape[0] == 1000


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("停电", "one string"),
        ([None], "not a string"),
        (["\ud800"], "surrogate"),
        (["电" * 51], "51"),
    ],
    ids=["string", "None", "surrogate", "long"],
)
def test_a_bad_input_spares_the_calls_merged_with_it(start, connect, fold_model, bad, words):
    server = start(fold_model, max_characters=50)

    async def ask():
        async with fenlei.AsyncClient(server.address) as client:
            calls = map(client.predict, (["停电了"], bad, ["电费多少"]))
            return await asyncio.gather(*calls, return_exceptions=True)

    first, error, last = asyncio.run(ask())
    assert first + last == fenlei.load(fold_model).predict(["停电了", "电费多少"])
    assert isinstance(error, InputError) and words in str(error)
    with pytest.raises(InputError, match=words):
        connect(server).predict(bad)


def test_concurrent_tasks_share_a_message_and_survive_a_cancelled_one(start, fold_model, texts):
    server = start(fold_model)

    async def ask():
        async with fenlei.AsyncClient(server.address) as client:
            tasks = [asyncio.create_task(client.predict([text])) for text in texts]
            await asyncio.sleep(0)
            tasks[0].cancel()
            return [answer for task in tasks[1:] for answer in await task]

    assert asyncio.run(ask()) == fenlei.load(fold_model).predict(texts[1:])
    assert batch_calls(server) == 1


@pytest.mark.parametrize("kind", ["fold_model", "cnn_model"])
@pytest.mark.parametrize("shared", [True, False], ids=["one client", "32 clients"])
def test_threads_get_the_serial_answers(kind, shared, request, start, connect, texts):
    path = request.getfixturevalue(kind)
    server = start(path)
    clients = [connect(server)] * 32 if shared else [connect(server) for _ in range(32)]

    def ask(n):
        return np.concatenate([clients[n].predict_proba([text]) for text in texts[n::32]])

    expected = fenlei.load(path).predict_proba(texts)
    with ThreadPoolExecutor(32) as threads:
        for n, scores in enumerate(threads.map(ask, range(32))):
            np.testing.assert_allclose(scores, expected[n::32], atol=1e-5)
    assert (batch_calls(server) < len(texts)) == shared


def test_the_deadline_is_kept(start, connect, fold_model, hold):
    server = start(fold_model)
    hold(server)
    with pytest.raises(ServerError, match=r"no answer within 0\.2 s") as caught:
        connect(server, timeout=0.2).predict(["停电"])
    assert caught.value.status == "DEADLINE_EXCEEDED"


def test_a_call_is_retried_across_a_restart_with_lower_limits(start, connect, fold_model, hold):
    first = start(fold_model)
    client, turnstile = connect(first), hold(first)
    second = replace(first, max_texts=10, max_message_bytes=50_000)

    def restart():
        eventually(turnstile.entered.is_set)
        first.stop()
        second.start()

    large = ["停电了" * 100] * 400  # more than gRPC keeps for a retry by default
    restarter = threading.Thread(target=restart)
    restarter.start()
    try:
        assert client.predict(large) == fenlei.load(fold_model).predict(large)
    finally:
        restarter.join()
        second.stop()


def test_an_async_client_outlives_its_loop(start, fold_model):
    client = fenlei.AsyncClient(start(fold_model).address)
    expected = fenlei.load(fold_model).predict(["停电了"])

    async def ask_and_close():
        async with client:
            return await client.predict(["停电了"])

    for _ in range(2):
        assert asyncio.run(client.predict(["停电了"])) == expected
        assert asyncio.run(ask_and_close()) == expected


def test_an_unknown_model_is_named(start, connect, fold_model):
    with pytest.raises(ServerError, match='no model "other"'):
        _ = connect(start(fold_model), "other").labels


def test_texts_for_this_machine_skip_the_proxy(start, connect, fold_model, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert connect(start(fold_model), timeout=5).predict([""]) == [None]
