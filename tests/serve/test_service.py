"""The Classifier service, as a raw gRPC caller sees it."""

import inspect
import queue
import re

import grpc
import msgspec
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from serve_helpers import Stub, eventually, refused, scrape

import fenlei
from fenlei.errors import InputError
from fenlei.labels import LabelSpace
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import Application, Server


@pytest.mark.parametrize("kind", ["fold_model", "cnn_model", "multi_label_model"])
def test_classify_agrees_with_the_local_model(kind, request, start, texts):
    path = request.getfixturevalue(kind)
    local, stub = fenlei.load(path), Stub(start(path).address)
    for text in texts[-30:]:
        reply = stub.Classify(pb.ClassifyRequest(text=text, top_k=2))
        (answer,), (top,) = local.predict([text]), local.predict_top([text], 2)
        if local.info.multi_label:
            assert [scored.label for scored in reply.labels] == answer
        else:
            assert (reply.label or None) == answer
        assert [(scored.label, scored.score) for scored in reply.top] == top
        assert reply.score == (top[0][1] if top else 0)
        assert reply.unsure == bool(top and not answer)
        assert reply.cut == local.was_cut([text])[0]
        assert reply.model_version == local.version


def test_unsure_differs_from_empty(start, fold_model, monkeypatch):
    model = fenlei.load(fold_model)
    model.info = msgspec.structs.replace(model.info, thresholds=[2.0] * len(model.labels))
    model.space = LabelSpace(model.info)
    monkeypatch.setattr(fenlei, "load", lambda *args, **options: model)
    server = start(fold_model, metrics_port=0)
    unsure, empty = (
        Stub(server.address).Classify(pb.ClassifyRequest(text=t)) for t in ("停电", "")
    )
    assert (unsure.label, unsure.unsure, unsure.score > 0) == ("", True, True)
    assert (empty.label, empty.unsure, empty.score) == ("", False, 0)
    assert scrape(server.metrics_port)["fenlei_unsure_texts_total", unsure.model] == 1


def test_a_batch_carries_label_names_and_scores_only_on_request(start, fold_model, texts):
    local, stub = fenlei.load(fold_model), Stub(start(fold_model).address)
    reply = stub.ClassifyBatch(pb.ClassifyBatchRequest(texts=texts))
    assert [[*reply.label_names, None][i] for i in reply.label_ids] == local.predict(texts)
    assert not reply.all_scores and not reply.top_ids
    reply = stub.ClassifyBatch(pb.ClassifyBatchRequest(texts=texts, all_scores=True))
    assert np.array_equal(
        np.frombuffer(reply.all_scores, "<f4"), local.predict_proba(texts).ravel()
    )


def test_a_stream_answers_each_batch_in_order(start, fold_model, texts):
    stub = Stub(start(fold_model).address)
    batches = [pb.ClassifyBatchRequest(texts=part) for part in (texts[:3], [], texts[3:])]
    assert list(stub.ClassifyStream(iter(batches))) == list(map(stub.ClassifyBatch, batches))


def test_several_models_are_chosen_by_name(start, fold_model, cnn_model, tmp_path):
    paths = tmp_path / "快.onnx", tmp_path / "slow.onnx"
    for path, source in zip(paths, (fold_model, cnn_model), strict=True):
        path.write_bytes(source.read_bytes())
    stub = Stub(start(paths).address)
    listed = stub.ListModels(pb.ListModelsRequest()).models
    assert [(model.name, model.backend) for model in listed] == [("快", "native"), ("slow", "onnx")]
    for model in listed:
        assert stub.Classify(pb.ClassifyRequest(model=model.name)).model_version == model.version
    for name in ("", "other"):
        with refused("NOT_FOUND", "快, slow"):
            stub.Classify(pb.ClassifyRequest(model=name))
    with pytest.raises(InputError, match="both be called"):
        Server([paths[0], paths[0]])


@pytest.mark.parametrize(
    ("message", "status", "words"),
    [
        (pb.ClassifyBatchRequest(texts=["好"] * 10_001), "INVALID_ARGUMENT", "limit is 10,000"),
        (pb.ClassifyBatchRequest(texts=["", "好" * 100_001]), "INVALID_ARGUMENT", "Text 1 has"),
        (pb.ClassifyBatchRequest(texts=["好" * 300] * 5000), "RESOURCE_EXHAUSTED", "larger than"),
        (pb.ClassifyBatchRequest(model_version="0"), "FAILED_PRECONDITION", "not served"),
        (b"\x0a\x02" + "好".encode()[:2], "INVALID_ARGUMENT", "UTF-8"),
        (b"\xff", "INVALID_ARGUMENT", "malformed"),
    ],
    ids=["texts", "characters", "bytes", "version", "cut character", "malformed"],
)
def test_a_bad_request_gets_a_clear_status(start, fold_model, message, status, words):
    stub = Stub(start(fold_model).address)
    with refused(status, words):
        stub.ClassifyBatch(message)
    assert stub.Classify(pb.ClassifyRequest(text="停电了")).score > 0


def test_a_reply_past_the_limit_is_refused(start, fold_model):
    stub = Stub(start(fold_model, max_message_bytes=4096).address)
    with refused("INVALID_ARGUMENT", "Send at most"):
        stub.ClassifyBatch(pb.ClassifyBatchRequest(texts=["好"] * 500, all_scores=True))


def test_open_streams_are_limited_and_freed(start, fold_model):
    server = start(fold_model, max_streams=1)
    stub, outbox = Stub(server.address), queue.Queue()
    outbox.put(batch := pb.ClassifyBatchRequest(texts=["停电"]))
    first = stub.ClassifyStream(iter(outbox.get, None))
    expected = next(first)
    with refused("RESOURCE_EXHAUSTED", "open streams"):
        next(stub.ClassifyStream(iter([batch])))
    first.cancel()
    outbox.put(None)
    eventually(lambda: server.dispatcher.counts()["calls_in_progress",] == 0)
    assert list(stub.ClassifyStream(iter([batch]))) == [expected]


def test_a_full_server_refuses_calls_but_answers_health(start, fold_model, hold):
    server = start(fold_model, max_calls=3)
    stub, turnstile = Stub(server.address), hold(server)
    held = [stub.Classify.future(pb.ClassifyRequest(text="停电")) for _ in range(3)]
    eventually(lambda: len(turnstile.batches) == 3)
    with refused("RESOURCE_EXHAUSTED", "full"):
        stub.Classify(pb.ClassifyRequest(text="停电"))
    check = health_pb2_grpc.HealthStub(stub.channel).Check
    for name in ("", "fenlei.v1.Classifier"):
        reply = check(health_pb2.HealthCheckRequest(service=name))
        assert reply.status == reply.SERVING
    turnstile.opened.set()
    assert all(call.result().score for call in held)


def test_metrics_count_what_was_answered(start, fold_model):
    server = start(fold_model, metrics_port=0)
    stub = Stub(server.address)
    reply = stub.ClassifyBatch(pb.ClassifyBatchRequest(texts=["停电了", "停电了", "", "𠮷"]))
    with refused("NOT_FOUND"):
        stub.Classify(pb.ClassifyRequest(model="a caller's words"))
    samples, name = scrape(server.metrics_port), reply.model
    assert samples["fenlei_calls_total", "ClassifyBatch", "OK"] == 1
    assert samples["fenlei_calls_total", "Classify", "NOT_FOUND"] == 1
    assert samples["fenlei_call_seconds_count", "ClassifyBatch"] == 1
    assert samples["fenlei_texts_total", name] == 4
    for label in set(reply.label_ids) - {-1}:
        counted = samples["fenlei_labels_total", reply.label_names[label], name]
        assert counted == list(reply.label_ids).count(label)
    assert [samples["fenlei_batch_texts_bucket", le, name] for le in ("2.0", "4.0")] == [0, 1]
    assert samples["fenlei_unknown_characters_total", name] == 1
    assert samples["fenlei_sampled_characters_total", name] == 7
    assert samples["fenlei_model_workers", name, reply.model_version] == 1
    assert "caller" not in str(samples)


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
@pytest.mark.parametrize("copies", [1, 40])
def test_compressed_requests(compression, copies, start, fold_model, texts):
    stub, batch = Stub(start(fold_model).address), pb.ClassifyBatchRequest(texts=texts * copies)
    expected = stub.ClassifyBatch(batch)
    assert stub.ClassifyBatch(batch, compression=compression) == expected
    assert list(stub.ClassifyStream(iter([batch] * 2), compression=compression)) == [expected] * 2


def test_unknown_methods_and_services(start, fold_model):
    channel = Stub(start(fold_model).address).channel
    with refused("UNIMPLEMENTED"):
        channel.unary_unary("/fenlei.v1.Classifier/Other")(b"")
    health, other = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest(service="x")
    with refused("NOT_FOUND"):
        health.Check(other)
    assert next(health.Watch(other)).status == health_pb2.HealthCheckResponse.SERVICE_UNKNOWN


def test_a_server_prints_nothing(start_http, fold_model, capfd):
    server = start_http(fold_model, health_port=0, metrics_port=0)
    stub, outbox = Stub(server.address), queue.Queue()
    outbox.put(pb.ClassifyBatchRequest(texts=["停电"]))
    stream = stub.ClassifyStream(iter(outbox.get, None))
    assert next(stream).scores
    stream.cancel()
    outbox.put(None)
    with refused("RESOURCE_EXHAUSTED"):
        stub.ClassifyBatch(bytes(5 << 20))
    server.stop()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("public", [Server, Application])
def test_help_describes_every_argument(public):
    described = re.findall(r"^(\w+)\n    \S", inspect.getdoc(public), re.MULTILINE)
    assert sorted(described) == sorted(inspect.signature(public).parameters)
